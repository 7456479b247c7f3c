"""Which solver a learner's options call for, and whether they go together."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.dataset import InMemory, Rows
from fastlin.dataset.labels import find_labels
from fastlin.kernels.learning.losses import LOSSES
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, table_width
from fastlin.options import LearnerOptions, LinearOptions, NaiveBayesOptions, NBSVMOptions
from fastlin.solvers import batch, bayes, dual, online
from fastlin.solvers.directions import MAX_BFGS_WEIGHTS
from fastlin.solvers.task import DivergenceError, Task
from fastlin.solvers.weights import Weights


class Solver(NamedTuple):
    solve: Callable[[Task], None]
    needs: str  # The method that it needs of a loss.
    takes: set[str]  # The options that it heeds, of those that some solver doesn't.
    partial: bool = False


_STEPS = {"learning_rate", "schedule"}
_ONLINE = _STEPS | {"batch_size", "average", "l1_ratio", "shuffle"}
SOLVERS = {  # In the order that `auto` prefers them.
    "dual": Solver(dual.solve, "ascend", {"shuffle"}, partial=True),
    "newton": Solver(batch.solve, "curve", set()),
    "sgd": Solver(online.solve, "evaluate", _ONLINE | {"momentum"}, partial=True),
    "adagrad": Solver(online.solve, "evaluate", _ONLINE, partial=True),
    "lbfgs": Solver(batch.solve, "curve", set()),
    "bfgs": Solver(batch.solve, "curve", set()),
    "gd": Solver(batch.solve, "evaluate", _STEPS | {"momentum"}),
}


def _objection(name: str, options: LinearOptions, partial: bool) -> str | None:
    solver = SOLVERS[name]
    if not hasattr(LOSSES[options.loss], solver.needs):
        return f"can't minimise loss={options.loss!r}"
    if partial and not solver.partial:
        return "needs all the rows at once, so it has no partial_fit"
    if name == "dual" and math.inf == options.C:
        return "needs a finite C"
    for each in fields(LinearOptions):
        value = getattr(options, each.name)
        if each.name in SOLVERS["sgd"].takes - solver.takes and value != each.default:
            return f"would ignore {each.name}={value!r}"
    return None


def resolve(options: LearnerOptions, partial: bool, stepwise: bool) -> LearnerOptions:
    """Settle `solver="auto"`, which is an online one if `stepwise`, and refuse a bad mix."""
    if partial and isinstance(options, NBSVMOptions):
        raise ValueError("NBSVM needs all the rows at once; to learn on, use the linear learner")
    if isinstance(options, NBSVMOptions) and math.inf == options.C:
        raise ValueError("NBSVM needs a finite C")
    if not isinstance(options, LinearOptions):
        return options
    if options.loss not in LOSSES:
        raise ValueError(f"loss must be {', '.join(map(repr, LOSSES))}, not {options.loss!r}")
    if partial and options.schedule == "linear":
        raise ValueError("schedule='linear' needs a last step; use 'inverse' or 'constant'")
    if partial and options.early_stopping:
        raise ValueError("early_stopping needs whole passes; use fit, or turn it off")
    if options.l1_ratio and math.inf == options.C:
        raise ValueError("C=inf turns the penalty off, so l1_ratio would be ignored; lower C")
    able = [name for name in SOLVERS if not _objection(name, options, partial)]
    if options.solver == "auto":
        return replace(options, solver="sgd" if stepwise or options.early_stopping else able[0])
    if objection := _objection(options.solver, options, partial):
        raise ValueError(f"solver={options.solver!r} {objection}; use {' or '.join(able)}")
    return options


def one_vs_rest(options: LearnerOptions) -> bool:
    return not isinstance(options, LinearOptions) or LOSSES[options.loss].one_vs_rest


def check_problem(
    options: LearnerOptions, rows: Rows, features: int, classes: int, multilabel: bool
) -> None:
    """Refuse what only the data shows to be wrong."""
    if not isinstance(options, LinearOptions):
        return
    if multilabel and not one_vs_rest(options):
        able = " or ".join(name for name, loss in LOSSES.items() if loss.one_vs_rest)
        raise ValueError(f"loss={options.loss!r} picks one label for a row; for several use {able}")
    if multilabel and options.class_weight is not None:
        raise ValueError("class_weight needs one label for each row; use sample_weight")
    count = features * min(classes, table_width(classes, multilabel))
    if options.solver == "bfgs" and count > MAX_BFGS_WEIGHTS:
        raise ValueError(
            f"solver='bfgs' would need {8e-9 * count**2:,.1f} GB for {count:,} weights, "
            f"and takes at most {MAX_BFGS_WEIGHTS:,}; use lbfgs"
        )
    if not options.shuffle and not isinstance(rows.shelf, InMemory):
        raise ValueError("shuffle=False needs the rows in one machine's memory; raise memory")


def continues(options: LearnerOptions) -> bool:
    """Whether a fit on more rows may start from a rough one, and mean the same as from zero."""
    if not isinstance(options, LinearOptions) or options.early_stopping or options.max_iter:
        return False
    return SOLVERS[options.solver].needs != "evaluate" and options.tol is None


class _Reweigh(NamedTuple):
    factors: Array

    def __call__(self, block: Block) -> Block:
        return block._replace(weights=block.weights * self.factors[block.labels])


def weigh_classes(
    options: LearnerOptions, rows: Rows, classes: list[Any], sizes: Array, partial: bool
) -> Rows:
    """Apply `class_weight`. Under `partial_fit` it may name classes that are yet to come."""
    if not isinstance(options, LinearOptions) or (given := options.class_weight) is None:
        return rows
    factors = np.ones(len(classes))
    if isinstance(given, Mapping):
        for label, place in zip(given, find_labels(given, classes), strict=True):
            if (
                not isinstance(given[label], int | float | np.number)
                or not 0 <= given[label] < 1e15
            ):
                raise ValueError(
                    f"class_weight must be 0 or more, not {given[label]!r} for {label!r}"
                )
            if place >= 0:
                factors[place] = given[label]
            elif not partial:
                raise ValueError(
                    f"class_weight names {label!r}, but the classes are {classes[:50]}"
                )
        if not (factors * sizes).any():
            raise ValueError("class_weight is zero for every class")
    else:
        np.divide(sizes.sum() / np.count_nonzero(sizes), sizes, out=factors, where=sizes > 0)
    return rows.mapped(_Reweigh(factors.astype(np.float32)), consume=True)


def learn(
    options: LearnerOptions,
    rows: Rows,
    weights: Weights,
    dev: Rows | None = None,
    *,
    rough: bool = False,
    partial: bool = False,
) -> None:
    """Go on from `weights`, with options that `resolve` gave."""
    if isinstance(options, NaiveBayesOptions):
        return bayes.naive_bayes(options, rows, weights)
    try:
        if isinstance(options, NBSVMOptions):
            return bayes.nbsvm(options, rows, weights, rough)
        if options.early_stopping and dev is None and rows.count > 1:
            dev, rows = rows.split(min(max(rows.count // 10, 1), 20_000))
        seen = weights.numbers.get("rows", 0) * partial + rows.count
        SOLVERS[options.solver].solve(Task(options, rows, weights, dev, rough, partial))
    except DivergenceError:
        rate = getattr(options, "learning_rate", "auto")
        cause = f"C={options.C!r}; bring C nearer to 1"
        if "learning_rate" in SOLVERS[getattr(options, "solver", "dual")].takes:
            cause = f"learning_rate={rate!r}; lower the learning rate"
        raise ValueError(f"training diverged with {cause}, or scale the values") from None
    weights.numbers["rows"] = seen
