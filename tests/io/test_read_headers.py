"""Headers, and the choice of columns."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from four_rows import CSV, ROWS, TSV
from read_files import pairs, rows

from fastlin import read

pytestmark = pytest.mark.usefixtures("whole_and_in_pieces")


def test_choosing_columns():
    content = "Title,Body,Stars,2\nhi,there,5,x\n"
    assert rows("a.csv", content, text=["title", 2], label="3") == [("hi\nthere", "5")]
    assert rows("a.csv", content, label="2") == [("there", "x")]
    nested = '{"doc": {"words": "a"}, "meta": {"Label": 3}, "x.y": "b"}\n'
    assert rows("a.jsonl", nested, text=["doc.words", "x.y"]) == [("a\nb", 3)]
    pq.write_table(pa.Table.from_pylist([json.loads(nested)]), "a.parquet")
    assert pairs(read("a.parquet", text=["doc.words", "x.y"])) == [("a\nb", 3)]


def test_a_header_with_unusual_names():
    assert rows("a.csv", "v1,v2\n" + CSV, text=1, label=2) == ROWS
    assert rows("a.csv", "Export,\nv1,v2\n" + CSV, text=1, label=2) == ROWS
    doubtful = "odd\thello\n" + TSV + "rare\tone more\n"
    doubtful = (
        doubtful.replace("so so", "so so it was.").replace("day", "day.").replace("bien", "bien.")
    )
    with pytest.raises(ValueError, match="`header=True` or `header=False`"):
        rows("a.tsv", doubtful)
    assert len(rows("a.tsv", doubtful, header=False)) == 6
    assert len(rows("a.tsv", doubtful, header=True, label=1)) == 5


def test_a_label_that_looks_like_a_column_name_is_a_label():
    assert len(rows("a.tsv", "comment\tnice one\nreview\tit was fine\ncomment\tme too\n")) == 3


MESSAGES = [("the app is slow today", "bug"), ("add a dark mode", "idea"), ("it crashed", "bug")]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("text_first", [False, True])
@pytest.mark.parametrize(
    "first",
    [
        ("nice one", "review"),
        ("great", "review"),
        ("Love it", "Comment"),
        ("just some words", "text"),
        ("what a nice one it is", "topic"),
        ("Nice.", "type"),
    ],
)
def test_a_first_label_with_a_columns_name_is_kept(first, text_first, separator):
    expected = [first, *MESSAGES, *MESSAGES]
    lines = (separator.join(row if text_first else row[::-1]) + "\n" for row in expected)
    assert rows("a.tsv" if separator == "\t" else "a.csv", "".join(lines)) == expected


@pytest.mark.parametrize(
    "header", ["topic\theadline", "Topic\tWhat they said", "label\twhat they said", "kind\treview"]
)
def test_a_header_with_one_usual_name(header):
    assert rows("a.tsv", header + "".join(f"\n{y}\t{text}" for text, y in MESSAGES)) == MESSAGES


@pytest.mark.parametrize(("cell", "kept"), [("nice one", True), ("不错", True), ("great", False)])
def test_a_first_row_that_could_be_either_is_named(cell, kept):
    content = f"topic\t{cell}" + "".join(f"\n{y}\t{text}" for text, y in MESSAGES)
    with pytest.warns(UserWarning, match=f"line 1: .*`header={kept}`"):
        assert len(rows("a.tsv", content)) == (4 if kept else 3)
    assert rows("a.tsv", content, header=False) == [(cell, "topic"), *MESSAGES]
    assert rows("a.tsv", content, header=True) == MESSAGES


def test_a_number_beyond_the_columns_is_a_name():
    for header in "text,2023,2024", "essay,2023,2024":
        content = f"{header}\nhi,a,b\n"
        assert rows("a.csv", content, text=1, label=2024) == [("hi", "b")]
    assert rows("a.csv", "text,3,x\nhi,a,b\n", label=3) == [("hi", "b")]
    assert rows("a.jsonl", '{"text": "hi", "2024": "b", "label": "a"}', label=2024) == [("hi", "b")]
