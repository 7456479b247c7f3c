"""Collects labelled rows, in memory while they fit a budget and on disk beyond it.

Beyond it two buffers take turns: one is filled while the other is sorted and written.
"""

import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import CsrBuilder, bytes_held, join_pointers
from fastlin.dataset.disk import PAGES, Folder, OnDisk, SpillFile, write_pages
from fastlin.dataset.splitting import Census, fingerprint_slots
from fastlin.dataset.store import BlockStore, InMemory
from fastlin.kernels.learning.fingerprints import fingerprint_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.machine import usable_memory
from fastlin.options import parse_size
from fastlin.threads import executor

_USUAL_BUDGET = 2 * 10**9  # For hashed rows, in bytes.
_BUFFER_BYTES = 2**26  # At most, of each of the two.
_SLACK_BYTES = 2**25  # By which the last rows may pass the budget; and the most that a block takes.
_BUFFER_PAGES = 4 * PAGES
_PAGES_PER_WRITE = 8
_WRITERS = 2  # Each has a file, since a file takes one write at a time.


class _Forecast(NamedTuple):
    """What was known of the input when some row's labels came."""

    row: int
    row_numbers: int
    share_read: float


def memory_budget(memory: int | str | None) -> int:
    """What the option comes to, in bytes."""
    return parse_size(memory) if memory else min(_USUAL_BUDGET, usable_memory() // 4)


def _new_buffer(size: int, expected_rows: int = 2**40) -> CsrBuilder:
    return CsrBuilder(expected_rows, min(size // bytes_held(1, 0, 0) + 2**20, 2**30))


class Collector:
    """Takes rows and their labels in step or not, as long as the labels come first."""

    def __init__(
        self,
        budget: int,
        *,
        folder: Folder = None,
        expected_rows: int = 0,
        added_entries: int = 0,
        salt: int = 0,
        n_jobs: int | None = 1,
    ) -> None:
        """In training, each row will have `added_entries` beside its own."""
        if folder is not None and not os.path.isdir(folder):
            raise NotADirectoryError(f"the spill folder {folder} is not a folder")
        self.rows = 0
        self.labelled = 0
        self._budget = budget
        self._folder = folder
        self._added_entries = added_entries
        self._salt = salt
        self._n_jobs = n_jobs
        self._buffer_bytes = min(budget // 2 + 1, _BUFFER_BYTES)
        self._buffer = _new_buffer(budget, expected_rows)
        self._spare_buffer = _new_buffer(self._buffer_bytes)
        self._labels: list[tuple[Array, Array, Array]] = []
        self._fingerprints: list[Array] = []
        # A forecast counts only once its row is here, since more threads read labels further
        # ahead, and the result must not depend on them.
        self._forecast = _Forecast(0, 0, 1.0)
        self._coming_forecasts: deque[_Forecast] = deque()
        self._files: list[SpillFile] = []
        self._writers = executor(_WRITERS, "fastlin-disk")
        self._pages: list[Array] = []
        self._pages_being_written: Iterator[Array] = iter(())
        self._census: Census | None = None

    def add_labels(
        self, ptr: Array, labels: Array, weights: Array, row_numbers: int, share_read: float = 1
    ) -> None:
        """With these, at most `share_read` of the input has been seen.

        So far it seems that a solver will keep `row_numbers` for each row, such as one a class.
        """
        self._labels.append((ptr, labels, weights))
        self._coming_forecasts.append(_Forecast(self.labelled, row_numbers, share_read))
        self.labelled += len(weights)

    def add_rows(self, X: Csr) -> Csr:
        """Copy rows in, and return the copy, which may be changed until the next call."""
        if self.size() > self._buffer_bytes and (self._files or self._outgrows_budget()):
            self._spill()
        fingerprints = np.empty(len(X.indptr) - 1, np.uint32)
        self.rows += len(fingerprints)
        while self._coming_forecasts and self._coming_forecasts[0].row < self.rows:
            self._forecast = self._coming_forecasts.popleft()
        added = self._buffer.add(X)
        fingerprint_rows(added, self._salt, fingerprints)
        self._fingerprints.append(fingerprints)
        return added

    def finish(self, row_numbers: int | None = None, reserved: int = 0) -> BlockStore:
        """The last labels may have raised the `row_numbers` of all the rows before them.

        So many bytes of the budget are `reserved` for other things.
        """
        if row_numbers is not None:
            self._forecast = self._forecast._replace(row_numbers=row_numbers)
        if not self._files and self.size() <= max(self._budget - reserved, 0) + _SLACK_BYTES:
            return InMemory.of(self._labelled(self._buffer.finish()))
        with self._writers:
            census = self._spill()
            self._wait_for_writers()
        pages = np.concatenate(self._pages)
        entries = int(pages["entries"].sum()) + self.rows * self._added_entries
        size = bytes_held(entries, self.rows, self._forecast.row_numbers)
        return OnDisk.of(self._files, pages, census, self._n_jobs, size // _SLACK_BYTES)

    def size(self) -> int:
        rows = self._buffer.rows
        entries = self._buffer.entries + rows * self._added_entries
        return bytes_held(entries, rows, self._forecast.row_numbers)

    def _outgrows_budget(self) -> bool:
        """Already, or by so much in the end that it is no use to fill the budget first."""
        return self.size() > self._budget * min(1, 2 * self._forecast.share_read)

    def _labelled(self, X: Csr) -> Block:
        """Give the buffer's rows the labels that have waited longest."""
        rows = len(X.indptr) - 1
        ptrs, *others = zip(*self._labels, strict=True)
        ptr = join_pointers(ptrs)
        labels, weights = map(np.concatenate, others)
        self._labels = [(ptr[rows:], labels[ptr[rows] :], weights[rows:])]
        fingerprints = np.concatenate(self._fingerprints)
        self._fingerprints = []
        numbers = np.arange(self.rows - rows, self.rows, dtype=np.int64)
        return Block(X, ptr[: rows + 1], labels[: ptr[rows]], weights[:rows], fingerprints, numbers)

    def _wait_for_writers(self) -> None:
        self._pages += self._pages_being_written

    def _spill(self) -> Census:
        """Start writing the buffer, and return the census of all the rows that were spilled."""
        self._files = self._files or [SpillFile(self._folder) for _ in range(_WRITERS)]
        buffers = self.size() / self._buffer_bytes
        block = self._labelled(self._buffer.drain())
        census = Census.of(fingerprint_slots(block.fingerprints), block.fingerprints)
        self._census = census if self._census is None else self._census + census

        order = np.argsort(block.fingerprints, kind="stable")
        pages = np.array_split(order, min(int(buffers * _BUFFER_PAGES) + 1, len(order)))
        writes = (
            pages[at : at + _PAGES_PER_WRITE] for at in range(0, len(pages), _PAGES_PER_WRITE)
        )
        self._wait_for_writers()
        write = partial(write_pages, self._files, block)
        self._pages_being_written = self._writers.map(write, writes, count())
        if buffers > 1.5:  # The first can be as large as the budget. It must go before more come.
            self._wait_for_writers()
            self._buffer = _new_buffer(self._buffer_bytes)
        self._buffer, self._spare_buffer = self._spare_buffer, self._buffer
        return self._census
