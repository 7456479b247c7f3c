"""How a row of a table becomes a row of counts.

It is the row of its texts, joined, with more entries after it:

    joined text | a cell | each text's cell and own words | each category's and number's cell

A *cell* is one entry. The first is the same in every row, a text's tells whether it is empty, and a
number's is its bin. A lone text's own words are the joined text's.

In a count's place a cell has its length, between 0 and 1. That tells it from an n-gram, and since
it isn't whole, the entries of its row keep their order on disk.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.dataset.blocks import join_pointers, take_rows
from fastlin.features.hashing import NO_NGRAMS, hash_texts_at
from fastlin.features.texts import Chunk, Utf8, chunks
from fastlin.io import arrays
from fastlin.io.options import Fields
from fastlin.io.tables import category_keys, is_table, joined_texts
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.ngrams import Hashing

_OWN_WORDS = 0.5  # The squared length of all the texts' own words, beside a joined text's of 1.
# The length of the first cell, and of a text's. Longer ones cost accuracy with sparse weights.
PLAIN_CELL = 0.05
_EMPTY = "(empty)"
_CHUNK_CELLS = 2**18
_LARGEST = float(np.finfo(np.float32).max)


class Rows(NamedTuple):
    """Some rows of a table, for one thread."""

    cells: pa.Table
    joined: Chunk


def bucket_of(name: str, value: str, buckets: int) -> int:
    return zlib.crc32(f"{name}\0{value}".encode()) * buckets >> 32


def _as_floats(column: pa.Array) -> Array:
    """A column of numbers as they are binned, with NaN for an empty cell."""
    values = arrays.to_numpy(column, np.float64).clip(-_LARGEST, _LARGEST).astype(np.float32)
    is_filled = arrays.to_numpy(column.is_valid(), bool) & (values == values)
    return np.where(is_filled, values + np.float32(0), np.float32(np.nan))  # One NaN, and one 0.


@dataclass(frozen=True)
class Table:
    """The fields of a model."""

    fields: Fields
    # Of each category's and number's cell, beside a joined text's of 1.
    lengths: Mapping[str, float] = field(default_factory=dict)
    # For each number, a line for each bin: its least and its greatest value in training.
    # Until they are found, a number's cell holds its value.
    bins: Mapping[str, Array] | None = None

    def length_of(self, name: str) -> float:
        return self.lengths.get(name, PLAIN_CELL)

    @cached_property
    def text_lengths(self) -> tuple[float, float]:
        """Those of the joined text and of each text's own words, in a row of unit length."""
        texts = len(self.fields.text)
        squares = sum(self.length_of(name) ** 2 for name in self.fields.names) + PLAIN_CELL**2
        joined = (squares + (texts > 0) + _OWN_WORDS * (texts > 1)) ** -0.5
        return joined, joined * math.sqrt(_OWN_WORDS / max(texts, 1))

    def chunks(self, data: Any, rows: int = 2**62, cost: int | None = None) -> Iterator[Rows]:
        """Cut what `select` gave. Without other fields, a bare text stands for every text."""
        if not is_table(data):
            yield from map(self._bare, chunks(data, rows, cost))
            return
        rows = min(rows, _CHUNK_CELLS // len(self.fields.names) + 1)
        for chunk in chunks(joined_texts(data, self.fields.text), rows, cost):
            yield Rows(data.slice(chunk.first, chunk.rows), chunk)

    def _bare(self, chunk: Chunk) -> Rows:
        if not self.fields.are_texts:
            names = ", ".join(map(repr, self.fields.names))
            raise ValueError(f"this model needs a table with the columns {names}, not a bare text")
        texts = [text.encode(errors="replace") for text in chunk.strings()]
        return Rows(pa.table(dict.fromkeys(self.fields.text, arrays.from_bytes(texts))), chunk)

    def counts(self, rows: pa.Table, joined: Utf8, hashing: Hashing) -> Csr:
        """The buckets of some rows, given their joined texts."""
        texts = self.fields.text
        first = _buckets("", [""], hashing.buckets).repeat(len(rows))
        parts = [hash_texts_at(joined, hashing), _cells(first, PLAIN_CELL)]
        for name in self.fields.names:
            parts.append(self.cells(rows, name, hashing.buckets))
            if name in texts and len(texts) > 1:
                [chunk] = chunks(joined_texts(rows, [name]), cost=2**62)
                X = hash_texts_at(chunk.encode(), own_hashing(hashing))
                parts.append(X._replace(indices=moved(X.indices, name, hashing.buckets)))
        return _side_by_side(parts)

    def cells(self, rows: pa.Table, name: str, buckets: int) -> Csr:
        """The cells of one field, each as a row."""
        column = arrays.whole(rows[name])
        if name in self.fields.text:
            found = _buckets(name, ["", "text"], buckets)[_are_filled(column).astype(np.intp)]
        elif name in self.fields.category:
            # A chunk's dictionary is that of the whole table, which may be far larger.
            used = column.indices.dictionary_encode(null_encoding="encode")
            keys = category_keys(column.dictionary.take(used.dictionary))
            found = _buckets(name, keys, buckets)[arrays.to_numpy(used.indices, np.int32)]
        else:
            values = _as_floats(column)
            found = self.bin_buckets(name, buckets)[self.bin_numbers(name, values)]
            if self.bins is None:
                return _cells(found, 0)._replace(values=values)
        return _cells(found, self.length_of(name))

    def values(self, rows: pa.Table, name: str) -> list[str | None]:
        """The cells of one field by name. That a text is there is no news, and has none."""
        column = arrays.whole(rows[name])
        if name in self.fields.text:
            return [None if it else _EMPTY for it in _are_filled(column)]
        if name in self.fields.category:
            written = column.dictionary_decode()
            pairs = zip(written.to_pylist(), category_keys(written), strict=True)
            return [value if key else _EMPTY for value, key in pairs]
        values = _as_floats(column)
        names = [_EMPTY, *(_span(*ends) for ends in self._bins_of(name))]
        return [names[number] for number in self.bin_numbers(name, values)]

    def _bins_of(self, name: str) -> Array:
        """A number that training never saw has one bin, with no weight."""
        found = self.bins[name] if self.bins else ()
        return np.asarray(found) if len(found) else np.array([[-np.inf, np.inf]], np.float32)

    def bin_numbers(self, name: str, values: Array) -> Array:
        """The bin of each value, from 1, or 0 for an empty cell."""
        cuts = self._bins_of(name)[1:, 0]
        return np.where(np.isnan(values), 0, np.searchsorted(cuts, values, "right") + 1)

    def bin_buckets(self, name: str, buckets: int) -> Array:
        numbers = range(1, len(self._bins_of(name)) + 1)
        return _buckets(name, ["", *map(str, numbers)], buckets)


def _are_filled(texts: pa.Array) -> Array:
    is_blank = pc.or_(pc.utf8_is_space(texts), pc.invert(pc.binary_length(texts).cast(pa.bool_())))
    return np.asarray(~arrays.to_numpy(is_blank, bool) & arrays.to_numpy(texts.is_valid(), bool))


def _span(least: float, greatest: float) -> str:
    """Each end has the digits that tell its float32 from others, and no more."""
    ends = (f"{float(str(end)):.15g}" for end in (least, greatest))
    return " to ".join(dict.fromkeys(ends))


def own_hashing(hashing: Hashing) -> Hashing:
    """That of a text's own words. Its character n-grams are left to the joined text, if it can."""
    if not hashing.word_high:
        return hashing
    return hashing._replace(char_low=NO_NGRAMS[0], char_high=NO_NGRAMS[1], apart=0)


def moved(indices: Array, name: str, buckets: int) -> Array:
    """The buckets of a text's own words, which lie at a distance from those of the same words."""
    return np.asarray((indices + np.uint32(bucket_of(name, "words", buckets))) % np.uint32(buckets))


def _buckets(name: str, values: list[str], buckets: int) -> Array:
    return np.array([bucket_of(name, value, buckets) for value in values], np.uint32)


def _cells(buckets: Array, length: float) -> Csr:
    indptr = np.arange(len(buckets) + 1, dtype=np.int64)
    return Csr(indptr, buckets, np.full(len(buckets), length, np.float32))


def _side_by_side(parts: list[Csr]) -> Csr:
    indptrs, indices, values = zip(*parts, strict=True)
    stacked = Csr(join_pointers(indptrs), np.concatenate(indices), np.concatenate(values))
    order = np.arange(len(stacked.indptr) - 1, dtype=np.int64).reshape(len(parts), -1).T.ravel()
    X = take_rows(stacked, order)
    return X._replace(indptr=X.indptr[:: len(parts)].copy())
