"""Collects labelled rows, in memory while they fit a budget and on disk beyond it.

Rows are shuffled a pile at a time, and written as small pages. A block is read from pages spread
evenly over the file, so it is a fair sample even of a corpus that was sorted by label. The files
have no name, so the system removes them however the process ends.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastlin.data.blocks import Pile, join_pointers, pointers
from fastlin.data.store import Change, InMemory, Notes, Shelf
from fastlin.kernels.numbers import Array
from fastlin.kernels.records import HEAD, pack_rows, unpack_rows
from fastlin.kernels.sparse import Block, Csr
from fastlin.threads import imap, thread_count

Folder = str | os.PathLike[str] | None

_PAGES, _GROUP = 64, 8  # Pages in a block, and in one write.
_BLOCK_BYTES = 2**24
_BLOCKS = 8  # A budget holds at least this many. Half as many are shuffled together.
_ENTRY_BYTES, _ROW_BYTES, _CLASS_BYTES = 8, 48, 4
_OFFSET, _WORDS, _ROWS = range(3)  # A page's line of the table. Its entries and labels follow.


class _File:
    """Arrays in a temporary file. It also serves as `Notes`."""

    def __init__(self, folder: Folder) -> None:
        self.folder = os.fspath(folder or tempfile.gettempdir())
        self._file = tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self._end = threading.Lock(), 0
        self._notes: dict[int, tuple[int, tuple[int, ...], Any]] = {}

    def write(self, array: Array, offset: int | None = None) -> int:
        """Write at an offset, or else at the end, and return where."""
        left = array.reshape(-1).view(np.uint8).data
        with self._lock:
            offset = self._file.seek(self._end if offset is None else offset)
            self._end = max(self._end, offset + array.nbytes)
            try:
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                hint = f"{error.strerror} for the rows beyond memory; choose another spill folder"
                raise OSError(error.errno, hint, self.folder) from None
        return offset

    def read(self, offset: int, array: Array) -> Array:
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
                raise OSError(f"the spill file in {self.folder} was cut short")
        return array

    def get(self, key: int, /) -> Array | None:
        if key not in self._notes:
            return None
        offset, shape, dtype = self._notes[key]
        return self.read(offset, np.empty(shape, dtype))

    def __setitem__(self, key: int, array: Array, /) -> None:
        offset = self._notes[key][0] if key in self._notes else None
        self._notes[key] = self.write(array, offset), array.shape, array.dtype


def _write_pages(file: _File, block: Block, pages: list[Array]) -> Array:
    """Write the rows of each page, and return the pages' lines of the table."""
    order, starts = np.concatenate(pages), pointers(np.array(list(map(len, pages))))
    entries, labels = (
        pointers(it[order + 1] - it[order]) for it in (block.X.indptr, block.label_ptr)
    )
    words = np.empty(HEAD * len(order) + labels[-1] + 2 * entries[-1], np.uint32)
    bounds = np.zeros(len(order) + 1, np.int64)
    pack_rows(block, order, words, bounds[1:])
    offsets = file.write(words[: bounds[-1]]) + words.itemsize * bounds[starts[:-1]]
    sizes = np.diff([bounds[starts], starts, entries[starts], labels[starts]])
    return np.column_stack([offsets, *sizes])


def _read_pages(file: _File, table: Array) -> Block:
    rows, entries, labels = table[:, _ROWS:].sum(0)
    X = Csr(
        np.zeros(rows + 1, np.int64), np.empty(entries, np.uint32), np.empty(entries, np.float32)
    )
    block = Block(X, X.indptr.copy(), np.empty(labels, np.uint32), np.empty(rows, np.float32))
    words, row = np.empty(table[:, _WORDS].max(), np.uint32), 0
    for offset, size in table[:, [_OFFSET, _WORDS]].tolist():
        row = unpack_rows(file.read(offset, words[:size]), block, row)
    return block


