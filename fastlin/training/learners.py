"""The learners of dense weights, and the protocol that every learner follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from fastlin.dataset.dataset import Dataset, count_labels
from fastlin.dataset.splitting import SKETCH_SIZE
from fastlin.features.features import Features
from fastlin.features.statistics import Statistics
from fastlin.kernels.learning.losses import ALL_LOSSES, LOSSES
from fastlin.model.calibration.calibration import Calibration
from fastlin.model.calibration.held_out import HeldOut
from fastlin.model.hashed.weights import DenseWeights, ModelWeights
from fastlin.model.layout import Layout
from fastlin.model.targets import Target
from fastlin.options import LinearOptions, NaiveBayesOptions, NBSVMOptions
from fastlin.solvers import bayes
from fastlin.solvers.choice import SOLVERS, solve
from fastlin.solvers.directions import MAX_BFGS_WEIGHTS
from fastlin.solvers.stopping import FinalRule, RoughRule, StoppingRule
from fastlin.solvers.task import Task
from fastlin.solvers.weights import History, SolverState, Weights
from fastlin.training import holdout
from fastlin.training.data import TrainingSet
from fastlin.training.holdout import Fold, Split
from fastlin.training.problem import Problem

_RARE_SHARE = 0.01  # One of two classes is rare if it has under this share of the rows,
_RARE_ROWS = 500  # and fewer than so many.
_DEV_SHARE = 0.1  # Of the rows, for early stopping,
_MOST_DEV_ROWS = 20_000  # up to this many.


class Solution(NamedTuple):
    weights: ModelWeights
    history: History
    # The next three are the problem's own, unless the learner met more features or more rows.
    features: Features
    statistics: Statistics | None
    rows: int
    solver_state: SolverState | None = None
    rows_seen: float = 0
    vector_strength: float = 0.0

    @classmethod
    def of(cls, problem: Problem, weights: ModelWeights, history: History) -> "Solution":
        rows = problem.data.dataset.count
        return cls(weights, history, problem.features, problem.statistics, rows)


class Draft(NamedTuple):
    """What a learner has after rough fits, each without a fold's held-out rows."""

    held_out: HeldOut | None  # The scores of those rows, if there were any.
    finish: Callable[[], Solution]  # It learns from all the rows.
    target: Target  # The problem's own, unless the learner met more rows.


@dataclass(frozen=True)
class Learner(ABC):
    options: Any
    uncalibrated: ClassVar[Calibration] = Calibration()  # For too few rows to hold any out.
    method: ClassVar[str] = "solved"  # As a summary names it.

    def weighting(self, data: TrainingSet) -> str:
        """What `weighting="auto"` means for this learner on these rows."""
        return data.features.recipe.weighting

    def check(self, features: int, layout: Layout) -> None:  # noqa: B027
        """Refuse what only the data shows to be wrong."""

    def splits(self, data: TrainingSet) -> list[Split]:
        return holdout.splits(data, holdout.rows_to_hold_out(data.target.layout))

    @abstractmethod
    def draft(self, problem: Problem, folds: list[Fold]) -> Draft: ...


class DenseLearner(Learner):
    """It can also go on from a table of weights, which lets a model learn a batch at a time."""

    one_vs_rest = True
    is_local = False  # Whether it changes only the weights of the features in its rows.
    warm_starts = False  # Whether it reaches the same optimum from a rough fit as from zeros.
    new_intercept = -1.0  # For a class that a later batch brings.

    @abstractmethod
    def learn(
        self, problem: Problem, rows: Dataset, weights: Weights, rule: StoppingRule | None = None
    ) -> None:
        """Go on from `weights`, in place, with all or some of the problem's rows."""

    def zeros(self, problem: Problem) -> Weights:
        return Weights.zeros(problem.features.vocabulary.size, problem.target.layout)

    def rules(self, problem: Problem, folds: list[Fold]) -> tuple[StoppingRule, StoppingRule]:
        """When a rough fit stops, and a final one that goes on from it."""
        return RoughRule(), FinalRule()

    def score(self, problem: Problem, fold: Fold, weights: Weights) -> HeldOut:
        return fold.rows.scored(DenseWeights(weights.layout, weights.table))

    def solution(self, problem: Problem, weights: Weights) -> Solution:
        found = Solution.of(problem, DenseWeights(weights.layout, weights.table), weights.history)
        return found._replace(solver_state=weights.state, rows_seen=weights.rows_seen)

    def draft(self, problem: Problem, folds: list[Fold]) -> Draft:
        rough_rule, final_rule = self.rules(problem, folds)
        rough: Weights | None = None
        scored = []
        for fold in folds:
            rough = self.zeros(problem)
            self.learn(problem, problem.rows.like(fold.split.rest), rough, rough_rule)
            scored.append(self.score(problem, fold, rough))
        start = rough if self.warm_starts else None

        def finish() -> Solution:
            weights = start or self.zeros(problem)
            self.learn(problem, problem.rows, weights, final_rule if start else None)
            return self.solution(problem, weights)

        return Draft(HeldOut.joined(scored) if scored else None, finish, problem.target)


