"""Dual coordinate descent (Hsieh et al. 2008; Keerthi et al. 2008), on all classes in one sweep.

The weights are `W0 + sum(outer(x, duals))`. `W0` is zero in a fit; under `partial_fit` it is what
earlier batches left, so each batch moves the weights as little as its loss allows.
"""

from typing import Any

import numpy as np

from fastlin.data.store import Notes, Rows, Tables
from fastlin.kernels.numbers import Array
from fastlin.kernels.passes import GAP, LOSS, VIOLATION, dual_pass
from fastlin.solvers.task import Task
from fastlin.solvers.weights import copy_table, new_row, new_tally

INTERCEPT_FEATURE = 0.2
# With no `tol`, stop when the duality gap that a pass met on its way is this share of the
# objective. The gap after that pass is several times smaller.
_GAP, _ROUGH_GAP = 0.1, 0.4


def _sweep(
    rows: Rows,
    tables: Tables,
    notes: Notes,
    loss: Any,
    classes: int,
    numbers: tuple[float, float, float],
    shuffle: int | None,
) -> Array:
    table, tally = tables["table"], new_tally()
    row = new_row(table, classes)
    for piece in rows.pieces(shuffle):
        if (duals := notes.get(piece.key)) is None:
            duals = np.zeros((len(piece.block.weights), len(row.z)), table.dtype)
        for run in piece.runs(table.shape[1]):
            dual_pass(loss, piece.block, run, table, duals, *numbers, row, tally)
        notes[piece.key] = duals
    return tally


def solve(task: Task, enough: float = _GAP) -> None:
    options, rows, weights = task.options, task.rows, task.weights
    precise = options.tol is not None and options.tol < 1e-4
    tables = {"table": copy_table(weights.table, np.float64) if precise else weights.table}
    duals = rows.shelf.notes() if weights.duals is None else weights.duals
    constant = INTERCEPT_FEATURE**2 * options.fit_intercept
    problem = task.loss, weights.classes, (float(options.C), constant, float(rows.lanes))
    first = None
    for number in task.passes(options.max_iter or (10_000 if options.tol else 1000)):
        tally = rows.sweep(_sweep, tables, duals, *problem, number if options.shuffle else None)
        table = tables["table"]
        objective = task.objective(table, tally)
        objective += float(table[0] @ table[0]) / (2 * constant) if constant else 0
        task.record(table, objective, tally)
        first = first or tally[VIOLATION]
        if options.tol is not None:
            if tally[VIOLATION] <= options.tol * first:
                break
        elif options.max_iter is None:
            gap = options.C * tally[LOSS] + tally[GAP]
            if gap <= (_ROUGH_GAP if task.rough else enough) * objective:
                break
    weights.duals = duals if task.rough else None
    task.finish(tables["table"])
