"""A dense model whose one column of scores stands for a numeric target."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from fastlin.kernels.numbers import Array
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.dense.state import ModelState
from fastlin.model.predictor import Scores

if TYPE_CHECKING:
    from fastlin.model.explain import Explanation, Feature

R = TypeVar("R")


class RegressionPredictor(DensePredictor):
    """It has no classes, and its scores are in the target's own units."""

    def __init__(self, state: ModelState, n_jobs: int | None) -> None:
        super().__init__(state, n_jobs)
        if state.target is None:
            raise ValueError("a regressor needs the scale of its target")
        self._target = state.target
        self.classes = []

    def map(self, function: Callable[[Scores], R], data: Any) -> list[R]:
        def in_units(scores: Scores) -> R:
            return function(Scores(self._target.to_targets(scores.values), scores.best))

        return super().map(in_units, data)

    def probabilities(self, values: Array) -> NoReturn:
        raise ValueError("a regressor gives numbers, not probabilities of labels; use predict")

    def top_of_one(self, text: Any, k: int, threshold: float) -> None:
        return None

    def explain(self, text: str, k: int) -> "Explanation":
        from fastlin.model.dense.explain import score_shares

        found = score_shares(self, text, 1)
        origin, unit, _ = self._target
        return replace(
            found,
            intercept=origin + unit * found.intercept,
            shares={ngram: unit * share for ngram, share in found.shares.items()},
        )

    def top_features(self, texts: Iterable[str], count: int) -> "dict[Any, list[Feature]]":
        """The n-grams that lower the prediction most, and those that raise it most."""
        lower, higher = (
            [it._replace(weight=it.weight * self._target.unit) for it in features]
            for features in super().top_features(texts, count).values()
        )
        return {"lower": lower, "higher": higher}


def dense_predictor(state: ModelState, n_jobs: int | None) -> DensePredictor:
    return (DensePredictor if state.target is None else RegressionPredictor)(state, n_jobs)
