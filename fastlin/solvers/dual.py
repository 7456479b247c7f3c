"""Dual coordinate descent for the L2-regularised SVM, on all classes in one sweep.

    minimise  1/2 |W - W0|^2  +  C * sum_i weight_i * loss(x_i W)

The solution is `W = W0 + sum_i outer(x_i, duals_i)`, so each step takes one row, solves for its
duals exactly, and adds their change to `W`. For the squared hinge (Hsieh et al. 2008), with
`alpha = t * dual` for the label `t = ±1`, `q_ii = |x_i|^2` and `D = 1 / (2 C weight_i)`:

    G = t * (x_i . w) - 1 + D * alpha
    alpha <- max(alpha - G / (q_ii + D), 0)

The hinge's step is that of Keerthi et al. (2008). Both are `dual_step` in kernels/learning/losses.
`W0` is zero in a fit. Under `partial_fit` it is what earlier batches left, so each batch moves the
weights as little as its loss allows. Threads and workers each change a replica of `W`, and these
are averaged after the pass (CoCoA+, Ma et al. 2015).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlin.dataset.dataset import Dataset
from fastlin.dataset.store import DualStore
from fastlin.kernels.learning.passes import (
    DUAL_TERM,
    LOSS,
    ROWS,
    VIOLATION,
    DualProblem,
    Row,
    dual_pass,
)
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, blend
from fastlin.model.layout import Layout
from fastlin.solvers.scratch import merge_tallies, new_row, new_tally
from fastlin.solvers.task import Task
from fastlin.solvers.weights import SolverState, copy_table
from fastlin.threads import each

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
    threads: int
    shuffle: int | None
    support_only: bool


class _Replica(NamedTuple):
    """What one thread changes."""

    weights: Array
    row: Row
    tally: Array


def solve(task: Task) -> None:
    options, dataset = task.options, task.dataset
    weights = task.weights.table
    if options.tol is not None and options.tol < _FLOAT32_TOL:
        weights = copy_table(weights, np.float64)
    state = task.weights.state
    duals = state.duals if isinstance(state, DualState) else dataset.dual_store()

    follows_rule = options.tol is None and options.max_iter is None
    threads = dataset.threads_for(weights.size) if follows_rule and options.shuffle else 1
    problem = DualProblem(
        loss=task.loss,
        cost=float(options.C),
        bias_squared=BIAS**2 if options.fit_intercept else 0.0,
        replicas=float(threads * dataset.replicas),
    )

    first_violation = 0.0
    for shuffle in task.passes(options.max_iter or (10_000 if options.tol else 1000)):
        step = task.rule.next_pass(dataset, task.passes_done, task.weights.history)
        plan = _Plan(problem, task.layout, threads, shuffle, step.support_only)
        tally = step.dataset.sweep(_sweep, _Tables(weights), duals, plan)
        tally[ROWS] = step.dataset.count  # Skipped rows count as right, with no loss.
        tally[[LOSS, DUAL_TERM]] *= dataset.count / step.dataset.count  # A sample stands for all.

        objective = task.objective(weights, tally)
        if options.fit_intercept:  # Here the intercept is penalised, as its feature's weight.
            objective += float(weights[0] @ weights[0]) / (2 * problem.bias_squared)
        task.record(weights, objective, tally)

        first_violation = first_violation or tally[VIOLATION]
        if options.tol is not None and tally[VIOLATION] <= options.tol * first_violation:
            break
        gap = options.C * tally[LOSS] + tally[DUAL_TERM]
        if follows_rule and step.gap is not None and gap <= step.gap * objective:
            break
    task.finish(weights, None if task.partial else DualState(duals))


def _sweep(dataset: Dataset, tables: _Tables, store: DualStore, plan: _Plan) -> Array:
    """One pass. Each thread takes a part of every run of rows."""
    weights = tables.weights
    copies = [weights, *(copy_table(weights) for _ in range(1, plan.threads))]
    replicas = [_Replica(own, new_row(plan.layout, own.dtype), new_tally()) for own in copies]

    def work(block: Block, duals: Array, job: tuple[_Replica, Array]) -> None:
        replica, rows = job
        dual_pass(plan.problem, block, rows, replica.weights, duals, replica.row, replica.tally)

    for selection in dataset.selections(plan.shuffle, store if plan.support_only else None):
        block = selection.block
        if (duals := store.get(selection.key)) is None:
            duals = np.zeros((len(block.weights), plan.layout.loss_width), weights.dtype)
        for run in selection.runs(plan.layout.width, threads=plan.threads):
            jobs = zip(replicas, np.array_split(run, plan.threads), strict=True)
            each(partial(work, block, duals), jobs, dataset.n_jobs)
        store[selection.key] = duals

    for count, other in enumerate(copies[1:], 2):  # Their running mean.
        blend(weights.reshape(-1), 1 - 1 / count, other.reshape(-1), 1 / count)
    return merge_tallies(replica.tally for replica in replicas)
