"""From examples to a model: the one path for texts and matrices, fits and batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock
from typing import Any

from fastlin import progress
from fastlin.features.weighting import Recipe
from fastlin.model.dense.regression import dense_predictor
from fastlin.model.model import Model, predictor_of
from fastlin.model.sparse.predictor import SparsePredictor
from fastlin.model.stored_options import stored_options
from fastlin.options import LinearOptions
from fastlin.solvers import learners
from fastlin.solvers.weights import History
from fastlin.training import checkpoint, fitting, incremental
from fastlin.training.builder import DatasetBuilder, Examples
from fastlin.training.problem import weighs_nothing
from fastlin.training.reading import Reader, read_development, read_examples
from fastlin.training.sparse import fitting as sparse_fitting
from fastlin.training.sparse.choice import LEARNING_ON
from fastlin.training.state import Settings, TrainingSet, TrainingState

_HASHING = "n_features", "ngram_range", "char_ngram_range", "tokenizer", "lowercase", "binary"


def resolved(settings: Settings, partial: bool = False, prefer_sgd: bool = False) -> Settings:
    """Settle the solver, and refuse options that don't go together."""
    learner = learners.resolve(settings.learner, partial, prefer_sgd)
    if settings.text.weighting == "delta_idf" and not isinstance(learner, LinearOptions):
        raise ValueError("delta_idf makes negative values, which naive Bayes can't count")
    if settings.text.vectors is not None:
        _check_vectors(settings, partial)
    return settings._replace(learner=learner)


def _check_vectors(settings: Settings, partial: bool) -> None:
    text, learner = settings
    if partial:
        raise ValueError("`vectors` need all the rows at once; fit on them all, or drop `vectors`")
    if not isinstance(learner, LinearOptions):
        raise ValueError(
            "naive Bayes counts words, and can't use `vectors`; use the linear learner"
        )
    if text.ngram_range is None or text.ngram_range[0] > 1:
        raise ValueError("`vectors` give weights to single words; pass `ngram_range=(1, 2)`")
    if text.weighting == "delta_idf":
        raise ValueError(
            "delta_idf gives new words no value, so `vectors` need another `weighting`"
        )


@contextmanager
def showing_progress(settings: Settings) -> Iterator[None]:
    with progress.shown(settings.text.verbose or getattr(settings.learner, "verbose", False)):
        yield


def require_variety(data: TrainingSet) -> None:
    if data.target and not data.target_varies:
        raise ValueError(
            f"the target is constant: {data.target.mean:g} in every row. Add rows with other "
            "targets, or check that the right column was read"
        )
    if len(data.classes) < 2 and not data.multilabel:
        raise ValueError(f"every row is of one class, {data.classes}; a fit needs two")


def fit(
    settings: Settings,
    examples: Examples,
    *,
    dev: Examples | None = None,
    read: Reader = DatasetBuilder.build,
    calibrated: bool = True,
) -> tuple[Model, History]:
    in_force = resolved(settings)
    with showing_progress(settings):
        obstacle = None if calibrated else "this estimator"
        obstacle = "a development set" if dev else obstacle
        data = read_examples(*in_force, examples, read=read, obstacle=obstacle)
        require_variety(data)
        if data.sparse:
            sparse, history = sparse_fitting.fit_counts(data, in_force)
            sparse = replace(sparse, learner=settings.learner)
            return Model(SparsePredictor(sparse, settings.text.n_jobs)), history
        if calibrated or getattr(in_force.learner, "early_stopping", False):
            data = replace(data, dataset=data.dataset.stratified())
        dev_counts = None if dev is None else read_development(*in_force, dev, data)
        state = fitting.fit_counts(data, in_force, calibrated=calibrated, dev=dev_counts)
    return to_model(state, settings)


def to_model(state: TrainingState, settings: Settings) -> tuple[Model, History]:
    model = Model(dense_predictor(checkpoint.to_model(state, settings), settings.text.n_jobs))
    return model, state.weights.history


class OnlineTrainer:
    """Learns a batch at a time. It alone writes to its state, so its models are copies."""

    def __init__(self, settings: Settings, calibrated: bool = True) -> None:
        self.settings = settings
        self._calibrated = calibrated
        self._state: TrainingState | None = None
        self._committing = Lock()
        self._models: dict[tuple[bool, int | None], Model] = {}

    @classmethod
    def resuming(
        cls, model: Model, history: History, memory: int | str | None, calibrated: bool = True
    ) -> "OnlineTrainer":
        model_state = checkpoint.dense_state(predictor_of(model), memory)
        trainer = cls(Settings(model_state.text, model_state.learner), calibrated)
        trainer._state = checkpoint.from_model(model_state, history)
        return trainer

    @property
    def state(self) -> TrainingState:
        assert self._state is not None, "no batch has been learned"
        return self._state

    def partial_fit(self, settings: Settings, examples: Examples, classes: Any = None) -> None:
        """Learn the batch whole, with these settings; or raise, and change nothing."""
        earlier = self._state
        if earlier:
            self._check_change(settings, earlier.recipe)
        # The estimators of matrices, which aren't calibrated, take steps as scikit-learn's do.
        in_force = resolved(settings, partial=True, prefer_sgd=not self._calibrated)
        if earlier:  # `weights` was for the fit that made the model.
            in_force = in_force._replace(text=replace(in_force.text, weights="auto"))
        with showing_progress(settings):
            data = read_examples(
                *in_force,
                examples,
                earlier=earlier,
                coming_classes=classes,
                obstacle=LEARNING_ON.obstacle,
            )
            if earlier is None:
                first = incremental.learn_first_batch(data, in_force, self._calibrated)
                self._commit(lambda: first, settings)
            elif not weighs_nothing(in_force.learner, data):
                commit = incremental.learn_batch(earlier, data, in_force, self._calibrated)
                self._commit(commit, settings)

    def _commit(self, commit: incremental.Commit, settings: Settings) -> None:
        def run() -> None:
            self._models = {}
            self._state = commit()
            self.settings = settings

        with self._committing:
            try:
                run()
            except BaseException:  # Ctrl-C must not leave half a batch.
                run()
                raise

    def _check_change(self, settings: Settings, recipe: Recipe) -> None:
        """Refuse options that would change what the weights mean."""
        before, now = stored_options(self.settings.text), stored_options(settings.text)
        changed = [name for name in _HASHING if before[name] != now[name]]
        for name, in_force in recipe._asdict().items():
            if now[name] not in ("auto", before[name], in_force):
                changed.append(name)
        if type(settings.learner) is not type(self.settings.learner):
            changed.append("the learner")
        if changed:
            raise ValueError(
                f"{changed[0]} can't change while a model learns on; train a new model"
            )

    def finish(self) -> tuple[Model, History]:
        """The model, with no copy. The trainer forgets what it has learned."""
        state = self.state
        self._state = None
        return to_model(state, self.settings)

    def model(self, n_jobs: int | None, resumable: bool = True) -> Model:
        """The model as it stands. One that needn't learn on takes half the copying."""
        with self._committing:
            if (resumable, n_jobs) not in self._models:
                copy = checkpoint.copy_to_model(self.state, self.settings, resumable)
                self._models[resumable, n_jobs] = Model(dense_predictor(copy, n_jobs))
            return self._models[resumable, n_jobs]
