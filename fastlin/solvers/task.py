"""One call on a solver: its objective, its history, and when it must stop.

minimise  (1 - l1_ratio) / 2 * |W|^2  +  l1_ratio * |W|_1  +  C * sum(weight * loss)
"""

import math
import time
import warnings
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlin import progress
from fastlin.dataset.dataset import Rows
from fastlin.kernels.learning.losses import LOSSES
from fastlin.kernels.learning.passes import LOSS, MISTAKES, ROWS, gradient_pass
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import dot
from fastlin.options import LinearOptions
from fastlin.solvers.weights import Weights, copy_table, new_row, new_tally
from fastlin.threads import imap

_PART = 2**21  # Weights that one thread squares at a time.
_PATIENCE = 3  # Passes without a better development score before early stopping.


class DivergenceError(ValueError):
    pass


def tally_rows(rows: Rows, loss: Any, table: Array, classes: int) -> tuple[Array]:
    row, tally = new_row(table, classes), new_tally()
    for piece in rows.pieces():
        for run in piece.runs(table.shape[1]):
            gradient_pass(loss, piece.block, run, table, None, None, row, tally)
    return (tally,)


@dataclass
class Task:
    options: LinearOptions
    rows: Rows
    weights: Weights
    dev: Rows | None = None
    rough: bool = False  # The result only serves calibration, and as a start for the final fit.
    partial: bool = False  # The rows are one batch of many.
    done: int = 0  # Passes so far.
    _score: float | None = None  # On the development set.
    _best: tuple[float, Array] | None = None
    _misses: int = 0
    _start: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        self.loss = LOSSES[self.options.loss]
        if self.weights.history:
            self._start -= self.weights.history[-1]["seconds"]

    @property
    def doubling(self) -> int:
        """Two rival classes share one column, which takes the steps of both."""
        return 2 if self.weights.table.shape[1] == 1 and not self.loss.one_vs_rest else 1

    @property
    def stalled(self) -> bool:
        return self._misses >= _PATIENCE

    def evaluate(self, table: Array, rows: Rows | None = None) -> Array:
        return (rows or self.rows).total(tally_rows, self.loss, table, self.weights.classes)[0]

    def objective(self, table: Array, tally: Array) -> float:
        """With `C=inf`, the summed loss. Weights that aren't finite make it NaN or infinite."""
        options, weights = self.options, table[1:].reshape(-1)
        parts = (weights[at : at + _PART] for at in range(0, len(weights), _PART))
        square = sum(imap(lambda part: dot(part, part), parts, self.rows.n_jobs), 0.0)
        penalty = (1 - options.l1_ratio) / 2 * square + 0 * dot(table[0], table[0])
        if options.l1_ratio:
            penalty += options.l1_ratio * float(np.abs(weights).sum(dtype=float))
        loss = float(tally[LOSS])
        return loss + 0 * penalty if math.inf == options.C else penalty + options.C * loss

    def passes(self, limit: int, expected: int | None = None) -> Generator[int, None, None]:
        """Number the passes until the caller stops, they run out, or early stopping ends them.

        The caller `record`s each. Running out before a `tol` that the user set gives a warning.
        """
        with progress.stage("Training", expected) as report:
            while self.done < limit and not self.stalled:
                report(self.done, f"pass {len(self.weights.history) + 1}")
                yield int(self.weights.numbers.get("rows", 0)) + self.done
        if self.options.tol and not (self.stalled or self.rough or self.partial):
            from sklearn.exceptions import ConvergenceWarning

            message = f"{limit} passes did not reach tol={self.options.tol}; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def record(self, table: Array, objective: float, tally: Array, moved: bool = True) -> None:
        """Note a pass. One that only probed, and left the table as it was, costs no patience."""
        if not math.isfinite(objective):
            raise DivergenceError
        self.done += 1
        mistakes = float(tally[MISTAKES] / tally[ROWS])
        entry: dict[str, Any] = {"objective": objective, "zero_one_loss": mistakes}
        if self.dev:
            if moved or self._score is None:
                self._watch(table)
            entry["dev_score"] = self._score
        history = self.weights.history
        history.append(
            {"pass": len(history) + 1, **entry, "seconds": time.perf_counter() - self._start}
        )

    def _watch(self, table: Array) -> None:
        seen = self.evaluate(table, self.dev)
        score = self._score = float(1 - seen[MISTAKES] / seen[ROWS])
        if self.options.early_stopping:
            self._misses += 1
            if self._best is None or score > self._best[0]:
                self._best, self._misses = (score, copy_table(table)), 0

    def finish(self, table: Array) -> None:
        """Keep this table, or the best one under early stopping."""
        if self._best:
            table, self.weights.tables = self._best[1], {}
        if table.dtype != np.float32 and not np.abs(table).max() < 1e30:
            raise DivergenceError
        self.weights.table = table if table.dtype == np.float32 else copy_table(table, np.float32)
