"""Collects labelled rows, in memory while they fit a budget and on disk beyond it.

Each budget's worth is shuffled and written as small pages. A block is read from pages spread
evenly over the file, so it is a fair sample even of a corpus that was sorted by label. The files
have no name, so the system removes them however the process ends.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastlin.data.blocks import Pile, join_pointers, pointers, take
from fastlin.data.store import Change, InMemory, Notes, Shelf
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.threads import imap

Folder = str | os.PathLike[str] | None

_PAGES = 128  # Pages in a block.
_BLOCK_BYTES = 2**25
_ENTRY_BYTES, _ROW_BYTES, _CLASS_BYTES = 8, 48, 4


class _Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: Any


class _File:
    """Arrays in a temporary file. It also serves as `Notes`."""

    def __init__(self, folder: Folder) -> None:
        self.folder = os.fspath(folder or tempfile.gettempdir())
        self._file = tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self._end = threading.Lock(), 0
        self._notes: dict[int, _Stored] = {}

    def write(self, array: Array, over: _Stored | None = None) -> _Stored:
        left = array.reshape(-1).view(np.uint8).data
        with self._lock:
            stored = _Stored(over.offset if over else self._end, array.shape, array.dtype)
            self._end = max(self._end, self._file.seek(stored.offset) + array.nbytes)
            try:
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                hint = f"{error.strerror} for the rows beyond memory; choose another spill folder"
                raise OSError(error.errno, hint, self.folder) from None
        return stored

    def read(self, parts: list[_Stored], dtype: Any) -> Array:
        """Join some arrays, in the given type."""
        ends = list(accumulate((part.shape[0] for part in parts), initial=0))
        out = np.empty((ends[-1], *parts[0].shape[1:]), dtype)
        for part, (start, stop) in zip(parts, pairwise(ends), strict=True):
            target = out[start:stop] if part.dtype == dtype else np.empty(part.shape, part.dtype)
            with self._lock:
                self._file.seek(part.offset)
                if self._file.readinto(target.reshape(-1).view(np.uint8).data) != target.nbytes:
                    raise OSError(f"the spill file in {self.folder} was cut short")
            if part.dtype != dtype:
                out[start:stop] = target
        return out

    def get(self, key: int, /) -> Array | None:
        stored = self._notes.get(key)
        return self.read([stored], stored.dtype) if stored else None

    def __setitem__(self, key: int, array: Array, /) -> None:
        self._notes[key] = self.write(array, self._notes.get(key))


class _Page(NamedTuple):
    rows: _Stored  # For each row: its entries, its labels, and its weight's bits.
    labels: _Stored
    indices: _Stored
    values: _Stored


class OnDisk(NamedTuple):
    file: _File
    blocks: dict[range, list[_Page]]
    changes: tuple[Change, ...] = ()

    @property
    def spans(self) -> list[range]:
        return list(self.blocks)

    def load(self, spans: list[range]) -> Iterator[Block]:
        """Read each block while the one before it is in use."""
        with ThreadPoolExecutor(1, thread_name_prefix="fastlin-disk") as reader:
            coming = [reader.submit(self._read, span) for span in spans[:1]]
            for later in range(1, len(spans) + 1):
                block = coming.pop().result()
                coming = [reader.submit(self._read, span) for span in spans[later : later + 1]]
                yield block

    def _read(self, span: range) -> Block:
        fields = zip(*self.blocks[span], strict=True)
        types = np.uint32, np.uint32, np.uint32, np.float32
        rows, labels, indices, values = map(self.file.read, map(list, fields), types)
        X = Csr(pointers(rows[:, 0]), indices, values)
        block = Block(X, pointers(rows[:, 1]), labels, rows[:, 2].copy().view(np.float32))
        for change in self.changes:
            block = change(block)
        return block

    def mapped(self, change: Change, consume: bool) -> "OnDisk":
        return self._replace(changes=(*self.changes, change))

    def notes(self) -> Notes:
        return _File(self.file.folder)


class Collector:
    """Takes rows and their labels in step or not, as long as the labels come first."""

    def __init__(self, budget: int, folder: Folder, expected_rows: int, n_jobs: int | None) -> None:
        self._budget, self._folder, self._n_jobs = budget, folder, n_jobs
        self._pile = Pile(expected_rows, min(budget // _ENTRY_BYTES + 2**20, 2**30))
        self._labels: list[tuple[Array, Array, Array]] = []
        self._file: _File | None = None
        self._pages: list[_Page] = []
        self._classes = self.labelled = self.rows = 0

    def add_labels(self, ptr: Array, labels: Array, weights: Array, classes: int) -> None:
        self._labels.append((ptr, labels, weights))
        self.labelled, self._classes = self.labelled + len(weights), classes

    def add_rows(self, X: Csr) -> Csr:
        """Copy rows in, and return the copy, which may be changed until the next call."""
        if self.size() > self._budget:
            self._spill()
        self.rows += len(X.indptr) - 1
        return self._pile.add(X)

    def finish(self) -> Shelf:
        if self._file is None:
            return InMemory(self._take_block())
        self._spill()
        count = -(-len(self._pages) // _PAGES)
        blocks = [self._pages[k::count] for k in range(count)]
        ends = accumulate((sum(p.rows.shape[0] for p in pages) for pages in blocks), initial=0)
        spans = (range(*pair) for pair in pairwise(ends))
        return OnDisk(self._file, dict(zip(spans, blocks, strict=True)))

    def size(self) -> int:
        """The bytes of the rows in memory, with the dual variables that they will have."""
        row_bytes = _ROW_BYTES + _CLASS_BYTES * self._classes
        return self._pile.entries * _ENTRY_BYTES + self._pile.rows * row_bytes

    def _take_block(self) -> Block:
        X, rows = self._pile.finish(), self._pile.rows
        self._pile = Pile(self._budget, self._budget // _ENTRY_BYTES + 2**20)
        ptrs, *others = zip(*self._labels, strict=True)
        ptr, (labels, weights) = join_pointers(ptrs), map(np.concatenate, others)
        self._labels = [(ptr[rows:], labels[ptr[rows] :], weights[rows:])]
        return Block(X, ptr[: rows + 1], labels[: ptr[rows]], weights[:rows])

    def _spill(self) -> None:
        file = self._file = self._file or _File(self._folder)
        pages = self.size() * _PAGES // min(self._budget // 4, _BLOCK_BYTES) + 1
        block = self._take_block()
        order = np.random.default_rng(len(self._pages)).permutation(len(block.weights))

        def write(rows: Array) -> _Page:
            X, label_ptr, labels, weights = take(block, rows)
            columns = np.diff(X.indptr), np.diff(label_ptr), weights.view(np.uint32)
            with np.errstate(invalid="ignore"):
                counts = X.values.astype(np.uint8)
            values = counts if np.array_equal(counts, X.values) else X.values
            arrays = np.column_stack(columns).astype(np.uint32), labels, X.indices, values
            return _Page(*map(file.write, arrays))

        self._pages += imap(write, np.array_split(order, min(pages, len(order))), self._n_jobs)
