"""What each feature is worth, from how many rows of each class hold it. See docs/text.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import grown, slices
from fastlin.dataset.dataset import InMemory, Piece, Rows
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.kernels.learning import weighting as kernels
from fastlin.kernels.learning.weighting import Scaling
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.options import LearnerOptions, LinearOptions, TextOptions
from fastlin.threads import each

TF = {"count": kernels.COUNT, "log": kernels.LOG, "binary": kernels.BINARY}
BY_CLASS = "class", "delta_idf"
_SLICE = 2**16  # Features whose statistics stay in cache together.


class Recipe(NamedTuple):
    """`tf`, `weighting` and `norm`, with no "auto" left."""

    tf: str = "count"
    weighting: str = "none"
    norm: str = "none"

    @classmethod
    def of(cls, text: TextOptions, learner: LearnerOptions) -> "Recipe":
        usual = ("log", "class", "l2") if isinstance(learner, LinearOptions) else cls("binary")
        given = text.tf, text.weighting, text.norm
        return cls(*(u if g == "auto" else g for g, u in zip(given, usual, strict=True)))

    @property
    def scaling(self) -> Scaling:
        return Scaling(TF[self.tf], int(self.norm == "l2"))


def _by_class(piece: Piece, classes: int) -> list[Piece]:
    """The rows of each class, leaving out those of no weight."""
    block = piece.block
    wanted = np.zeros(len(block.weights), bool)
    wanted[piece.order] = block.weights[piece.order] > 0
    rows = np.repeat(np.arange(len(wanted)), np.diff(block.label_ptr))
    rows, labels = rows[wanted[rows]], block.labels[wanted[rows]].astype(np.uint16)
    ends = np.cumsum(np.bincount(labels, minlength=classes))[:-1]
    groups = np.split(rows[np.argsort(labels, kind="stable")], ends)
    return [piece._replace(order=group) for group in groups]


def add_up(
    rows: Rows, features: int, classes: int, overall: bool, weighted: bool
) -> tuple[Array, Array, Array]:
    """For each class, and then `overall`: each feature's total, the rows, and their entries.

    A row counts once, for each feature that it holds; or by its weight and values if `weighted`.
    """
    wide = np.uint32 if rows.stored < 2**32 else np.uint64
    totals = np.zeros((classes + overall, features), np.float64 if weighted else wide)
    sizes, entries = np.zeros((2, classes + overall))

    def add(job: tuple[int, Piece]) -> None:
        k, group = job
        sizes[k] += (
            group.block.weights[group.order].sum(dtype=float) if weighted else len(group.order)
        )
        entries[k] += kernels.add_up(group.block, group.order, weighted, totals[k])

    for piece in rows.pieces():
        groups = _by_class(piece, classes) if classes else []
        if overall:
            groups.append(piece._replace(order=piece.order[piece.block.weights[piece.order] > 0]))
        runs = [[group._replace(order=run) for run in group.runs(1)] for group in groups]
        for turn in range(max(map(len, runs))):
            jobs = [(k, own[turn]) for k, own in enumerate(runs) if turn < len(own)]
            each(add, jobs, rows.n_jobs if len(piece.block.X.indices) > 2**20 else 1)
    return totals, sizes, entries


@dataclass
class Statistics:
    """Document frequencies. Only the `class` and `delta_idf` weightings keep them by class."""

    rows: int
    frequency: Array
    class_rows: Array
    class_entries: Array  # The sum of each class's frequencies.
    class_frequency: Array  # classes x features

    @classmethod
    def of(
        cls, rows: Rows, features: int, classes: int, multilabel: bool, weighting: str
    ) -> "Statistics":
        classes *= weighting in BY_CLASS
        overall = multilabel or not classes
        totals, sizes, entries = rows.total(add_up, features, classes, overall, False)
        totals[:, 0] = 0
        frequency = totals[-1] if overall else totals.sum(0, dtype=totals.dtype)
        count = sizes[-1] if overall else sizes.sum()
        return cls(int(count), frequency, sizes[:classes], entries[:classes], totals[:classes])

    def only(self, features: Array) -> "Statistics":
        by_class = self.class_frequency.take(features, axis=1)
        return replace(self, frequency=self.frequency[features], class_frequency=by_class)

    def add(self, batch: "Statistics", features: Array, size: int) -> None:
        """Add a batch's statistics, which are those of these `features` out of `size`."""
        self.rows += batch.rows
        self.class_rows = self.class_rows + batch.class_rows
        self.class_entries = self.class_entries + batch.class_entries
        self.frequency = grown(self.frequency, size)
        self.frequency[features] += batch.frequency
        self.class_frequency = grown(self.class_frequency, size, axis=1)
        self.class_frequency[:, features] += batch.class_frequency

    def remove(self, batch: "Statistics") -> None:
        """Take away a batch's statistics of the same features, stopping at zero."""
        self.rows -= min(self.rows, batch.rows)
        # These two may be shared with the statistics that `only` was called on.
        self.class_rows = np.maximum(self.class_rows - batch.class_rows, 0)
        self.class_entries = np.maximum(self.class_entries - batch.class_entries, 0)
        for left, taken in (
            (self.frequency, batch.frequency),
            (self.class_frequency, batch.class_frequency),
        ):
            np.maximum(left, taken, out=left)
            left -= taken

    def regroup(self, places: Array, classes: int) -> None:
        """Move each class to its place among more."""
        if len(self.class_rows):
            for name in "class_rows", "class_entries", "class_frequency":
                old = getattr(self, name)
                setattr(self, name, np.zeros((classes, *old.shape[1:]), old.dtype))
                getattr(self, name)[places] = old

    def scale(self, weighting: str, n_jobs: int | None) -> Array:
        """Each feature's factor. That of row 0 serves for unseen ones; none at all means 1."""
        if weighting == "none":
            return np.zeros(0, np.float32)
        if weighting == "idf":
            return (np.log((1 + self.rows) / (1.0 + self.frequency)) + 1).astype(np.float32)
        if weighting == "delta_idf":
            rates = (self.class_frequency + 0.5) / np.maximum(self.class_rows, 1)[:, None]
            return np.asarray(np.log(rates[1] / rates[0]), np.float32)
        return self._class_scale(n_jobs)

    def _class_scale(self, n_jobs: int | None) -> Array:
        held = self.class_entries
        shares = held / held.sum() if held.any() else np.full(len(held), 1 / len(held))
        scale = np.zeros(len(self.frequency), np.float32)

        def work(start: int) -> None:
            part = slice(start, start + _SLICE)
            counts = self.class_frequency[:, part]
            for k in np.flatnonzero(shares):
                kernels.add_divergence(counts[k], shares[k], scale[part])
            total = counts.sum(0, dtype=counts.dtype)
            kernels.class_scale(self.frequency[part], total, self.rows, scale[part])

        each(work, range(0, len(scale), _SLICE), n_jobs)
        return scale


