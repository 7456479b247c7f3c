"""fastlin's splitter of CSV and TSV, beside `pyarrow.csv`, which checks less."""

import csv

import pyarrow.csv
import pytest

import fastlin
from fastlin.io.corpus import batches

BYTES = 5 * 10**7


@pytest.mark.parametrize("kind", ["csv", "tsv"])
@pytest.mark.parametrize("name", ["imdb", "banking77"])
def test_splitting(name, kind, corpus, race, report, tmp_path):
    texts, labels = corpus(name, "train")
    copies = BYTES // sum(map(len, texts)) + 1
    rows = [("label", "text"), *list(zip(labels, texts, strict=True)) * copies]
    with open(path := tmp_path / f"rows.{kind}", "w", newline="") as file:
        if kind == "csv":
            csv.writer(file).writerows(rows)
        else:
            file.writelines("\t".join(row) + "\n" for row in rows)
    dialect = {} if kind == "csv" else {"delimiter": "\t", "quote_char": False}
    options = pyarrow.csv.ParseOptions(**dialect)
    runners = {
        "fastlin": lambda: sum(batch.rows for batch in batches(fastlin.read(path), labelled=True)),
        "pyarrow": lambda: len(pyarrow.csv.read_csv(path, parse_options=options)),
    }
    assert [run() for run in runners.values()] == [len(rows) - 1] * 2
    seconds = race(runners, rounds=5)
    ratio = {"pyarrow, x fastlin": seconds["fastlin"] / seconds["pyarrow"]}
    report("Splitting, in seconds", [{"corpus": name, "format": kind} | seconds | ratio])
