"""What each kind of model offers. `Model`, evaluation, commands and clusters know only this."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from fastlin.kernels.numbers import Array
from fastlin.model.ranking import Decision
from fastlin.model.tensors import Header, Tensors

if TYPE_CHECKING:
    from fastlin.model.explain import Explanation, Feature

R = TypeVar("R")
Top = tuple[list[int], Array]  # Classes, the best first, and their probabilities.


class Scores(NamedTuple):
    """A chunk of rows, scored."""

    values: Array  # What `decision_function` gives.
    best: Array  # The number of each row's best class. A tie goes to the lowest.


class Predictor(Protocol):
    """It never changes its answers, so threads may share it. `data` is texts, or a matrix."""

    classes: list[Any]  # In sorted order.
    class_sizes: Array  # The summed weight of each one's rows in training.
    multilabel: bool
    takes_matrix: bool
    decision: Decision
    n_features: int  # Those that have weights.
    n_jobs: int | None

    def with_threads(self, n_jobs: int | None) -> "Predictor": ...

    def map(self, function: Callable[[Scores], R], data: Any) -> list[R]:
        """`function` of each chunk's scores, called on the thread that made them.

        Empty data gives one empty chunk.
        """

    def best(self, data: Any) -> Array:
        """The number of each row's best class."""

    def best_of_one(self, text: Any) -> int | None:
        """A short text's best class, by the shortest way. Anything else gives None."""

    def top_of_one(self, text: Any, k: int, threshold: float) -> Top | None:
        """The same for what `rank` would give. `k` is from 1 to the number of classes."""

    def probabilities(self, values: Array) -> Array:
        """Rows by classes, from `Scores.values`."""

    def explain(self, text: str, k: int) -> "Explanation":
        """The shares of a text's score for class `k`."""

    def top_features(self, texts: Iterable[str], count: int) -> "dict[Any, list[Feature]]": ...

    def compressed(self, max_bytes: int) -> "Predictor": ...

    def describe(self) -> Header:
        """The facts that `fastlin info` prints."""

    def pack(self) -> tuple[Header, Tensors]:
        """What a file or a pickle holds. The header names any `kind` but the dense one."""