class Weigh(NamedTuple):
    """The change from counts to values."""

    scale: Array
    scaling: Scaling
    n_jobs: int | None

    def __call__(self, block: Block) -> Block:
        def work(rows: slice) -> None:
            X = block.X._replace(indptr=block.X.indptr[rows.start : rows.stop + 1])
            kernels.weigh_rows(X, self.scale, self.scaling)

        each(work, slices(block.X.indptr, 2**19), self.n_jobs)
        return block


def unlearn(
    block: Block, counted: Statistics, scale: Array, recipe: Recipe, multilabel: bool
) -> None:
    """Change weighted rows so that they score as if the statistics had never counted them.

    Their labels have shaped the scale, which makes them look easier than new rows are. A feature's
    scale enters its score twice: through the row's value, and through the weight learned for it.
    """
    held = np.zeros(len(scale), bool)
    held[0] = held[block.X.indices.astype(np.intp)] = True
    features = np.flatnonzero(held)  # In order, so that their statistics are read in one sweep.
    block = Renumber(Vocabulary(len(scale), features[1:]).rows)(block)  # It shares the values.
    rows, classes = Rows.of(InMemory(block), 0, 1), len(counted.class_rows)
    theirs = Statistics.of(rows, len(features), classes, multilabel, recipe.weighting)
    others = counted.only(features)
    others.remove(theirs)
    before = scale[features]
    ratio = others.scale(recipe.weighting, 1) / np.where(before == 0, np.float32(1), before)
    for unit_length in recipe.scaling.unit_length, 0:
        kernels.weigh_rows(block.X, ratio, Scaling(kernels.COUNT, unit_length))
