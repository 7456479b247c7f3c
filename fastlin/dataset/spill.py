"""Collects labelled rows, in memory while they fit a budget and on disk beyond it.

Beyond it two piles take turns: one is filled while the other is shuffled and written.
"""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from fastlin.dataset.blocks import Pile, bytes_held, join_pointers
from fastlin.dataset.dataset import InMemory, Shelf
from fastlin.dataset.disk import PAGES, File, Folder, OnDisk, write_pages
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.threads import executor

_PILE_BYTES = 2**26  # At most, of each of the two.
_PILE_PAGES = 4 * PAGES
_GROUP = 8  # Pages in one write.
_WRITERS = 2  # Each has a file, since a file takes one write at a time.


def _pile(size: int, expected_rows: int = 2**40) -> Pile:
    return Pile(expected_rows, min(size // bytes_held(1, 0, 0) + 2**20, 2**30))


class Collector:
    """Takes rows and their labels in step or not, as long as the labels come first."""

    def __init__(self, budget: int, folder: Folder, expected_rows: int, n_jobs: int | None) -> None:
        self._budget, self._folder, self._n_jobs = budget, folder, n_jobs
        self._pile_bytes = min(budget // 2 + 1, _PILE_BYTES)
        self._pile, self._spare = _pile(budget, expected_rows), _pile(self._pile_bytes)
        self._labels: list[tuple[Array, Array, Array]] = []
        self._files: list[File] = []
        self._writers = executor(_WRITERS, "fastlin-disk")
        self._tables: list[Array] = []
        self._coming: Iterator[Array] = iter(())  # The tables of pages that are being written.
        # What came with labels counts only once their rows are here, since more threads read
        # further ahead, and the result must not depend on them.
        self._news: deque[tuple[int, int, float]] = deque()
        self._classes, self._share = 0, 1.0
        self.labelled = self.rows = 0

    def add_labels(
        self, ptr: Array, labels: Array, weights: Array, classes: int, share: float = 1
    ) -> None:
        """With these, `classes` have been seen, and at most this `share` of the input."""
        self._labels.append((ptr, labels, weights))
        self._news.append((self.labelled, classes, share))
        self.labelled += len(weights)

    def add_rows(self, X: Csr) -> Csr:
        """Copy rows in, and return the copy, which may be changed until the next call."""
        if self.size() > self._pile_bytes and (self._files or self._outgrows_budget()):
            self._spill()
        self.rows += len(X.indptr) - 1
        while self._news and self._news[0][0] < self.rows:
            _, self._classes, self._share = self._news.popleft()
        return self._pile.add(X)

    def finish(self) -> Shelf:
        if not self._files:
            return InMemory(self._labelled(self._pile.finish()))
        with self._writers:
            self._spill()
            self._tables += self._coming
        return OnDisk.of(self._files, np.concatenate(self._tables), self._n_jobs)

    def size(self) -> int:
        return bytes_held(self._pile.entries, self._pile.rows, self._classes)

    def _outgrows_budget(self) -> bool:
        """Already, or by so much in the end that it is no use to fill the budget first."""
        return self.size() > self._budget * min(1, 2 * self._share)

    def _labelled(self, X: Csr) -> Block:
        """Give rows the labels that have waited longest."""
        rows = len(X.indptr) - 1
        ptrs, *others = zip(*self._labels, strict=True)
        ptr, (labels, weights) = join_pointers(ptrs), map(np.concatenate, others)
        self._labels = [(ptr[rows:], labels[ptr[rows] :], weights[rows:])]
        return Block(X, ptr[: rows + 1], labels[: ptr[rows]], weights[:rows])

    def _spill(self) -> None:
        self._files = self._files or [File(self._folder) for _ in range(_WRITERS)]
        piles, block = self.size() / self._pile_bytes, self._labelled(self._pile.drain())
        order = np.random.default_rng(self.rows).permutation(len(block.weights))
        pages = np.array_split(order, min(int(piles * _PILE_PAGES) + 1, len(order)))
        groups = (pages[at : at + _GROUP] for at in range(0, len(pages), _GROUP))
        self._tables += self._coming
        self._coming = self._writers.map(partial(write_pages, self._files, block), groups, count())
        if piles > 1.5:  # The first can be as large as the budget. It must go before more come.
            self._tables += self._coming
            self._pile = _pile(self._pile_bytes)
        self._pile, self._spare = self._spare, self._pile
