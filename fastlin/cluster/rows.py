"""Rows whose blocks stay on the workers. The solvers can't tell them from any others.

Each thread of the cluster is a lane, which takes its blocks in a chain of tasks. The lanes'
results are then added in a tree.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

import numpy as np

from fastlin.cluster import steps
from fastlin.cluster.dealing import Pack
from fastlin.cluster.tasks import Future, Held, Tasks
from fastlin.dataset.blocks import join
from fastlin.dataset.dataset import Change, Notes, Rows, Tables
from fastlin.features.weighting import Weigh
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.model.contents import dense, sparse

T = TypeVar("T")


@dataclass
class _Notes:
    tasks: Tasks
    futures: dict[int, Future] = field(default_factory=dict)

    def get(self, key: int, /) -> Array | None:
        return self.futures[key].result() if key in self.futures else None

    def __setitem__(self, key: int, array: Array, /) -> None:
        self.futures[key] = self.tasks.share(array)


@dataclass
class OnWorkers:
    tasks: Tasks
    blocks: dict[range, Held]
    swept: tuple[Tables, Future] | None = None  # The latest sweep's tables, here and there.

    @classmethod
    def of(cls, tasks: Tasks, packs: list[Pack]) -> Self:
        ends = pairwise(accumulate((pack.rows for pack in packs), initial=0))
        return cls(tasks, {range(*end): pack.block for end, pack in zip(ends, packs, strict=True)})

    @property
    def spans(self) -> list[range]:
        return list(self.blocks)

    def load(self, spans: list[range], wanted: Iterable[Array]) -> Iterator[Block]:
        return (self.blocks[span].future.result() for span in spans)

    def mapped(self, change: Change, consume: bool) -> "OnWorkers":
        change = change._replace(n_jobs=1) if isinstance(change, Weigh) else change
        shared, name = self.tasks.share(change), type(change).__name__.strip("_").lower()
        blocks = {
            span: self.tasks.submit(name, worker, steps.change, shared, block)
            for span, (block, worker) in self.blocks.items()
        }
        return OnWorkers(self.tasks, blocks)

    def notes(self) -> Notes:
        return _Notes(self.tasks)

    def send(self, tables: Tables) -> Future:
        """Tables that the workers made themselves needn't be sent, nor kept by the scheduler."""
        if self.swept and _equal(self.swept[0], tables):
            return self.swept[1]
        packed = self.tasks.share({name: sparse(it, steps.SPARSE) for name, it in tables.items()})
        return self.tasks.submit("tables", self.tasks.worker(0), steps.unpack, packed).future


def _equal(these: Tables, those: Tables) -> bool:
    return these.keys() == those.keys() and all(
        it.dtype == those[name].dtype and np.array_equal(it, those[name])
        for name, it in these.items()
    )


@dataclass(frozen=True)
class ClusterRows(Rows):
    shelf: OnWorkers

    def _lanes(self) -> list[list[tuple[steps.Window, Held]]]:
        """The blocks that have rows in the window, for each lane that has any."""
        wanted, blocks = set(self.spans()), list(self.shelf.blocks.items())
        window = partial(steps.Window, self.stored, self.start, self.count, self.seed)
        lanes = [
            [
                (window(span.start), block)
                for span, block in blocks[k :: self.lanes]
                if span in wanted
            ]
            for k in range(self.lanes)
        ]
        return [lane for lane in lanes if lane]

    def gather(self) -> Block:
        tasks = self.shelf.tasks
        taken = [
            tasks.submit("gather", worker, partial(steps.gather, window), block).future
            for lane in self._lanes()
            for window, (block, worker) in lane
        ]
        return join(tasks.client.gather(taken))

    def total(self, function: Callable[..., T], *arguments: Any) -> T:
        tasks, sums = self.shelf.tasks, []
        call = tasks.share((function, arguments))
        for lane in self._lanes():
            so_far = None
            for window, (block, worker) in lane:
                step = partial(steps.total, window, window is lane[-1][0])
                so_far = tasks.submit("total", worker, step, call, block, so_far).future
            sums.append(Held(so_far, worker))
        return cast(T, tuple(map(dense, tasks.merge("add", steps.add, sums).future.result())))

    def sweep(
        self, function: Callable[..., Array], tables: Tables, notes: Notes, *arguments: Any
    ) -> Array:
        """Each lane changes its own copy of the tables, which then move by the mean change.

        A lane with no rows counts as no change, since the dual solver relies on the divisor.
        """
        shelf, tasks = self.shelf, self.shelf.tasks
        start, call = shelf.send(tables), tasks.share((function, arguments))
        kept, changes = notes.futures if isinstance(notes, _Notes) else None, []
        for lane in self._lanes():
            state = None
            for window, (block, worker) in lane:
                step, note = partial(steps.sweep, window), (kept or {}).get(window.first)
                inputs = call, block, note, start, state
                state = tasks.submit("sweep", worker, step, *inputs).future
                if kept is not None:
                    kept[window.first], _ = tasks.submit("note", worker, attrgetter("note"), state)
            changes.append(tasks.submit("change", worker, steps.difference, start, state))
        change, worker = tasks.merge("add", steps.add_changes, changes)
        moved = tasks.submit("mix", worker, partial(steps.mix, self.lanes), start, change).future
        tally = tasks.submit("tally", worker, attrgetter("tally"), change).future
        del changes, state, inputs, change, start  # Dask keeps a result while a future names it.
        shelf.swept = moved.result(), moved
        for name, table in shelf.swept[0].items():
            tables[name][...] = table
        return cast(Array, tally.result())
