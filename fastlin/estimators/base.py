"""What every classifier shares: its trainer, the model that it has made, and scoring."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fastlin.evaluation.metrics import evaluate
from fastlin.io.corpus import Corpus
from fastlin.kernels.numbers import Array
from fastlin.model.model import Model
from fastlin.options import HashOptions, LearnerOptions, TextOptions, checked
from fastlin.training.intake import Examples
from fastlin.training.reading import Reader, read_here
from fastlin.training.resume import change_options, recovered, resume
from fastlin.training.trainer import Trainer


def development_pair(dev: Any) -> tuple[Any, Any]:
    if isinstance(dev, Corpus):
        return dev, None
    if not (isinstance(dev, tuple | list) and len(dev) == 2):
        kind = type(dev).__name__
        raise TypeError(f"dev must be a pair of rows and labels, or from fastlin.read, not {kind}")
    return dev[0], dev[1]


class Classifier(ClassifierMixin, BaseEstimator):
    """`_model` shares its arrays with `_trainer`, which exists only while batches keep coming."""

    _calibrated: bool
    _model: Model
    _trainer: Trainer | None
    _history: list[dict[str, Any]]

    def _options(self) -> tuple[TextOptions, LearnerOptions]:
        raise NotImplementedError

    def _n_jobs(self) -> int | None:
        return getattr(self, "n_jobs", None)

    def _input(self, X: Any) -> Any:
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        if "_trainer" in vars(self):
            self._trainer = None  # A shallow copy shares the model, which must now stay as it is.
        return dict(super().__getstate__())

    def _fitted(self) -> Model:
        if "_model" not in vars(self):
            check_is_fitted(self)
        if (n_jobs := self._n_jobs()) != self._model._scorer.n_jobs:  # It was set since.
            checked(HashOptions(n_jobs=n_jobs), HashOptions)
            self._model = Model(self._model._contents, n_jobs)
        return self._model

    def _fit(self, examples: Examples, dev: Examples | None, read: Reader = read_here) -> Self:
        trainer = Trainer(*self._options(), self._calibrated)
        trainer.fit(examples, dev, read)
        self._keep(trainer)
        self._trainer = None
        return self

    def _partial_fit(self, examples: Examples, classes: Any) -> Self:
        text, learner = self._options()
        if self.__sklearn_is_fitted__():
            trainer = self._trainer or resume(self._model._contents, self._calibrated)
            change_options(trainer, text, learner)
            trainer.weights.history = list(self._history)
        else:
            trainer = Trainer(text, learner, self._calibrated)
        try:
            trainer.partial_fit(examples, classes)
            self._keep(trainer)
        except BaseException:
            if getattr(self, "_trainer", None):
                self._trainer = None
                self._model = Model(recovered(self._model._contents), text.n_jobs)
            raise
        return self

    def _keep(self, trainer: Trainer) -> None:
        self._model = Model(trainer.contents(), trainer.text.n_jobs)
        self._trainer, self._history = trainer, trainer.weights.history

    @property
    def classes_(self) -> Array:
        """The labels in sorted order, which is that of the columns of scores."""
        return self._fitted().classes_

    @property
    def history_(self) -> list[dict[str, Any]]:
        """For each pass: `pass`, `objective`, `zero_one_loss`, any `dev_score`, and `seconds`."""
        self._fitted()
        return list(self._history)

    def decision_function(self, X: Any) -> Array:
        """A score for each row and class; for two classes, only that of the second."""
        return self._fitted().decision_function(self._input(X))

    def predict_proba(self, X: Any) -> Array:
        """A probability for each row and class."""
        return self._fitted().predict_proba(self._input(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows, or of a corpus, whose predicted labels are exactly right."""
        model = self._fitted()
        data = X if isinstance(X, Corpus) else self._input(X)
        return evaluate(model, data, y, sample_weight).accuracy
