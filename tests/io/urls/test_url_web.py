"""Web servers as sources."""

import gzip

import pyarrow as pa
import pytest
from url_files import JSONL, ROWS, names, pairs, parquet, score

from fastlin import read


@pytest.mark.parametrize("lacks", [None, "gives_ranges", "gives_length"])
def test_web_servers_of_every_ability(web, lacks):
    if lacks:
        setattr(web, lacks, False)
    table = pa.table(list(zip(*ROWS, strict=True)), ["text", "label"])
    web.files |= {"a.parquet": parquet(table), "a.jsonl.gz": gzip.compress(JSONL), "0.csv": b""}
    for name in ("a.jsonl", "a.parquet", "a.jsonl.gz"):
        assert pairs(read(f"{web.url}/{name}?download=a%2Fb.csv")) == ROWS
    assert web.requests[-1].query_string == b"download=a%2Fb.csv"
    assert list(read(f"{web.url}/0.csv")) == []
    # With no version to go by, a rerun can't know that the input is the same.
    written = [score(f"{web.url}/a.jsonl", "out").written for _ in range(2)]
    assert written == [1, 1 if lacks == "gives_length" else 0]


def test_a_web_folder_is_its_page_of_links(web):
    web.files |= {"in/a.jsonl": JSONL, "in/deep/b.jsonl": JSONL}
    assert names(f"{web.url}/in/") == ["a.jsonl", "deep/b.jsonl"]
    assert pairs(read(f"{web.url}/in/*/*.jsonl")) == ROWS
    with pytest.raises(OSError, match="can only be read"):
        score(f"{web.url}/a.jsonl", f"{web.url}/out/")
