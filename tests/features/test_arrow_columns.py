"""However Arrow encodes a column, it gives what a list of its values gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fastlin import TextHasher
from fastlin.dataset.labels import code_labels
from fastlin.features.texts import chunks

TEXTS = ['"a b"', '"a b"', '"é"', '"c"', '"c"', '"c"', '"a b"']


def extension(storage):
    return pa.ExtensionArray.from_storage(pa.opaque(storage.type, "note", "tests"), storage)


def runs_of(encode):
    def make(values):
        runs = pc.run_end_encode(pa.array(values))
        return pa.RunEndEncodedArray.from_arrays(runs.run_ends, encode(runs.values))

    return make


def union(values):
    return pa.UnionArray.from_sparse(pa.array([0] * len(values), pa.int8()), [pa.array(values)])


ENCODINGS = {
    "views": lambda values: pa.array(values, pa.string_view()),
    "runs": runs_of(lambda values: values),
    "runs of views": runs_of(lambda values: values.cast(pa.string_view())),
    "runs of a dictionary": runs_of(pc.dictionary_encode),
    "extension": lambda values: extension(pa.array(values)),
    "extension of a dictionary": lambda values: extension(pa.array(values).dictionary_encode()),
    "union": union,
}
if hasattr(pa, "json_"):
    ENCODINGS["json"] = lambda values: pa.array(values, pa.json_())
    ENCODINGS["json in pandas"] = lambda values: pd.Series(values, dtype=pd.ArrowDtype(pa.json_()))
encodings = pytest.mark.parametrize("encode", ENCODINGS.values(), ids=list(ENCODINGS))


def forms(column):
    yield column, TEXTS
    yield column[1:5], TEXTS[1:5]
    if isinstance(column, pa.Array):
        yield pa.chunked_array([column[:4], column[4:4], column[4:]]), TEXTS


@encodings
def test_texts(encode):
    hasher = TextHasher()
    for column, texts in forms(encode(TEXTS)):
        assert (hasher.transform(column) != hasher.transform(texts)).nnz == 0
        sizes = [[it.shape[0] for it in hasher.batches(each, 3)] for each in (column, texts)]
        assert sizes[0] == sizes[1]


@encodings
def test_labels(encode):
    for column, labels in forms(encode(TEXTS)):
        coded = code_labels(column)
        assert [coded.names[k] for k in coded.codes] == labels


@encodings
def test_a_null_names_its_row(encode):
    for take in TextHasher().transform, code_labels:
        with pytest.raises(ValueError, match="row 7 is missing"):
            take(encode([*TEXTS, None]))


@pytest.mark.parametrize("name", ["runs", "extension"])
def test_numbers_are_not_texts(name):
    with pytest.raises(TypeError, match="row 0 is int, not str"):
        TextHasher().transform(ENCODINGS[name]([1, 1, 2]))


def test_views_of_every_size_in_several_buffers_are_read_where_they_lie():
    short = [("ab c" * 9)[:size] for size in range(30)]
    texts = [*short, "é word " * 6000] * 3
    views = pa.array(texts, pa.string_view())
    buffers = views.buffers()[1:]
    assert len(buffers) > 2
    hasher = TextHasher()
    for column in views[5:], pl.Series(texts)[5:]:
        assert (hasher.transform(column) != hasher.transform(texts[5:])).nnz == 0
    for chunk in chunks(views):
        for address in chunk.encode().addresses:
            assert any(0 <= address - it.address < it.size for it in buffers)


@pytest.mark.parametrize("view", [(-1, 0, 0, 0), (13, 0, 1, 0), (13, 0, -1, 0), (13, 0, 0, 8)])
def test_damaged_views_are_refused(view):
    buffers = [None, pa.py_buffer(np.array(view, np.int32)), pa.py_buffer(b"x" * 20)]
    with pytest.raises(ValueError, match="damaged"):
        TextHasher().transform(pa.Array.from_buffers(pa.string_view(), 1, buffers))
