"""Excerpts of a few training texts, which show how a model's scores hold up on short text."""

from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import join_pointers, pointers, take_rows
from fastlin.features.hashing import Workspace, hash_texts_at
from fastlin.features.texts import Utf8
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.ngrams import Hashing, copy_excerpts
from fastlin.kernels.text.strings import join_texts

_ROWS = 1000  # Those with the lowest fingerprints, which are the first to be held out.
_TOKENS = np.array([[2, 5], [2, 64]])  # Each row has an excerpt of a length in each range.
_MOST_BYTES = 512  # Of an excerpt,
_SOURCE_BYTES = 2**12  # and of the start of a text that it is taken from.


class Excerpts:
    """Their bucket counts, in order of their keys: a row's fingerprint, and one more bit."""

    def __init__(self, keys: Array | None = None, X: Csr | None = None) -> None:
        self.keys = np.zeros(0, np.int64) if keys is None else keys
        self.X = X or Csr(np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32))

    @property
    def fingerprints(self) -> Array:
        return (self.keys >> 1).astype(np.uint32)

    def add(self, other: "Excerpts") -> None:
        keys, firsts = np.unique(np.append(self.keys, other.keys), return_index=True)
        indptrs, indices, values = zip(self.X, other.X, strict=True)
        both = Csr(join_pointers(indptrs), np.concatenate(indices), np.concatenate(values))
        self.X = take_rows(both, firsts[: 2 * _ROWS])
        self.keys = keys[: 2 * _ROWS]

    def merged(self, *others: "Excerpts") -> "Excerpts":
        """Those of all their rows. None of them changes."""
        total = Excerpts(self.keys, self.X)
        for other in others:
            total.add(other)
        return total


class Starts(NamedTuple):
    """Copies of the starts of some texts, in order of their fingerprints."""

    fingerprints: Array
    addresses: Array
    sizes: Array
    data: Array  # It holds the bytes.

    @classmethod
    def lowest(cls, fingerprints: Array, addresses: Array, sizes: Array) -> "Starts":
        """Of the first text with each of the lowest fingerprints."""
        rows = np.unique(fingerprints, return_index=True)[1][:_ROWS]
        offsets = pointers(np.minimum(sizes[rows], _SOURCE_BYTES))
        data = np.empty(offsets[-1], np.uint8)
        join_texts(addresses[rows], offsets, data)
        return cls(fingerprints[rows], data.ctypes.data + offsets[:-1], np.diff(offsets), data)


class Sources:
    """The starts of the texts that are to be excerpted. Most are replaced as more rows come."""

    def __init__(self) -> None:
        self._parts: list[Starts] = []
        self._count = 0
        self._limit = 2**32  # Only lower fingerprints can still be kept.

    def candidates(self, texts: Utf8, fingerprints: Array) -> Starts | None:
        """Those of some more rows that `add` might keep. Any thread may ask at any time."""
        rows = np.flatnonzero(fingerprints < np.int64(self._limit))
        if not len(rows):
            return None
        return Starts.lowest(fingerprints[rows], texts.addresses[rows], texts.sizes[rows])

    def add(self, starts: Starts) -> None:
        self._parts.append(starts)
        self._count += len(starts.sizes)
        if self._count > 1.5 * _ROWS:
            lowest = self._lowest()
            self._parts, self._count = [lowest], len(lowest.sizes)
            if self._count == _ROWS:
                self._limit = int(lowest.fingerprints[-1])

    def _lowest(self) -> Starts:
        fingerprints, addresses, sizes, _ = zip(*self._parts, strict=True)
        return Starts.lowest(*map(np.concatenate, (fingerprints, addresses, sizes)))

    def excerpts(self, hashing: Hashing) -> Excerpts:
        if not self._parts:
            return Excerpts()
        starts = self._lowest()
        addresses, sizes = starts.addresses.repeat(2), starts.sizes.repeat(2)

        kinds = np.arange(len(sizes)) % 2
        keys = 2 * starts.fingerprints.astype(np.int64).repeat(2) + kinds
        # The key stands in for random numbers, so that every reading takes the same excerpts.
        places, lengths = keys * np.array([[0.6180339887], [0.7548776662]]) % 1
        least, most = _TOKENS[kinds].T
        tokens = (least * (most / least) ** lengths).astype(np.int64)

        copies = np.empty((len(sizes), _MOST_BYTES), np.uint8)
        space = Workspace.take(hashing, _SOURCE_BYTES)
        copy_excerpts(addresses, sizes, hashing, space.scratch, places, tokens, copies)
        space.release()
        addresses = copies.ctypes.data + _MOST_BYTES * np.arange(len(sizes), dtype=np.int64)
        return Excerpts(keys, hash_texts_at(Utf8(addresses, sizes, copies), hashing))
