"""The module that fastText keeps its model's class in, under the name that programs import."""

import operator
import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fastlin.compat.fasttext.reporting import Reporter
from fastlin.io.files import Location
from fastlin.kernels.numbers import Array
from fastlin.model.model import Model, load
from fastlin.model.short import FEW


class _NotOfferedError(NotImplementedError, AttributeError):
    """As an AttributeError, it makes `hasattr` say no."""


class _MissingModelError(FileNotFoundError, ValueError):
    """fastText raises ValueError, which programs catch in order to download the model."""


def _load(path: Location, n_jobs: int | None) -> Model:
    try:
        return load(path, n_jobs=n_jobs)
    except FileNotFoundError as error:
        raise _MissingModelError(str(error)) from None


def _not_offered(name: str, advice: str = "it only classifies") -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise _NotOfferedError(f"fastlin.compat.fasttext doesn't offer {name}: {advice}")

    return refuse


class _FastText:
    """A model from one of fastText's files or of fastlin's, with fastText's methods.

    A list of texts is scored on `n_jobs` threads.
    """

    def __init__(self, model_path: Location | Model, *, n_jobs: int | None = None) -> None:
        self._model = model_path if isinstance(model_path, Model) else _load(model_path, n_jobs)
        self._reporter = Reporter(self._model)
        self._n_labels = len(self._reporter.labels)
        self._top_of_one = self._reporter.top_of_one
        self._label_of = self._reporter.class_labels.__getitem__

    def __reduce__(self) -> tuple[Any, ...]:
        return _FastText, (self._model,)

    @property
    def labels(self) -> list[str]:
        return list(self._reporter.labels)

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """The labels, with their prefix, the commonest first; and how often training saw each."""
        return (self.labels, np.array(self._reporter.counts)) if include_freq else self.labels

    def predict(
        self, text: Any, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[Any, Any]:
        """The best `k` labels that reach the threshold, or all if `k` is -1, and probabilities.

        One text gives a tuple and an array. A list gives a list of lists and a list of arrays.
        """
        if type(k) is not int or not 0 < k <= self._n_labels:
            k = self._count(k)
        if isinstance(text, str):
            top = self._top_of_one(text, k, threshold) or self._top(text, k, threshold)
            return tuple(map(self._label_of, top[0])), top[1]
        if type(text) is list and len(text) <= FEW and (found := self._few(text, k, threshold)):
            return found
        return self._reporter.lists(text, k, threshold)

    def test(self, path: Location, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of lines with a label that the model knows, and the precision and recall."""
        from fastlin.compat.fasttext.testing import tally

        return tally(self._reporter, path, self._count(k), float(threshold)).overall()

    def test_label(
        self, path: Location, k: int = 1, threshold: float = 0.0
    ) -> dict[str, dict[str, float]]:
        """Each label's `precision`, `recall` and `f1score`."""
        from fastlin.compat.fasttext.testing import tally

        scores = tally(self._reporter, path, self._count(k), float(threshold)).by_class()
        return dict(zip(self._reporter.class_labels, scores, strict=True))

    def save_model(self, path: Location) -> None:
        """Write fastlin's format, which `load_model` opens and fastText itself doesn't."""
        self._model.save(path)

    def _count(self, k: Any) -> int:
        if operator.index(k) < 1 and k != -1:
            raise ValueError(f"k needs to be 1 or higher, or -1 for every label, not {k}")
        return self._n_labels if k == -1 else min(int(k), self._n_labels)

    def _top(self, text: str, k: int, threshold: float) -> tuple[list[int], Array]:
        ranked = self._reporter.ranked([text], k, threshold)
        return ranked.classes.tolist(), ranked.probabilities

    def _few(self, texts: list[Any], k: int, threshold: float) -> tuple[Any, Any] | None:
        labels, probabilities = [], []
        for text in texts:
            if (top := self._top_of_one(text, k, threshold)) is None:
                return None
            labels.append(list(map(self._label_of, top[0])))
            probabilities.append(top[1].astype(np.float32))
        return labels, probabilities

    quantize = _not_offered(
        "quantize", "fastlin.load(path).compress() shrinks fastlin's own models"
    )
    f = property(_not_offered("f", "call the model's own methods"))
    words = property(_not_offered("words"))


for _name in (
    *("get_analogies", "get_dimension", "get_input_matrix", "get_input_vector", "get_label_id"),
    *("get_line", "get_meter", "get_nearest_neighbors", "get_output_matrix", "get_sentence_vector"),
    *("get_subword_id", "get_subwords", "get_word_id", "get_word_vector", "get_words"),
    *("is_quantized", "set_args", "set_matrices", "__contains__", "__getitem__"),
):
    setattr(_FastText, _name, _not_offered(_name))

tokenize = _not_offered("tokenize")
train_unsupervised = _not_offered("train_unsupervised")


def load_model(path: Location, *, n_jobs: int | None = None) -> _FastText:
    """Open a supervised `.bin` or `.ftz` file, or one of fastlin's."""
    return _FastText(path, n_jobs=n_jobs)


def train_supervised(input: str | os.PathLike[str], *arguments: Any, **options: Any) -> _FastText:
    """Train fastlin's default model on a file of `__label__` lines.

    It takes fastText's options, uses those that have a meaning here, and warns of the others.
    """
    from fastlin.compat.fasttext.training import train

    return _FastText(train(input, arguments, options))
