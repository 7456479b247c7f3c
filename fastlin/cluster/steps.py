"""On a worker: a solver's step on one block, and the sums of such steps.

None changes its inputs, which Dask may use again.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.dataset import Change, InMemory, Rows, Tables
from fastlin.features.vocabulary import Renumber
from fastlin.kernels.learning.passes import VIOLATION
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.model.contents import Sparse, dense, sparse

SPARSE = 0.3  # An array with a larger share of non-zeros is quicker to send than to pack.

Call = tuple[Callable[..., Any], tuple[Any, ...]]
Packed = Array | Sparse


class Window(NamedTuple):
    """That of all the rows, and the number of one block's first row."""

    stored: int
    start: int
    rows: int
    seed: int
    first: int

    def on(self, block: Block) -> Rows:
        return Rows(InMemory(block, self.first), self.stored, self.start, self.rows, self.seed, 1)


class Lane(NamedTuple):
    """A lane's tables and tally so far, and the note on its latest block."""

    tables: Tables
    tally: Array
    note: Array | None


class Changes(NamedTuple):
    tables: dict[str, Packed]
    tally: Array


def change(function: Change, block: Block) -> Block:
    spares_values = isinstance(function, Renumber)
    return InMemory(block).mapped(function, consume=spares_values).block


def gather(window: Window, block: Block) -> Block:
    return window.on(block).gather()


def total(
    window: Window, last: bool, call: Call, block: Block, so_far: Sequence[Array] | None
) -> Sequence[Packed]:
    sums = call[0](window.on(block), *call[1])
    with np.errstate(all="ignore"):  # The solver reports divergence, here and below.
        for own, earlier in zip(sums, so_far or (), strict=False):
            own += earlier
    return [sparse(it, SPARSE) if last else it for it in sums]


def _sum(parts: Sequence[Packed]) -> Packed:
    result = np.array(dense(parts[0]))
    with np.errstate(all="ignore"):
        for part in parts[1:]:
            result += dense(part)
    return sparse(result, SPARSE)


def add(*totals: Sequence[Packed]) -> list[Packed]:
    return [_sum(parts) for parts in zip(*totals, strict=True)]


def _tally(*tallies: Array) -> Array:
    with np.errstate(all="ignore"):
        result: Array = np.sum(tallies, axis=0)
    result[VIOLATION] = max(tally[VIOLATION] for tally in tallies)
    return result


def unpack(tables: dict[str, Packed]) -> Tables:
    return {name: dense(table) for name, table in tables.items()}


def sweep(
    window: Window, call: Call, block: Block, note: Array | None, start: Tables, before: Lane | None
) -> Lane:
    tables = {name: it.copy() for name, it in (before.tables if before else start).items()}
    notes = {} if note is None else {window.first: note.copy()}
    tally = call[0](window.on(block), tables, notes, *call[1])
    return Lane(tables, _tally(before.tally, tally) if before else tally, notes.get(window.first))


def difference(start: Tables, lane: Lane) -> Changes:
    with np.errstate(all="ignore"):
        tables = {name: sparse(lane.tables[name] - it, SPARSE) for name, it in start.items()}
    return Changes(tables, lane.tally)


def add_changes(*parts: Changes) -> Changes:
    tables = {name: _sum([part.tables[name] for part in parts]) for name in parts[0].tables}
    return Changes(tables, _tally(*(part.tally for part in parts)))


def mix(lanes: int, start: Tables, changes: Changes) -> Tables:
    with np.errstate(all="ignore"):
        return {name: dense(changes.tables[name]) / lanes + it for name, it in start.items()}
