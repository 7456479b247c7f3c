"""Which solver a learner's options call for, and whether they go together."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import NamedTuple

from fastlin.dataset.dataset import Dataset
from fastlin.kernels.learning.losses import ALL_LOSSES, LOSSES
from fastlin.model.layout import Layout
from fastlin.options import (
    LearnerOptions,
    LinearOptions,
    NaiveBayesOptions,
    NBSVMOptions,
    RidgeOptions,
)
from fastlin.solvers import batch, bayes, dual, online
from fastlin.solvers.directions import MAX_BFGS_WEIGHTS
from fastlin.solvers.stopping import StoppingRule
from fastlin.solvers.task import DivergenceError, Task
from fastlin.solvers.weights import Weights


class Solver(NamedTuple):
    solve: Callable[[Task], None]
    needs: str  # The method that it needs of a loss.
    takes: set[str]  # The options that it heeds, of those that some solver doesn't.
    partial: bool = False  # It can learn a batch at a time.
    local: bool = False  # It changes only the weights of the features in its rows.


_STEPS = {"learning_rate", "schedule"}
_ONLINE = _STEPS | {"batch_size", "average", "l1_ratio", "shuffle"}
SOLVERS = {  # In the order that `auto` prefers them.
    "dual": Solver(dual.solve, "dual_step", {"shuffle"}, partial=True, local=True),
    "newton": Solver(batch.solve, "hessian_vector", set()),
    "sgd": Solver(online.solve, "evaluate", _ONLINE | {"momentum"}, partial=True),
    "adagrad": Solver(online.solve, "evaluate", _ONLINE, partial=True),
    "lbfgs": Solver(batch.solve, "hessian_vector", set()),
    "bfgs": Solver(batch.solve, "hessian_vector", set()),
    "gd": Solver(batch.solve, "evaluate", _STEPS | {"momentum"}),
}
_NBSVM_GAP = 0.005  # It has no `tol`, so its SVM stops later than others.


def _objection(name: str, options: LinearOptions, partial: bool) -> str | None:
    solver = SOLVERS[name]
    if not hasattr(ALL_LOSSES[options.loss], solver.needs):
        return f"can't minimise loss={options.loss!r}"
    if partial and not solver.partial:
        return "needs all the rows at once, so it has no partial_fit"
    if name == "dual" and math.isinf(options.C):
        return "needs a finite C"
    for each in fields(LinearOptions):
        value = getattr(options, each.name)
        if each.name in SOLVERS["sgd"].takes - solver.takes and value != each.default:
            return f"would ignore {each.name}={value!r}"
    return None


def resolve(options: LearnerOptions, partial: bool, prefer_sgd: bool) -> LearnerOptions:
    """Settle `solver="auto"`, and refuse options that don't go together."""
    if partial and isinstance(options, NBSVMOptions):
        raise ValueError("NBSVM needs all the rows at once; to learn on, use the linear learner")
    if isinstance(options, NBSVMOptions) and math.isinf(options.C):
        raise ValueError("NBSVM needs a finite C")
    if not isinstance(options, LinearOptions):
        return options
    if options.loss not in LOSSES and not isinstance(options, RidgeOptions):
        raise ValueError(f"loss must be {', '.join(map(repr, LOSSES))}, not {options.loss!r}")
    if partial and options.schedule == "linear":
        raise ValueError("schedule='linear' needs a last step; use 'inverse' or 'constant'")
    if partial and options.early_stopping:
        raise ValueError("early_stopping needs whole passes; use fit, or turn it off")
    if options.l1_ratio and math.isinf(options.C):
        raise ValueError("C=inf turns the penalty off, so l1_ratio would be ignored; lower C")
    able = [name for name in SOLVERS if not _objection(name, options, partial)]
    if options.solver == "auto":
        return replace(options, solver="sgd" if prefer_sgd or options.early_stopping else able[0])
    if objection := _objection(options.solver, options, partial):
        raise ValueError(f"solver={options.solver!r} {objection}; use {' or '.join(able)}")
    return options


def one_vs_rest(options: LearnerOptions) -> bool:
    return not isinstance(options, LinearOptions) or ALL_LOSSES[options.loss].one_vs_rest


def is_local(options: LearnerOptions) -> bool:
    return isinstance(options, LinearOptions) and SOLVERS[options.solver].local


def check_problem(options: LearnerOptions, features: int, layout: Layout) -> None:
    """Refuse what only the data shows to be wrong."""
    if not isinstance(options, LinearOptions):
        return
    if layout.multilabel and not one_vs_rest(options):
        able = " or ".join(name for name, loss in LOSSES.items() if loss.one_vs_rest)
        raise ValueError(f"loss={options.loss!r} picks one label for a row; for several use {able}")
    if layout.multilabel and options.class_weight is not None:
        raise ValueError("class_weight needs one label for each row; use sample_weight")
    count = features * layout.columns
    if options.solver == "bfgs" and count > MAX_BFGS_WEIGHTS:
        raise ValueError(
            f"solver='bfgs' would need {8e-9 * count**2:,.1f} GB for {count:,} weights, "
            f"and takes at most {MAX_BFGS_WEIGHTS:,}; use lbfgs"
        )


def warm_starts(options: LearnerOptions) -> bool:
    """Whether a fit may start from one on fewer rows, and mean the same as from zero."""
    if not isinstance(options, LinearOptions) or options.early_stopping or options.max_iter:
        return False
    return SOLVERS[options.solver].needs != "evaluate" and options.tol is None


def usual_rule(options: LearnerOptions) -> StoppingRule:
    return StoppingRule(gap=_NBSVM_GAP) if isinstance(options, NBSVMOptions) else StoppingRule()


def learn(
    options: LearnerOptions,
    dataset: Dataset,
    weights: Weights,
    rule: StoppingRule,
    *,
    dev: Dataset | None = None,
    partial: bool = False,
) -> None:
    """Go on from `weights`, which are changed in place, with options that `resolve` gave."""
    if isinstance(options, NaiveBayesOptions):
        return bayes.naive_bayes(options, dataset, weights)
    try:
        if isinstance(options, NBSVMOptions):
            return bayes.nbsvm(options, dataset, weights, rule)
        SOLVERS[options.solver].solve(Task(options, dataset, weights, rule, dev, partial))
    except DivergenceError:
        raise ValueError(
            f"training diverged with {_cause_of_divergence(options)}, or scale the values"
        ) from None
    weights.rows_seen = weights.rows_seen + dataset.count if partial else dataset.count


def _cause_of_divergence(options: LinearOptions | NBSVMOptions) -> str:
    if isinstance(options, LinearOptions) and "learning_rate" in SOLVERS[options.solver].takes:
        return f"learning_rate={options.learning_rate!r}; lower the learning rate"
    return f"C={options.C!r}; bring C nearer to 1"
