"""What a solver has learned, and the state from which it goes on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.kernels.numbers import Array
from fastlin.model.layout import Layout

History = list[dict[str, Any]]  # A record of each pass, as `history_` shows it.


class SolverState:
    """Each solver has its own kind, and discards that of any other.

    By default a state serves only to go on with the same rows, so another batch starts afresh.
    """

    def grown(self, features: int) -> "SolverState | None":
        """For a batch that brings the features up to this many."""
        return None

    def regrouped(self, places: Array, layout: Layout) -> "SolverState | None":
        """For a batch with new classes, among which the old ones move to these places."""
        return None


@dataclass
class Weights:
    layout: Layout
    table: Array
    state: SolverState | None = None
    rows_seen: float = 0  # The `n` of the objective's mean form.
    history: History = field(default_factory=list)

    @classmethod
    def zeros(cls, features: int, layout: Layout) -> "Weights":
        return cls(layout, layout.zeros(features))

    def with_table(self, table: Array) -> "Weights":
        """Weights that a solver may change while these stay as they are."""
        return replace(self, table=table, history=list(self.history))


def copy_table(table: Array, dtype: Any = None) -> Array:
    result = aligned(np.empty, table.shape, dtype or table.dtype)
    result[...] = table
    return result