class OnDisk(NamedTuple):
    file: _File
    blocks: dict[range, Array]  # The table of each block's pages.
    n_jobs: int | None
    changes: tuple[Change, ...] = ()

    @property
    def spans(self) -> list[range]:
        return list(self.blocks)

    def load(self, spans: list[range]) -> Iterator[Block]:
        # More threads would hold more blocks.
        return imap(self._read, spans, min(2, thread_count(self.n_jobs)))

    def _read(self, span: range) -> Block:
        block = _read_pages(self.file, self.blocks[span])
        for change in self.changes:
            block = change(block)
        return block

    def mapped(self, change: Change, consume: bool) -> "OnDisk":
        return self._replace(changes=(*self.changes, change))

    def notes(self) -> Notes:
        return _File(self.file.folder)


def _pile(expected_rows: int, budget: int) -> Pile:
    return Pile(expected_rows, min(budget // _ENTRY_BYTES + 2**20, 2**30))


class Collector:
    """Takes rows and their labels in step or not, as long as the labels come first."""

    def __init__(self, budget: int, folder: Folder, expected_rows: int, n_jobs: int | None) -> None:
        self._budget, self._folder, self._n_jobs = budget, folder, n_jobs
        self._block_bytes = min(budget // _BLOCKS + 1, _BLOCK_BYTES)
        self._piles = [_pile(expected_rows, budget)]
        self._labels: list[tuple[Array, Array, Array]] = []
        self._file: _File | None = None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="fastlin-disk")
        self._tables: list[Array] = []
        self._coming: Iterator[Array] = iter(())  # The tables of pages that are being written.
        self._classes = self.labelled = self.rows = 0

    def add_labels(self, ptr: Array, labels: Array, weights: Array, classes: int) -> None:
        self._labels.append((ptr, labels, weights))
        self.labelled, self._classes = self.labelled + len(weights), classes

    def add_rows(self, X: Csr) -> Csr:
        """Copy rows in, and return the copy, which may be changed until the next call."""
        if self.size() > self._budget:
            self._spill()
        self.rows += len(X.indptr) - 1
        return self._piles[0].add(X)

    def finish(self) -> Shelf:
        if self._file is None:
            return InMemory(self._labelled(self._piles[0].finish()))
        self._spill()
        table = np.concatenate([*self._tables, *self._coming])
        count = -(-len(table) // _PAGES)
        blocks = [table[k::count] for k in range(count)]
        ends = accumulate((int(pages[:, _ROWS].sum()) for pages in blocks), initial=0)
        spans = (range(*pair) for pair in pairwise(ends))
        return OnDisk(self._file, dict(zip(spans, blocks, strict=True)), self._n_jobs)

    def size(self) -> int:
        """The bytes of the rows in memory, with the dual variables that they will have."""
        row_bytes = _ROW_BYTES + _CLASS_BYTES * self._classes
        return self._piles[0].entries * _ENTRY_BYTES + self._piles[0].rows * row_bytes

    def _labelled(self, X: Csr) -> Block:
        """Give rows the labels that have waited longest."""
        rows = len(X.indptr) - 1
        ptrs, *others = zip(*self._labels, strict=True)
        ptr, (labels, weights) = join_pointers(ptrs), map(np.concatenate, others)
        self._labels = [(ptr[rows:], labels[ptr[rows] :], weights[rows:])]
        return Block(X, ptr[: rows + 1], labels[: ptr[rows]], weights[:rows])

    def _spill(self) -> None:
        """Start writing the pile, and go on in the other once that is written."""
        first, file = self._file is None, self._file or _File(self._folder)
        count = self.size() * _PAGES // self._block_bytes + 1
        block = self._labelled(self._piles[0].drain())
        order = np.random.default_rng(self.rows).permutation(len(block.weights))
        pages = np.array_split(order, min(count, len(order)))
        groups = (pages[at : at + _GROUP] for at in range(0, len(pages), _GROUP))
        self._tables += self._coming
        self._coming = self._writer.map(partial(_write_pages, file, block), groups)
        if first:  # This pile took the whole budget. Two smaller ones take its place.
            self._tables += self._coming
            self._file, self._budget = file, self._block_bytes * _BLOCKS // 2
            self._piles = [_pile(self._budget, self._budget) for _ in range(2)]
        self._piles.reverse()
