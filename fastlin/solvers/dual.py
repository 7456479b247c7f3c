"""Dual coordinate descent for the L2-regularised SVM, on all classes in one sweep.

    minimise  1/2 |W - W0|^2  +  C * sum_i weight_i * loss(x_i W)

The solution is `W = W0 + sum_i outer(x_i, duals_i)`, so each step takes one row, solves for its
duals exactly, and adds their change to `W`. For the squared hinge (Hsieh et al. 2008), with
`alpha = t * dual` for the label `t = ±1`, `q_ii = |x_i|^2` and `D = 1 / (2 C weight_i)`:

    G = t * (x_i . w) - 1 + D * alpha
    alpha <- max(alpha - G / (q_ii + D), 0)

The hinge's step is that of Keerthi et al. (2008). Both are `dual_step` in kernels/learning/losses.
`W0` is zero in a fit. Under `partial_fit` it is what earlier batches left, so each batch moves the
weights as little as its loss allows. A cluster's workers each change a replica of `W`, as threads
may in `sharing.py`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.dataset.dataset import Dataset, Selection
from fastlin.dataset.store import DualStore
from fastlin.kernels.learning.passes import (
    DUAL_TERM,
    LOSS,
    MISTAKES,
    ROWS,
    VIOLATION,
    Damping,
    DualProblem,
    dual_pass,
)
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.model.layout import Layout
from fastlin.solvers.sharing import Sharing, ThreadJob, count_mistakes
from fastlin.solvers.task import Task
from fastlin.solvers.weights import (
    SolverState,
    copy_table,
    merge_tallies,
    new_row,
    new_tallies,
    new_tally,
)
from fastlin.threads import imap

BIAS = 0.2  # The constant feature whose weight is the intercept, as with LIBLINEAR's -B.
_FLOAT32_TOL = 1e-4  # A smaller `tol` needs float64 weights.


@dataclass
class DualState(SolverState):
    duals: DualStore


class _Tables(NamedTuple):
    weights: Array


class _Plan(NamedTuple):
    """What one sweep does."""

    problem: DualProblem
    layout: Layout
    sharing: Sharing
    shuffle: int | None


def solve(task: Task) -> None:
    options, dataset = task.options, task.dataset
    weights = task.weights.table
    if options.tol is not None and options.tol < _FLOAT32_TOL:
        weights = copy_table(weights, np.float64)
    state = task.weights.state
    duals = state.duals if isinstance(state, DualState) else dataset.dual_store()

    follows_rule = options.tol is None and options.max_iter is None
    sharing = Sharing.of(task, follows_rule)
    problem = DualProblem(
        loss=task.loss,
        cost=float(options.C),
        bias_squared=BIAS**2 if options.fit_intercept else 0.0,
        replicas=float(sharing.replicas * dataset.replicas),
        band=sharing.band,
    )

    first_violation = 0.0
    for shuffle in task.passes(options.max_iter or (10_000 if options.tol else 1000)):
        plan = _Plan(problem, task.layout, sharing, shuffle)
        tally = dataset.sweep(_sweep, _Tables(weights), duals, plan)
        tally[ROWS] = dataset.count  # Each group of classes has counted them all.

        objective = task.objective(weights, tally)
        if options.fit_intercept:  # Here the intercept is penalised, as its feature's weight.
            objective += float(weights[0] @ weights[0]) / (2 * problem.bias_squared)
        task.record(weights, objective, tally)

        first_violation = first_violation or tally[VIOLATION]
        if options.tol is not None and tally[VIOLATION] <= options.tol * first_violation:
            break
        gap = options.C * tally[LOSS] + tally[DUAL_TERM]
        may_stop = follows_rule and task.passes_done >= task.rule.least_passes
        if may_stop and gap <= task.rule.gap * objective:
            break
    task.finish(weights, None if task.partial else DualState(duals))


def _sweep(dataset: Dataset, tables: _Tables, store: DualStore, plan: _Plan) -> Array:
    """One pass. Threads divide every run of rows as `plan.sharing` says."""
    sharing, dtype = plan.sharing, tables.weights.dtype
    tallies = [new_tally()]

    def learn_run(block: Block, run: Array, duals: Array) -> Array:
        row_groups = np.array_split(run, sharing.row_groups)

        def learn(job: ThreadJob) -> tuple[Array, Array]:
            rows = row_groups[job.row_group]
            row = new_row(job.group.layout, dtype, job.group.first)
            bands = new_tallies(math.ceil(len(row.z) / sharing.band))
            verdicts = np.empty((len(rows) if sharing.splits_classes else 0, 2), dtype)
            dual_pass(plan.problem, block, rows, job.table, duals, Damping(), row, bands, verdicts)
            return bands, verdicts

        by_band, verdicts = zip(*imap(learn, jobs, dataset.n_jobs), strict=True)
        tally = merge_tallies(np.concatenate(by_band))  # The same sum for any grouping.
        if sharing.splits_classes:
            tally[MISTAKES] = count_mistakes(verdicts)
        return tally

    def learn_block(number: int, selection: Selection) -> None:
        block = selection.block
        if (duals := store.get(selection.key)) is None:
            duals = aligned(np.zeros, (len(block.weights), plan.layout.loss_width), dtype)
        runs = selection.runs(plan.layout.width, threads=sharing.row_groups)
        tallies.extend([learn_run(block, run, duals) for run in runs])
        store[selection.key] = duals

    with sharing.jobs(tables.weights, dataset.n_jobs) as jobs:
        dataset.visit(learn_block, plan.shuffle, in_turn=sharing.blocks_in_turn)
    return merge_tallies(tallies)
