"""SGD, heavy-ball momentum and AdaGrad, on the objective divided by `C * n`."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.dataset.dataset import InMemory, Notes, Rows, Tables
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.learning.passes import LOSS, Schedule, online_pass, settle
from fastlin.kernels.learning.rules import OWED, SCALE, AdaGrad, HeavyBall, Sgd, State
from fastlin.kernels.numbers import Array
from fastlin.options import LinearOptions
from fastlin.solvers.task import DivergenceError, Task
from fastlin.solvers.weights import Weights, copy_table, new_row, new_tally

_WINDOW = 2**20  # Most steps between settlings.
_SAMPLE = 1000


class _Plan(NamedTuple):
    options: LinearOptions
    loss: Any
    classes: int
    schedule: Schedule
    strength: float  # Of the penalty: 1 / (C n).


def make_schedule(task: Task, rate: float, strength: float, steps: float) -> Schedule:
    name = task.options.schedule
    if name == "auto" and task.options.solver == "sgd":
        name = "inverse" if task.partial or task.options.tol or not strength else "linear"
    slope, damping = (name == "linear") / steps, (name == "inverse") * rate * strength
    return Schedule(float(task.doubling * rate), float(slope), float(damping))


def _tables(options: LinearOptions, weights: Weights, partial: bool) -> Tables:
    """Copies of what the options need, so that a run that diverges spoils nothing.

    `counters` holds the steps, the steps that `sums` covers, and the L1 penalty due so far.
    """
    needs = {
        "sums": options.average and np.float64,
        "paid": options.l1_ratio and np.float64,
        "velocity": options.momentum and np.float64,
        "squares": options.solver == "adagrad" and np.float32,
    }
    tables = {
        name: copy_table(weights.tables[name])
        if name in weights.tables
        else aligned(np.zeros, weights.table.shape, kind)
        for name, kind in needs.items()
        if kind
    }
    start = weights.tables.get("iterate", weights.table)
    tables["table"] = copy_table(start) if partial else aligned(np.zeros, start.shape)
    if partial and "squares" in tables.keys() - weights.tables.keys():
        tables["squares"][start != 0] = 1  # Else decay would wipe out what another solver learned.
    kept = {"steps": True, "summed": "sums" in weights.tables, "owed": "paid" in weights.tables}
    tables["counters"] = np.array([weights.numbers.get(k, 0.0) * keep for k, keep in kept.items()])
    return tables


def _rule(plan: _Plan, tables: Tables, window: int) -> Any:
    table, options = tables["table"], plan.options
    absent, clock = np.zeros((0, table.shape[1])), np.zeros(4)
    clock[SCALE], clock[OWED] = 1, tables["counters"][2]
    penalty = plan.strength * (1 - options.l1_ratio), plan.strength * options.l1_ratio
    state = State(table, tables.get("sums", absent), tables.get("paid", absent), clock, *penalty)
    stamps = np.zeros(len(table), np.int32)
    if options.solver == "adagrad":
        pending = aligned(np.zeros, table.shape)
        return AdaGrad(state, tables["squares"], pending, stamps, np.zeros(window + 1))
    if options.momentum:
        paths = np.zeros((window, 6)), np.zeros(window, np.int32)
        return HeavyBall(state, float(options.momentum), tables["velocity"], stamps, *paths)
    return Sgd(state)


def _sweep(rows: Rows, tables: Tables, notes: Notes, plan: _Plan, shuffle: int | None) -> Array:
    table, counters, tally = tables["table"], tables["counters"], new_tally()
    size, intercept = (
        int(min(plan.options.batch_size, rows.count)),
        bool(plan.options.fit_intercept),
    )
    rule, row = _rule(plan, tables, _WINDOW), new_row(table, plan.classes)
    gradients, unsettled = np.zeros((size + 1, table.shape[1]), np.float32), 0
    for piece in rows.pieces(shuffle):
        for run in piece.runs(table.shape[1], multiple=size):
            steps = -(-len(run) // size)
            if (unsettled := unsettled + steps) > _WINDOW:
                settle(rule)
                unsettled = steps
            timing = plan.schedule, int(counters[0])
            online_pass(
                plan.loss, rule, piece.block, run, *timing, gradients, intercept, row, tally
            )
            counters[:2] += steps
    settle(rule)
    counters[2] = rule.state.clock[OWED]
    return tally


def _result(tables: Tables) -> Array:
    if "sums" in tables:
        with np.errstate(over="ignore"):
            return np.asarray(tables["sums"] / tables["counters"][1], np.float32)
    return tables["table"]


def _run(task: Task, rate: float, seen: float) -> None:
    options, rows, weights = task.options, task.rows, task.weights
    steps = -(-rows.count // (options.batch_size * rows.lanes))
    usual = 1000 if options.tol else min(max(20_000 // steps, 10), 100)
    passes = 1 if task.partial else options.max_iter or usual
    strength, tables = 1 / (options.C * seen), _tables(options, weights, task.partial)
    blocks = len(rows.spans())  # Each may end with a short batch.
    schedule = make_schedule(task, rate, strength, passes * (steps + blocks - 1))
    plan = _Plan(options, task.loss, weights.classes, schedule, strength)
    watched = bool(options.tol) and not task.partial
    values = [task.objective(weights.table, task.evaluate(weights.table))] if watched else []
    for number in task.passes(passes, None if watched else passes):
        tally = rows.sweep(_sweep, tables, {}, plan, number if options.shuffle else None)
        table = _result(tables)
        tally = task.evaluate(table) if watched else tally
        values.append(task.objective(table, tally))
        task.record(table, values[-1], tally)
        if watched and abs(values[-2] - values[-1]) <= (options.tol or 0) * abs(
            values[0] - values[1]
        ):
            break
    counters, iterate = tables.pop("counters").tolist(), tables.pop("table")
    weights.tables = tables | ({"iterate": iterate} if options.average else {})
    weights.numbers = dict(zip(("steps", "summed", "owed"), counters, strict=True))
    weights.numbers |= {"rows": seen, "rate": rate}
    task.finish(table)


def solve(task: Task) -> None:
    weights, rate = task.weights, task.options.learning_rate
    seen = weights.numbers.get("rows", 0) + task.rows.count
    if not isinstance(rate, str):
        return _run(task, rate, seen)
    settled = weights.numbers.get("rows", 0) >= _SAMPLE and "rate" in weights.numbers
    rate, earlier = (
        weights.numbers["rate"] if settled else find_rate(task, seen),
        len(weights.history),
    )
    for _ in range(12):  # The sample may have missed the longest rows.
        try:
            return _run(replace(task), rate, seen)
        except DivergenceError:
            rate /= 4
            del weights.history[earlier:]
    raise DivergenceError


def find_rate(task: Task, seen: float) -> float:
    """The rate, by factors of two, that leaves a sample with the lowest objective (Bottou 2012)."""
    options, weights = task.options, task.weights
    count = min(task.rows.count, max(_SAMPLE, 10 * options.batch_size), 50_000)
    block = task.rows.split(count)[0].gather()
    features = Vocabulary(len(weights.table))
    features.assign(block.X.indices)
    sample = Rows.of(InMemory(block), task.rows.seed, 1)
    start = Weights.zeros(features.size, weights.classes, weights.multilabel)
    # The sample's loss stands for that of all the rows.
    trial = Task(replace(options, C=options.C * seen / count), sample, start)

    def cost(rate: float) -> float:
        tables, strength = _tables(options, start, False), 1 / (options.C * seen)
        schedule = Schedule(task.doubling * rate, 0.0, 0.0)
        _sweep(sample, tables, {}, _Plan(options, task.loss, start.classes, schedule, strength), 0)
        table = _result(tables)
        value = trial.objective(table, trial.evaluate(table))
        return value if math.isfinite(value) else math.inf

    squares = np.square(block.X.values, dtype=float).sum() / count + options.fit_intercept
    length = (squares or 1) * (float(block.weights.mean()) or 1) + 1 / (options.C * seen)
    rate = 0.5 / math.sqrt(squares or 1) if options.solver == "adagrad" else 0.25 / length
    if trial.evaluate(start.table)[LOSS] == 0:
        # As for the perceptron, no step can improve on that. The rate then only sets the decay,
        # which AdaGrad makes far too strong for rare features.
        return float(rate / 32 if options.solver == "adagrad" else rate)
    best = cost(rate)
    for factor, gain in (2.0, 1.0), (0.5, 0.99):  # A slight gain is no reason to stop learning.
        for _ in range(40):
            if (value := cost(rate * factor)) >= gain * best and (best < math.inf or factor > 1):
                break
            rate, best = rate * factor, value
    return float(rate)
