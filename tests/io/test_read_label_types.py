"""The types of labels, several in a row, and none."""

import json

import pytest
from read_files import pairs, rows, saved

from fastlin import read
from fastlin.io.corpus import batches

pytestmark = pytest.mark.usefixtures("whole_and_in_pieces")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 2.0], [1, 2]),
        ([True, False], [True, False]),
        (["a", 1, True], ["a", "1", "true"]),
        ([2**70, 1], [str(2**70), "1"]),
        ([[], ["a", "b"]], [[], ["a", "b"]]),
        ([[1], [2, 3]], [[1], [2, 3]]),
        (["2020-01-01"], ["2020-01-01"]),
    ],
)
def test_json_labels_keep_their_type(labels, expected):
    content = "".join(json.dumps({"text": "x", "label": label}) + "\n" for label in labels)
    assert repr([label for _, label in rows("a.jsonl", content)]) == repr(expected)


def test_files_that_spell_labels_differently_share_them():
    saved("a.jsonl", '{"text": "x", "label": 1}')
    assert pairs(read(["a.jsonl", saved("b.csv", "text,label\ny,1\n")])) == [("x", 1), ("y", 1)]
    with pytest.raises(ValueError, match="line 2: earlier labels are whole numbers"):
        pairs(read(["a.jsonl", saved("b.csv", "text,label\ny,01\n")]))


def test_several_labels():
    assert rows("a.tsv", "tags\ttext\na, b,\tx\n", label_separator=",") == [("x", ["a", "b"])]
    content = "__label__a __label__b one\n\n__label__c\ttwo x__label__d\n"
    content += "three __label__e\n__label__f"
    expected = [("one", ["a", "b"]), ("two x__label__d", ["c"]), ("three", ["e"]), ("", ["f"])]
    assert rows("a.txt", content) == expected
    with pytest.raises(ValueError, match="line 6: the label is missing"):
        rows("a.txt", content + "\nbare")


def test_labels_are_needed_only_to_train():
    def texts(name, content):
        found = batches(read(saved(name, content)), labelled=False)
        return [text for batch in found for text in batch.texts.to_pylist()]

    assert texts("a.csv", "text,label\na,\n") == texts("a.jsonl", '{"text": "a"}') == ["a"]
    assert texts("a.csv", 'text\na;b\n""\n') == ["a;b", ""]
    assert texts("a.txt", "a\r\n\n\u2028b\rc") == ["a", "", "\u2028b\rc"]
    assert list(read(saved("b.txt", "a\n"))) == [(["a"], None)]
