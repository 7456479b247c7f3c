"""Solvers that take the whole gradient at each step: gradient descent, and the line searches."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.dataset.dataset import Rows
from fastlin.kernels.learning.passes import LOSS, gradient_pass
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import blend, dot
from fastlin.solvers import directions
from fastlin.solvers.online import make_schedule
from fastlin.solvers.task import DivergenceError, Task
from fastlin.solvers.weights import copy_table, new_row, new_tally
from fastlin.threads import each

_TOL, _ROUGH_TOL = 1e-4, 1e-3


def _derivatives(
    rows: Rows, loss: Any, classes: int, table: Array, direction: Array | None
) -> tuple[Array, Array]:
    """The summed loss's gradient, or its Hessian times a direction, and the tally.

    Each part of the rows has its own sum. Their number depends on the data, never on the threads.
    """
    parts: list[tuple[Array, Any, Array]] = []
    for piece in rows.pieces():
        if not parts:
            entries = len(piece.block.X.indices) * len(rows.spans())
            many = 2 ** int(math.log2(min(max(entries / (len(table) + 2**16), 1), 16)) * 0.8)
            parts = [
                (aligned(np.zeros, table.shape, float), new_row(table, classes), new_tally())
                for _ in range(many)
            ]

        def work(job: tuple[Array, tuple[Array, Any, Array]], block: Any = piece.block) -> None:
            gradient_pass(loss, block, job[0], table, direction, *job[1])

        for run in piece.runs(table.shape[1] // len(parts)):
            each(work, zip(np.array_split(run, len(parts)), parts, strict=True), rows.n_jobs)
    total = parts[0][0]
    for other, _, _ in parts[1:]:
        total += other
    return total, np.sum([tally for _, _, tally in parts], axis=0)


class Point(NamedTuple):
    w: Array
    value: float
    gradient: Array
    tally: Array


class _OutOfPassesError(Exception):
    pass


class Objective:
    """The objective as a function of a flat vector. Every call is one pass, and is recorded."""

    def __init__(self, task: Task, passes: Iterator[int]) -> None:
        self._task, self._passes, self._shape = task, passes, task.weights.table.shape
        self.cost = 1.0 if math.inf == task.options.C else float(task.options.C)
        self.point: Point  # The latest that the solver accepted.

    def _pass(self, w: Array, direction: Array | None) -> tuple[Array, Array]:
        task, width = self._task, self._shape[1]
        if next(self._passes, None) is None:
            raise _OutOfPassesError
        tables = [v if v is None else v.reshape(self._shape) for v in (w, direction)]
        out, tally = task.rows.total(_derivatives, task.loss, task.weights.classes, *tables)
        out = out.reshape(-1)
        penalised = float(math.inf > task.options.C)
        blend(out[width:], self.cost, (w if direction is None else direction)[width:], penalised)
        out[:width] *= self.cost * task.options.fit_intercept
        return out, tally

    def at(self, w: Array) -> Point:
        gradient, tally = self._pass(w, None)
        return Point(w, self._task.objective(w.reshape(self._shape), tally), gradient, tally)

    def record(self, point: Point) -> None:
        moved, self.point = point is not self.point, point
        self._task.record(point.w.reshape(self._shape), point.value, point.tally, moved)

    def curve(self, direction: Array) -> Array:
        """The Hessian at the latest point, times a direction."""
        product, _ = self._pass(self.point.w, direction)
        self.record(self.point)
        return product


def _line_search(objective: Objective, direction: Array) -> bool:
    """Shorten the step until it gains enough (Armijo), and say whether any did."""
    here, length = objective.point, 1.0
    slope = dot(here.gradient, direction)
    while -slope * length > 1e-15 * abs(here.value):
        w = copy_table(here.w)
        blend(w, 1.0, direction, length)
        there = objective.at(w)
        gained = there.value <= here.value + 1e-4 * length * slope
        objective.record(there if gained else here)
        if gained:
            return True
        bend = there.value - here.value - length * slope
        length *= min(max(-slope * length / (2 * bend), 0.02), 0.5) if bend < math.inf else 0.02
    return False


def _descend(task: Task, objective: Objective) -> Iterator[None]:
    method = directions.METHODS[task.options.solver](task.weights, objective.curve)
    while True:
        here = objective.point
        if not _line_search(objective, method.direction(here.gradient)):
            return
        method.observe(objective.point.w - here.w, objective.point.gradient - here.gradient)
        yield


def _gradient_descent(task: Task, objective: Objective, limit: int) -> Iterator[None]:
    """Plain steps on the mean objective. An automatic rate grows until a step loses ground."""
    options, first = task.options, objective.point
    summed = objective.cost * task.rows.count
    automatic = isinstance(options.learning_rate, str)
    if isinstance(rate := options.learning_rate, str):
        rate = summed * (first.value or 1) / dot(first.gradient, first.gradient) / 4
    adapting, velocity = automatic and hasattr(task.loss, "curve"), np.zeros(len(first.w))
    for step in count():
        start, slope, damping = make_schedule(task, rate, 1 / (options.C * task.rows.count), limit)
        pace = start * (1 - slope * step) / (1 + damping * step)
        pace /= math.sqrt(1 + step) if automatic and not adapting else 1
        blend(velocity, float(options.momentum), objective.point.gradient, -pace / summed)
        there = objective.at(objective.point.w + velocity)
        if adapting and not there.value <= objective.point.value:
            there, rate, velocity[:] = objective.point, rate / 2, 0
        elif adapting:
            rate *= 1.1
        elif there.tally[LOSS] > 1e12 * (first.tally[LOSS] or math.inf):
            raise DivergenceError
        objective.record(there)
        yield


def solve(task: Task) -> None:
    options, table = task.options, task.weights.table
    limit = options.max_iter or (10_000 if options.tol else 200 if options.solver == "gd" else 1000)
    tol = (_ROUGH_TOL if task.rough else _TOL) if options.tol is None else options.tol
    with closing(task.passes(limit)) as passes:
        objective = Objective(task, passes)
        objective.point = objective.at(copy_table(table, float).reshape(-1))
        if options.solver == "gd":  # Its passes are counted by the steps that they lead to.
            steps = _gradient_descent(task, objective, limit)
        else:
            objective.record(objective.point)
            steps = _descend(task, objective)

        def steepness() -> float:
            return math.sqrt(dot(objective.point.gradient, objective.point.gradient))

        first = task.weights.numbers.setdefault("steepness", steepness())
        with suppress(_OutOfPassesError):
            while steepness() > tol * first and next(steps, True) is None:
                pass
    task.finish(objective.point.w.reshape(table.shape))