@dataclass(frozen=True)
class Linear(DenseLearner):
    """A loss and a solver."""

    options: LinearOptions

    @property
    def one_vs_rest(self) -> bool:  # type: ignore[override]
        return bool(ALL_LOSSES[self.options.loss].one_vs_rest)

    @property
    def is_local(self) -> bool:  # type: ignore[override]
        return SOLVERS[self.options.solver].local

    @property
    def warm_starts(self) -> bool:  # type: ignore[override]
        options = self.options
        stops_by_itself = (
            not options.early_stopping and not options.max_iter and options.tol is None
        )
        return stops_by_itself and SOLVERS[options.solver].needs != "evaluate"

    @property
    def new_intercept(self) -> float:  # type: ignore[override]
        return -1.0 if self.one_vs_rest and self.options.fit_intercept else 0.0

    def weighting(self, data: TrainingSet) -> str:
        """The `class` weighting would overfit a very rare class, by its rows' rarest words."""
        sizes = data.target.sizes
        is_binary = len(sizes.by_class) == 2 and not data.target.multilabel
        if is_binary and 0 < sizes.by_class.min() < min(_RARE_ROWS, _RARE_SHARE * sizes.total):
            return "rare_class"
        return super().weighting(data)

    def rules(self, problem: Problem, folds: list[Fold]) -> tuple[StoppingRule, StoppingRule]:
        """Some scores settle late: those of the few rows among which a rare class's threshold lies,
        and those of a table's categories and numbers, whose weights every row pulls at.
        """
        features = problem.features
        has_cells = features.table is not None and not features.table.fields.are_texts
        if has_cells or features.recipe.weighting == "rare_class":
            return RoughRule(gap=0.1), FinalRule(gap=0.03)
        return super().rules(problem, folds)

    def check(self, features: int, layout: Layout) -> None:
        options = self.options
        if layout.multilabel and not self.one_vs_rest:
            able = " or ".join(name for name, loss in LOSSES.items() if loss.one_vs_rest)
            raise ValueError(
                f"loss={options.loss!r} picks one label for a row; for several use {able}"
            )
        count = features * layout.columns
        if options.solver == "bfgs" and count > MAX_BFGS_WEIGHTS:
            raise ValueError(
                f"solver='bfgs' would need {8e-9 * count**2:,.1f} GB for {count:,} weights, "
                f"and takes at most {MAX_BFGS_WEIGHTS:,}; use lbfgs"
            )

    def learn(
        self, problem: Problem, rows: Dataset, weights: Weights, rule: StoppingRule | None = None
    ) -> None:
        options = replace(self.options, C=self.options.C * problem.cost_factor)
        dev = problem.dev
        if problem.fixes_intercept and options.fit_intercept:
            intercept = problem.target.intercept(ALL_LOSSES[options.loss], problem.loss_factors)
            if intercept is not None:
                weights.table[0, : len(intercept)] = intercept
                options = replace(options, fit_intercept=False)  # The solver then leaves it alone.
        if dev is None and options.early_stopping:
            dev, rows = _development_split(rows, weights.layout.classes)
        partial = problem.plan.job.batches
        solve(Task(options, rows, weights, rule or StoppingRule(warns=not partial), dev, partial))


@dataclass(frozen=True)
class NaiveBayes(DenseLearner):
    options: NaiveBayesOptions

    def learn(
        self, problem: Problem, rows: Dataset, weights: Weights, rule: StoppingRule | None = None
    ) -> None:
        bayes.naive_bayes(self.options, rows, weights)


@dataclass(frozen=True)
class NBSVM(DenseLearner):
    options: NBSVMOptions

    def learn(
        self, problem: Problem, rows: Dataset, weights: Weights, rule: StoppingRule | None = None
    ) -> None:
        bayes.nbsvm(self.options, rows, weights, rule)


DENSE_LEARNERS: dict[str, type[DenseLearner]] = {
    "linear": Linear,
    "ridge": Linear,
    "naive-bayes": NaiveBayes,
    "nbsvm": NBSVM,
}


def _development_split(dataset: Dataset, classes: int) -> tuple[Dataset, Dataset]:
    """Rows for early stopping to watch, and rows to learn from.

    If the first would take much of the data or all of a class, as copies of a row can make it,
    all the rows serve as both.
    """
    share = min(_DEV_SHARE, _MOST_DEV_ROWS / max(dataset.distinct, 1))
    dev, rest = dataset.split(share)
    while not dev.count:
        share *= 1.2
        dev, rest = dataset.split(share)
    takes_much = dev.count > max(3 * _DEV_SHARE * dataset.count, 1)
    if takes_much or not rest.count:
        return dataset, dataset
    if dataset.distinct < SKETCH_SIZE:
        takes_a_class = (count_labels(dev, classes) > 1) & (count_labels(rest, classes) == 0)
        if takes_a_class.any():
            return dataset, dataset
    return dev, rest
