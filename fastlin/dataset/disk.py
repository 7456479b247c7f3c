"""Labelled rows on disk, as small pages that are read many at a time.

The files have no name, so the system removes them however the process ends.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.dataset.dataset import Change, Notes
from fastlin.kernels.learning.records import HEAD, pack_rows, unpack_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.simd.vectors import WIDE
from fastlin.kernels.sparse import Block, Csr
from fastlin.threads import imap, thread_count

Folder = str | os.PathLike[str] | None

PAGES = 64  # In a block.
# A table has a line for each page: its file, offset, words, rows, entries and labels.
_WORDS, _ROWS = 2, 3


class File:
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


def write_pages(files: list[File], block: Block, pages: list[Array], turn: int) -> Array:
    """Write the rows of each page to the file whose turn it is, and return their table."""
    order, starts = np.concatenate(pages), pointers(np.array(list(map(len, pages))))
    entries, labels = (
        pointers(it[order + 1] - it[order]) for it in (block.X.indptr, block.label_ptr)
    )
    words = np.empty(HEAD * len(order) + labels[-1] + 2 * entries[-1] + WIDE, np.uint32)
    bounds, number = np.zeros(len(order) + 1, np.int64), turn % len(files)
    pack_rows(block, order, words, words.view(np.uint8), bounds[1:])
    offsets = files[number].write(words[: bounds[-1]]) + words.itemsize * bounds[starts[:-1]]
    sizes = np.diff([bounds[starts], starts, entries[starts], labels[starts]])
    return np.column_stack([np.full(len(pages), number), offsets, *sizes])


def _read_pages(files: list[File], table: Array, wanted: Array) -> Block:
    rows, entries, labels = table[:, _ROWS:].sum(0)
    indices, values = np.empty((2, entries), np.uint32)
    X = Csr(np.zeros(rows + 1, np.int64), indices, values.view(np.float32))
    block = Block(X, X.indptr.copy(), np.empty(labels, np.uint32), np.empty(rows, np.float32))
    words = np.empty(table[:, _WORDS].max(), np.uint32)
    data, row = words.view(np.uint8), 0
    for number, offset, size in table[:, :_ROWS].tolist():
        row = unpack_rows(files[number].read(offset, words[:size]), data, wanted, block, row)
    return block._replace(X=Csr(X.indptr, X.indices[: X.indptr[-1]], X.values[: X.indptr[-1]]))


class OnDisk(NamedTuple):
    files: list[File]
    tables: dict[range, Array]
    n_jobs: int | None
    changes: tuple[Change, ...] = ()

    @classmethod
    def of(cls, files: list[File], table: Array, n_jobs: int | None) -> Self:
        """Deal the pages out, so that a block is a fair sample even of a sorted corpus."""
        count = -(-len(table) // PAGES)
        tables = [table[k::count] for k in range(count)]
        ends = pointers(np.array([it[:, _ROWS].sum() for it in tables])).tolist()
        spans = (range(*pair) for pair in pairwise(ends))
        return cls(files, dict(zip(spans, tables, strict=True)), n_jobs)

    @property
    def spans(self) -> list[range]:
        return list(self.tables)

    def load(self, spans: list[range], wanted: Iterable[Array]) -> Iterator[Block]:
        threads = min(2, thread_count(self.n_jobs))  # More would hold more blocks in memory.
        tables = (self.tables[span] for span in spans)
        return imap(self._read, zip(tables, wanted, strict=True), threads)

    def _read(self, job: tuple[Array, Array]) -> Block:
        block = _read_pages(self.files, *job)
        for change in self.changes:
            block = change(block)
        return block

    def mapped(self, change: Change, consume: bool) -> "OnDisk":
        return self._replace(changes=(*self.changes, change))

    def notes(self) -> Notes:
        return File(self.files[0].folder)
