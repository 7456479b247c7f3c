"""What a solver has learned, and what it needs to go on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlin.dataset.blocks import aligned, grown
from fastlin.dataset.dataset import Notes, Tables
from fastlin.kernels.learning.passes import Row
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import table_width


@dataclass
class Weights:
    classes: int
    multilabel: bool
    table: Array
    tables: Tables = field(default_factory=dict)  # The solver's own, with a row for each feature.
    numbers: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    duals: Notes | None = None  # Kept from a rough fit for the final one.

    @classmethod
    def zeros(cls, features: int, classes: int, multilabel: bool) -> "Weights":
        shape = features, table_width(classes, multilabel)
        return cls(classes, multilabel, aligned(np.zeros, shape))

    def grow(self, features: int) -> None:
        self.table = grown(self.table, features)
        self.tables = {name: grown(table, features) for name, table in self.tables.items()}

    def regrouped(self, places: Array, classes: int, one_vs_rest: bool) -> "Weights":
        """These weights, with each class moved to its place among more.

        A new class starts from "no". Counts move with their classes; an optimiser starts afresh.
        """
        spread = 1 if one_vs_rest else 0.5  # How the one column of two classes stands for each.
        old = self.table * [-spread, spread] if self.table.shape[1] == 1 else self.table
        wide = np.zeros((len(old), classes), np.float32)
        wide[0] = -1 if one_vs_rest else 0
        wide[:, places] = old[:, : self.classes]
        result = Weights.zeros(len(old), classes, self.multilabel)
        if result.table.shape[1] == 1:
            wide = np.diff(wide) / (2 * spread)
        result.table[:, : wide.shape[1]] = wide
        result.numbers = {name: self.numbers[name] for name in self.numbers.keys() & {"rows"}}
        result.history = self.history
        if (counts := self.tables.get("counts")) is not None:
            result.tables["counts"] = np.zeros((len(old), classes + self.multilabel))
            result.tables["counts"][:, [*places, -1][: counts.shape[1]]] = counts
        return result


def copy_table(table: Array, dtype: Any = None) -> Array:
    result = aligned(np.empty, table.shape, dtype or table.dtype)
    result[...] = table
    return result


def new_row(table: Array, classes: int) -> Row:
    # Wide margins keep each thread's row on cache lines of its own.
    z, truth, gradient = aligned(np.zeros, (3, max(table.shape[1], 2) + 64), table.dtype)[:, 32:-32]
    return Row(z, truth, gradient, classes)


def new_tally() -> Array:
    return np.zeros(32)[:5]  # Spare room keeps each thread's tally on its own cache lines.
