"""Labelled rows as solvers see them, whether they are in memory, on disk or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastlin.dataset.blocks import join, take
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block

T = TypeVar("T")
Tables = dict[str, Array]

_RUN = 2**22  # Vector operations in one kernel call, so that Ctrl-C never waits long.


class Change(Protocol):
    def __call__(self, block: Block, /) -> Block:
        """It may overwrite the block's values, and nothing else."""


class Notes(Protocol):
    """An array for each block, such as its dual variables, kept where the block is."""

    def get(self, key: int, /) -> Array | None: ...
    def __setitem__(self, key: int, array: Array, /) -> None: ...


class Shelf(Protocol):
    """Blocks that are each a fair sample of the rows, and each own a span of the row numbers."""

    @property
    def spans(self) -> list[range]: ...
    def mapped(self, change: Change, consume: bool) -> "Shelf": ...
    def notes(self) -> Notes: ...
    def load(self, spans: list[range], wanted: Iterable[Array]) -> Iterator[Block]:
        """`wanted` has a mask for each span. Rows outside it may come with no entries."""


class InMemory(NamedTuple):
    block: Block
    first: int = 0

    @property
    def spans(self) -> list[range]:
        return [range(self.first, self.first + len(self.block.weights))]

    def load(self, spans: list[range], wanted: Iterable[Array]) -> Iterator[Block]:
        return (self.block for _ in spans)

    def mapped(self, change: Change, consume: bool) -> "InMemory":
        X = self.block.X if consume else self.block.X._replace(values=self.block.X.values.copy())
        return InMemory(change(self.block._replace(X=X)), self.first)

    def notes(self) -> Notes:
        return dict[int, Array]()


class Piece(NamedTuple):
    """A block, and the order in which to visit those of its rows that are wanted."""

    key: int
    block: Block
    order: Array

    def runs(self, width: int, multiple: int = 1, lanes: int = 1) -> Iterator[Array]:
        """Cut the order into runs that take one kernel call in each lane."""
        cost = (len(self.block.X.indices) / len(self.block.weights) + 8) * (width / 8 + 1)
        size = (int(lanes * _RUN / cost) // multiple + 1) * multiple
        return (self.order[at : at + size] for at in range(0, len(self.order), size))


@dataclass(frozen=True)
class Rows:
    """A random window on a shelf's rows.

    The seed numbers the rows at random, from 0 to `stored`. The window is `count` of those
    numbers from `start`, wrapping round. Samples, folds and held-out rows are all windows.
    """

    shelf: Shelf
    stored: int
    start: int
    count: int
    seed: int
    n_jobs: int | None
    lanes: int = 1  # How many copies of the tables `sweep` changes at once, and then averages.

    @classmethod
    def of(cls, shelf: Shelf, seed: int, n_jobs: int | None) -> Self:
        count = sum(map(len, shelf.spans))
        return cls(shelf, count, 0, count, seed, n_jobs)

    def split(self, count: int, skip: int = 0) -> tuple[Self, Self]:
        """`count` rows and the rest. Only the whole can `skip`, to give another fold."""
        start = self.start + skip
        rest = replace(self, start=(start + count) % self.stored, count=self.count - count)
        return replace(self, start=start % self.stored, count=count), rest

    def mapped(self, change: Change, consume: bool = False) -> Self:
        """These rows, changed. To `consume` them saves a copy, and spoils them."""
        return replace(self, shelf=self.shelf.mapped(change, consume))

    def spans(self) -> list[range]:
        """The spans that have rows in the window."""
        return [
            span
            for span in self.shelf.spans
            if self.count
            and (self.start in span or (span.start - self.start) % self.stored < self.count)
        ]

    def pieces(self, shuffle: int | None = None, noted: Notes | None = None) -> Iterator[Piece]:
        """Yield the rows in their own order, or in the one that `shuffle` numbers.

        Leave out those for which only zeros are `noted`.
        """
        spans = self.spans()
        if shuffle is not None:
            spans = [spans[k] for k in self._random(0, shuffle).permutation(len(spans))]
        masks, ahead = tee(self._wanted(span, noted) for span in spans)
        for span, block, wanted in zip(spans, self.shelf.load(spans, ahead), masks, strict=True):
            order = np.flatnonzero(wanted)
            if shuffle is not None:
                self._random(2, shuffle, span.start).shuffle(order)
            yield Piece(span.start, block, order)

    def _wanted(self, span: range, noted: Notes | None) -> Array:
        note = None if noted is None else noted.get(span.start)
        wanted = np.ones(len(span), bool) if note is None else np.asarray(note.any(1))
        if self.count < self.stored:
            numbers = self._random(1, span.start).permutation(len(span)) + span.start
            wanted &= (numbers - self.start) % self.stored < self.count
        return wanted

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def gather(self) -> Block:
        """Copy the rows into one block."""
        return join([take(piece.block, piece.order) for piece in self.pieces()])

    def total(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(rows, *arguments)`, which gives a tuple of arrays that add up over rows."""
        return function(self, *arguments)

    def sweep(
        self, function: Callable[..., Array], tables: Tables, notes: Notes, *arguments: Any
    ) -> Array:
        """`function(rows, tables, notes, *arguments)`, which changes both and gives a tally."""
        return function(self, tables, notes, *arguments)
