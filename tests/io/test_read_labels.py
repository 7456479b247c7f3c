"""The shapes that labels come in."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from read_files import pairs, rows, saved

from fastlin import read

pytestmark = pytest.mark.usefixtures("whole_and_in_pieces")

TAGS = [("a", ["rude"]), ("b", ["advert"]), ("c", ["rude", "advert"]), ("d", [])]
WRITERS = {
    "a.csv": lambda frame: frame.to_csv("a.csv"),
    "a.jsonl": lambda frame: frame.to_json("a.jsonl", orient="records", lines=True),
    "a.json": lambda frame: frame.to_json("a.json", orient="records"),
    "a.parquet": lambda frame: frame.to_parquet("a.parquet"),
    "a.xlsx": lambda frame: frame.to_excel("a.xlsx"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", [int, float, bool])
def test_a_column_for_each_label(name, kind):
    marks = pd.DataFrame({"rude": [1, 0, 1, 0], "advert": [0, 1, 1, 0]}).astype(kind)
    WRITERS[name](marks.assign(comment_text=list("abcd")))
    assert pairs(read(name, label=["rude", "advert"])) == TAGS
    assert next(iter(read(name, label=["rude", "advert"])))[1][0] == ["rude"]
    assert len({label for _, label in pairs(read(name, label=["rude"]))}) == 2


@pytest.mark.parametrize("name", WRITERS)
def test_a_mark_that_is_not_0_or_1(name):
    WRITERS[name](pd.DataFrame({"text": list("abc"), "x": [1, None, -1], "z": [0, 1, 1]}))
    corpus = read(name, label=["x", "z"], skip_bad_rows=True)
    assert pairs(corpus) == [("a", ["x"])]
    assert "'x' is empty" in corpus.problems[0]
    assert "'x' holds '-1" in corpus.problems[1]
    corpus = read(name, label=["x", "z"], skip_bad_rows=True, allow_empty_labels=True)
    assert pairs(corpus) == [("a", ["x"]), ("b", ["z"])]


def test_label_columns_that_are_nested_or_have_no_names():
    frame = pd.DataFrame({"text": ["a"], "is": [{"x": True, "z": False}]})
    for name in "a.jsonl", "a.parquet":
        WRITERS[name](frame)
        assert pairs(read(name, label=["is.z", "is.x"])) == [("a", ["is.x"])]
    assert rows("a.tsv", "hi\t1\t0\nho\t1\t1\n", label=[2, 3]) == [
        ("hi", ["2"]),
        ("ho", ["2", "3"]),
    ]


NAMES = [["it's", 'a "b"', "c, d"], ["é\\n\t'\"", "x"], [f"label {i}" for i in range(30)], []]


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        set,
        json.dumps,
        lambda names: np.array(names, object),
        lambda names: list(map(np.str_, names)),
    ],
)
def test_lists_as_pandas_writes_them(container):
    pd.DataFrame({"text": list("abcd"), "tags": list(map(container, NAMES))}).to_csv("a.csv")
    assert [sorted(labels) for _, labels in pairs(read("a.csv"))] == list(map(sorted, NAMES))


def test_lists_of_numbers():
    cells = [[10, 2], np.array([3, 40]), [np.int64(5)], np.array([6.0, 7.0])]
    pd.DataFrame({"text": list("abcd"), "tags": cells}).to_csv("a.csv")
    expected = [["10", "2"], ["3", "40"], ["5"], ["6", "7"]]
    assert [labels for _, labels in pairs(read("a.csv"))] == expected


@pytest.mark.parametrize("label", ["[deleted]", "(0, 5]", "(1, 2)", "[0.5, 1.5]", "{x}", "f(x)"])
def test_other_labels_in_brackets_keep_their_spelling(label):
    assert rows("a.tsv", f"text\tlabel\na\t{label}\n") == [("a", label)]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("['a', 'b", "not a whole list"),
        ("[0, 1, 0]", "0 or 1 for each class"),
        ("[True, False]", "0 or 1 for each class"),
        ("[false true false]", "0 or 1 for each class"),
        ("", "missing"),
    ],
)
def test_bad_lists(cell, problem):
    with pytest.raises(ValueError, match=f"line 3: .*{problem}"):
        rows("a.tsv", f"text\tlabel\na\t['x']\nb\t{cell}\n")


@pytest.mark.parametrize(
    ("name", "content", "separator"),
    [
        ("a.txt", "__label__x __label__y a\nb\nc\n", None),
        ("a.txt", "__label__x,y a\nb\nc\n", ","),
        ("a.csv", "text,label\na,x;y\nb,\nc, \n", ";"),
        ("a.tsv", "text\tlabel\na\t['x', 'y']\nb\t\nc\t[]\n", None),
        ("a.jsonl", '{"text":"a","label":["x","y"]}\n{"text":"b"}\n{"text":"c","y":null}', None),
        ("a.jsonl", '{"text":"a","label":["x","y"]}\n{"text":"b"}\n{"text":"c","label":NaN}', None),
    ],
)
def test_rows_with_no_label(name, content, separator):
    with pytest.raises(ValueError, match=r"the label is missing.*`allow_empty_labels=True`"):
        rows(name, content, label_separator=separator)
    found = rows(name, content, label_separator=separator, allow_empty_labels=True)
    assert found == [("a", ["x", "y"]), ("b", []), ("c", [])]


def test_whole_numbers_beside_rows_with_no_label():
    pd.DataFrame({"text": ["a", "b"], "label": [3, None]}).to_parquet("a.parquet")
    assert pairs(read("a.parquet", allow_empty_labels=True)) == [("a", [3]), ("b", [])]


@pytest.mark.parametrize("prefix", ["__class__", "#", "标签:"])
def test_another_prefix(prefix):
    saved("shards/2024/a.txt", f"{prefix}a one {prefix}b\n{prefix}c __label__two\n")
    expected = [("one", ["a", "b"]), ("__label__two", ["c"])]
    assert pairs(read("shards", label_prefix=prefix)) == expected


@pytest.mark.parametrize("copies", [1, 40])
def test_labels_end_only_where_fasttexts_do(copies):
    names = ["New\u00a0York", "東\u3000京", "a\x01b", "long" * 50]
    content = "".join(f"__label__{name}{end}x\n" for name in names for end in " \t\v\f") * copies
    found = rows("a.txt", content + "__label__last")
    assert found == [("x", [name]) for name in names for _ in range(4)] * copies + [("", ["last"])]


@pytest.mark.parametrize(
    "labels",
    [
        ["very good", "good", "very bad", "bad"],
        ["Arts, Culture & Sport", "News", "Food, Drink"],
        ["rec/autos", "rec/sport", "sci/med"],
        ["LOC:city", "LOC:other", "LOC:state", "NUM:date"] * 3,
        ["C", "C++", "C#"],
    ],
)
def test_labels_with_punctuation_get_no_warning(labels):
    with warnings.catch_warnings(action="error"):
        assert len(rows("a.tsv", "text\tlabel" + "".join(f"\nx\t{y}" for y in labels))) > 2
        joined = [label.replace(" ", "\u00a0") for label in labels]
        assert len(rows("a.txt", "".join(f"__label__{y} x\n" for y in joined))) > 2


def test_one_hot_rows_of_two_classes_are_not_lists_of_both(monkeypatch):
    monkeypatch.setattr("fastlin.io.streams.PIECE_BYTES", 2**20)
    table = "text\tlabel\na\t[1, 0]\nb\t[0, 1]\n"
    with pytest.raises(ValueError, match=r"line 2: .*0 or 1 for each class"):
        rows("a.tsv", table)
    assert rows("a.tsv", table + "c\t[2]\n")[0] == ("a", ["1", "0"])
