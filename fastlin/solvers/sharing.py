"""How threads share a pass of the dual solver: by rows or by classes.

- Under one-vs-rest no class depends on another, so each thread can learn a group of them. It works
  on a copy of their columns, since threads that wrote to one cache line would wait for each other.
  The weights come out the same however the classes are grouped.
- Threads that take rows each change a replica of the weights, and these are averaged after the pass
  (CoCoA+, Ma et al. 2015). That shapes the result, so the data decides it and not `n_jobs`.
- With `deterministic=False` they change the weights themselves, with no lock (PASSCoDe-Wild, Hsieh
  et al. 2015).
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastlin.dataset.dataset import Dataset
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import blend
from fastlin.model.layout import Layout
from fastlin.solvers.task import Task
from fastlin.solvers.weights import copy_table
from fastlin.threads import imap, thread_count

_REPLICAS = 2  # More would need more passes.
_READERS = 2  # Threads that are left to load and weigh rows from the disk.
_LONG_ROW = 128  # Entries.
_BAND_OF_LONG_ROWS = 16  # A cache line of weights.
_BAND_OF_SHORT_ROWS = 64


class ClassGroup(NamedTuple):
    first: int
    layout: Layout

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + self.layout.width)


class Share(NamedTuple):
    """What one thread learns: a part of each run of rows, for some classes, into a table."""

    part: int
    group: ClassGroup
    table: Array


class Sharing(NamedTuple):
    """With fewer replicas than threads at work on the same classes, they race."""

    groups: list[ClassGroup]
    band: int  # Columns. See `DualProblem`.
    parts: int = 1  # Of each run of rows.
    replicas: int = 1
    blocks_in_turn: bool = True

    @classmethod
    def of(cls, task: Task, follows_rule: bool) -> "Sharing":
        options, dataset, layout = task.options, task.dataset, task.layout
        threads = thread_count(dataset.n_jobs)
        alone = cls([ClassGroup(0, layout)], layout.loss_width)
        if options.shuffle and not options.deterministic and dataset.on_one_machine:
            return alone._replace(parts=threads if dataset.in_memory else 1, blocks_in_turn=False)
        if not dataset.repays_a_copy(task.weights.table.size):
            return alone
        band = _band(dataset) if task.loss.one_vs_rest else alone.band
        may_average = options.shuffle and follows_rule and dataset.in_memory
        if may_average and layout.classes <= _REPLICAS * band:
            return alone._replace(parts=_REPLICAS, replicas=_REPLICAS)
        readers = 0 if dataset.in_memory else _READERS
        return cls(_class_groups(layout, band, threads - readers), band)

    @property
    def splits_classes(self) -> bool:
        return len(self.groups) > 1

    @contextmanager
    def shares(self, weights: Array, n_jobs: int | None) -> Iterator[list[Share]]:
        """What they have learned is in `weights` once the block ends."""
        if self.splits_classes:
            tables = imap(lambda group: copy_table(weights[:, group.columns]), self.groups, n_jobs)
            shares = [Share(0, *pair) for pair in zip(self.groups, tables, strict=True)]
            yield shares
            for _, group, table in shares:
                weights[:, group.columns] = table
            return
        replicas = [weights, *(copy_table(weights) for _ in range(1, self.replicas))]
        yield [Share(k, self.groups[0], replicas[k % self.replicas]) for k in range(self.parts)]
        for count, other in enumerate(replicas[1:], 2):  # Their running mean.
            blend(weights.reshape(-1), 1 - 1 / count, other.reshape(-1), 1 / count)


def _band(dataset: Dataset) -> int:
    """A band has a cost for each row, which weighs more where the rows are short."""
    rows_are_long = dataset.entries >= _LONG_ROW * dataset.store.rows
    return _BAND_OF_LONG_ROWS if rows_are_long else _BAND_OF_SHORT_ROWS


def _class_groups(layout: Layout, band: int, threads: int) -> list[ClassGroup]:
    """Up to one for each thread, of whole bands."""
    bands = -(-layout.classes // band)
    count = min(threads, bands)
    if count < 2:
        return [ClassGroup(0, layout)]
    bounds = [min(band * (bands * k // count), layout.classes) for k in range(count + 1)]
    # Like a row of several labels, a row may be of none of a group's classes.
    return [ClassGroup(first, Layout(end - first, True)) for first, end in pairwise(bounds)]


def count_mistakes(verdicts: Sequence[Array]) -> int:
    """Each group's verdicts give each row's best score there, and 1 if that class is right."""
    scores, is_right = np.stack(verdicts).T
    winners = scores.argmax(1)
    return int(np.count_nonzero(is_right[np.arange(len(winners)), winners] == 0))
