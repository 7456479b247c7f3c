"""Dual coordinate descent (Hsieh et al. 2008; Keerthi et al. 2008), on all classes in one sweep.

The weights are `W0 + sum(outer(x, duals))`. `W0` is zero in a fit; under `partial_fit` it is what
earlier batches left, so each batch moves the weights as little as its loss allows.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.dataset import InMemory, Notes, Rows, Tables
from fastlin.kernels.learning.passes import GAP, LOSS, ROWS, VIOLATION, dual_pass
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, blend
from fastlin.solvers.task import Task
from fastlin.solvers.weights import copy_table, new_row, new_tally
from fastlin.threads import each

INTERCEPT_FEATURE = 0.2
# With no `tol`, stop when the duality gap that a pass met on its way is this share of the
# objective. The gap after that pass is several times smaller.
_GAP, _ROUGH_GAP = 0.1, 0.6
_ROUGH_PASSES = 2  # At least. The first meets its rows untrained, so its gap says little.
_FINAL_GAP = 0.2  # After a rough fit. On folds of six corpora, going on gained nothing.
_SAMPLE = 50_000  # Rows: enough to judge the gap, and to dilute those that were held out.
_SAMPLE_GAP = 0.5  # Wider, since a few skipped rows near the margin make most of it.
# Rows are easy if the mistakes are under this share of the rarest class, so that none can be hard.
# Elsewhere the shortcuts cost up to 0.4 points of accuracy, and 6 of a rare class's F1.
_EASY = 0.05


class _Plan(NamedTuple):
    loss: Any
    classes: int
    cost: float
    constant: float  # The square of the intercept's feature.
    boost: float  # The lanes in all, here and on other machines.
    lanes: int  # The lanes here.
    skips: bool = False  # The rows whose duals are all zero, which lay beyond the margin.


def _sweep(rows: Rows, tables: Tables, notes: Notes, plan: _Plan, shuffle: int | None) -> Array:
    """Each lane changes its own copy of the table, and they are averaged (CoCoA+)."""
    table = tables["table"]
    copies = [table, *(copy_table(table) for _ in range(1, plan.lanes))]
    lanes = [(own, new_row(table, plan.classes), new_tally()) for own in copies]

    def work(block: Block, duals: Array, run: Array, lane: int) -> None:
        (own, row, tally), order = lanes[lane], np.array_split(run, plan.lanes)[lane]
        numbers = plan.cost, plan.constant, plan.boost
        dual_pass(plan.loss, block, order, own, duals, *numbers, row, tally)

    for piece in rows.pieces(shuffle, notes if plan.skips else None):
        if (duals := notes.get(piece.key)) is None:
            duals = np.zeros((len(piece.block.weights), max(table.shape[1], 2)), table.dtype)
        for run in piece.runs(table.shape[1], lanes=plan.lanes):
            each(partial(work, piece.block, duals, run), range(plan.lanes), rows.n_jobs)
        notes[piece.key] = duals
    for count, other in enumerate(copies[1:], 2):
        blend(table.reshape(-1), 1 - 1 / count, other.reshape(-1), 1 / count)
    return np.sum([tally for _, _, tally in lanes], axis=0)  # type: ignore[no-any-return]


def _lanes(task: Task) -> int:
    """Two, if a pass takes far longer than averaging, and no option asks for the plain method.

    The data decides and not the threads, so that the result is the same on any number of them.
    """
    options, shelf = task.options, task.rows.shelf
    if not isinstance(shelf, InMemory) or options.tol is not None or options.max_iter:
        return 1
    large = len(shelf.block.X.indices) > 4 * max(task.weights.table.size, 2**20)
    return 2 if large and options.shuffle else 1


def _few_mistakes(task: Task) -> float:
    """The share of mistakes in a first pass below which the rows count as easy, if any is."""
    options, rows, weights = task.options, task.rows, task.weights
    if options.tol is not None or options.max_iter or rows.count < 4 * _SAMPLE:
        return 0
    if weights.multilabel:  # Mistakes tell only of each row's best label.
        return 0
    labels = rows.split(_SAMPLE // 25)[0].gather().labels
    return _EASY * int(np.bincount(labels, minlength=weights.classes).min()) / len(labels)


def solve(task: Task, enough: float = _GAP) -> None:
    options, rows, weights = task.options, task.rows, task.weights
    precise = options.tol is not None and options.tol < 1e-4
    tables = {"table": copy_table(weights.table, np.float64) if precise else weights.table}
    goes_on = weights.duals is not None  # From a rough fit.
    enough = _ROUGH_GAP if task.rough else _FINAL_GAP if goes_on else enough
    few = _few_mistakes(task) if task.rough or goes_on else 0
    duals = rows.shelf.notes() if weights.duals is None else weights.duals
    constant = INTERCEPT_FEATURE**2 * options.fit_intercept
    lanes = _lanes(task)
    plan = _Plan(
        task.loss, weights.classes, float(options.C), constant, float(lanes * rows.lanes), lanes
    )
    first, fewest = None, _ROUGH_PASSES if task.rough else 1
    for number in task.passes(options.max_iter or (10_000 if options.tol else 1000)):
        # On easy rows a rough fit revisits only those that it learned from. Then a sample, which
        # starts with the rows that it left out, may show that no further pass is needed.
        easy = bool(weights.history) and weights.history[0]["zero_one_loss"] < few
        plan, sampled = plan._replace(skips=easy and task.rough), easy and goes_on and not task.done
        part = rows.split(_SAMPLE)[0] if sampled else rows
        tally = part.sweep(_sweep, tables, duals, plan, number if options.shuffle else None)
        tally[ROWS] = part.count
        tally[[LOSS, GAP]] *= rows.count / part.count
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
            if gap <= (_SAMPLE_GAP if sampled else enough) * objective and task.done >= fewest:
                break
    weights.duals = duals if task.rough else None
    task.finish(tables["table"])
