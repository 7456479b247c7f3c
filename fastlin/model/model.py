"""The trained model."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlin.atomic import replacing
from fastlin.dataset.labels import label_array
from fastlin.kernels.numbers import Array
from fastlin.model import file
from fastlin.model.contents import Contents
from fastlin.model.ranking import Ranked, answer
from fastlin.model.scorer import Scorer
from fastlin.options import HashOptions, checked, parse_size

if TYPE_CHECKING:
    from fastlin.model.explain import Explanation, Feature


class Model:
    """A trained classifier, from `fastlin.load` or `TextClassifier.model_`.

    It never changes, so threads may share it. `texts` is a list or any iterable of strings, or a
    NumPy, pandas, Polars or Arrow column.

    >>> import fastlin
    >>> texts, labels = ["great film", "dull film", "great cast"], ["good", "bad", "good"]
    >>> model = fastlin.TextClassifier().fit(texts, labels).model_
    >>> model.predict(["so dull", "just great"]).tolist()
    ['bad', 'good']
    """

    def __init__(self, _contents: Contents, _n_jobs: int | None = None, /) -> None:
        if not isinstance(_contents, Contents):
            raise TypeError("a Model comes from fastlin.load(path) or TextClassifier.model_")
        self._contents, self._scorer = _contents, Scorer(_contents, _n_jobs)
        self._classes = label_array(_contents.classes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (*file.pack(self._contents), self._scorer.n_jobs)

    def __repr__(self) -> str:
        contents = self._contents
        return f"<Model of {len(contents.classes):,} classes, {len(contents.table) - 1:,} features>"

    @property
    def classes_(self) -> Array:
        """The labels in sorted order, which is that of the columns of scores."""
        return self._classes.copy()

    def predict(self, texts: Any, *, threshold: float | None = None) -> Any:
        """An array with the best label of each text; from a multi-label model, a list of lists.

        A `threshold` replaces a multi-label model's own. From a single-label model, it gives None
        in place of each label that is less probable.
        """
        contents = self._contents
        if threshold is None and not contents.multilabel:
            single = type(texts) is list and len(texts) == 1
            if single and (best := self._scorer.best_of_one(texts[0])) is not None:
                return self._classes[best : best + 1].copy()
            return self._classes.take(self._scorer.best(texts))
        check_threshold(threshold or 0)
        ranked = self._ranked(texts, None, threshold)
        if contents.multilabel:
            return ranked.by_row(ranked.names(contents.classes))
        labels = np.full(len(ranked.counts), None)
        labels[ranked.counts > 0] = self._classes.astype(object)[ranked.classes]
        return labels

    def decision_function(self, texts: Any) -> Array:
        """A score for each text and class; for two classes, only that of the second."""
        return self._scorer.scores(texts)

    def predict_proba(self, texts: Any) -> Array:
        """A calibrated probability for each text and class."""
        return np.concatenate(self._scorer.map(self._contents.probabilities, texts))

    def top_k(
        self, texts: Any, k: int = 1, *, threshold: float = 0.0
    ) -> list[list[tuple[Any, float]]]:
        """For each text, its `k` best (label, probability) pairs that reach the threshold."""
        _check_count(k)
        check_threshold(threshold)
        return self._ranked(texts, k, threshold).pairs(self._contents.classes)

    def _ranked(self, texts: Any, k: int | None, threshold: float | None) -> Ranked:
        def choose(scores: Array) -> Ranked:
            return answer(self._contents, self._contents.probabilities(scores), k, threshold)

        return Ranked.joined(self._scorer.map(choose, texts))

    def explain(self, text: str, label: Any = None) -> "Explanation":
        """Each n-gram's share of one text's score for a label; by default, the best label."""
        from fastlin.model.explain import explain

        return explain(self._contents, self._scorer, text, label)

    def top_features(self, texts: Iterable[str], k: int = 10) -> "dict[Any, list[Feature]]":
        """Each class's `k` strongest n-grams, of those in `texts`: a model holds only hashes."""
        from fastlin.model.explain import top_features

        _check_count(k)
        return top_features(self._contents, self._scorer, texts, k)

    def compress(self, max_bytes: int | str = 2_000_000) -> "Model":
        """A pruned and rounded copy, whose file takes at most `max_bytes`. It can't learn on."""
        from fastlin.model.compress import compress

        return Model(compress(self._contents, parse_size(max_bytes)), self._scorer.n_jobs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. If that fails, any earlier file stays as it was."""
        content = file.to_bytes(*file.pack(self._contents))
        with replacing(path) as target:
            target.write(content)


def check_threshold(threshold: Any) -> None:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}")


def _check_count(k: Any) -> None:
    if not isinstance(k, Integral) or int(k) < 1:
        raise ValueError(f"k must be a whole number from 1 up, not {k!r}")


def _unpickle(header: dict[str, Any], tensors: file.Tensors, n_jobs: int | None) -> Model:
    return Model(file.unpack(header, tensors), n_jobs)


def load(path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Model:
    """Open a saved model, to score on `n_jobs` threads. Loading runs no code from the file."""
    checked(HashOptions(n_jobs=n_jobs), HashOptions)
    return Model(file.read_model(path), n_jobs)
