"""Between a training state and a model, whose checkpoint holds what only learning on needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlin.dataset.masked import Masked, unmasked
from fastlin.dataset.splitting import FINGERPRINTS, Sketch
from fastlin.features.statistics import Statistics
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.predictor import Predictor
from fastlin.model.sparse.predictor import SparsePredictor
from fastlin.model.sparse.state import SparseState
from fastlin.solvers.bayes import BayesState, count_columns
from fastlin.solvers.online import OnlineState
from fastlin.solvers.weights import History, SolverState, Weights, copy_table
from fastlin.training.calibration import STREAM_SHARE, HeldOut
from fastlin.training.sparse.densify import densified
from fastlin.training.state import Settings, TrainingState

_KEPT_SCORES = 200_000  # Held-out scores that a model keeps, so that calibration can go on.
_ONLINE_ARRAYS = {
    "iterate": np.float32,
    "squares": np.float32,
    "sums": np.float64,
    "paid": np.float64,
    "velocity": np.float64,
}
_ONLINE_NUMBERS = "steps", "summed", "owed", "rate"


def to_model(state: TrainingState, settings: Settings, resumable: bool = True) -> ModelState:
    """It shares the state's arrays, so nothing may learn on from that state afterwards."""
    return ModelState(
        text=replace(settings.text, vectors=None),
        learner=settings.learner,
        recipe=state.recipe,
        takes_matrix=state.takes_matrix,
        classes=state.classes,
        multilabel=state.layout.multilabel,
        rows=state.rows,
        sizes=state.sizes,
        calibration=state.calibration,
        vocabulary=state.vocabulary,
        scale=state.scale,
        table=state.weights.table,
        target=state.target,
        text_columns=state.text_columns,
        checkpoint=Checkpoint(_arrays(state), _numbers(state)) if resumable else Checkpoint({}, {}),
    )


def copy_to_model(state: TrainingState, settings: Settings, resumable: bool) -> ModelState:
    shared = to_model(state, settings, resumable)
    arrays, numbers = shared.checkpoint
    return replace(
        shared,
        vocabulary=Vocabulary(state.vocabulary.n_buckets, state.vocabulary.buckets),
        scale=shared.scale.copy(),
        table=copy_table(shared.table),
        checkpoint=Checkpoint({name: np.array(it) for name, it in arrays.items()}, numbers),
    )


def _arrays(state: TrainingState) -> dict[str, Array | Masked]:
    if state.vector_strength and state.statistics:  # It can't learn on, but can be compressed.
        return {"frequency": state.statistics.frequency}
    arrays: dict[str, Array | Masked] = {}
    solver = state.weights.state
    if isinstance(solver, OnlineState):
        arrays |= solver.arrays
    elif isinstance(solver, BayesState):
        arrays["counts"] = solver.counts
    if state.statistics:
        arrays |= vars(state.statistics)
        arrays["rows"] = np.array([state.statistics.rows], float)
    if state.held_out:
        held = state.held_out.latest(max(200, _KEPT_SCORES // len(state.classes)))
        arrays["held_scores"] = held.scores
        arrays["held_truth"] = held.truth.view(np.uint8)
        arrays["held_weights"] = held.weights
        arrays["held_familiarity"] = held.familiarity
    if len(seen := state.seen.lowest):
        # No batch holds out a row with a higher fingerprint, so none needs to know of it.
        arrays["seen"] = seen[seen < 1.01 * STREAM_SHARE * FINGERPRINTS]
    return arrays


def _numbers(state: TrainingState) -> dict[str, float]:
    numbers = {"rows": state.weights.rows_seen}
    if len(state.seen.lowest):
        numbers |= {"salt": state.salt, "unsketched_rows": state.unsketched_rows}
    if state.vector_strength:
        numbers["vector_strength"] = state.vector_strength
    if state.fixes_intercept:
        numbers["fixes_intercept"] = 1
    if isinstance(solver := state.weights.state, OnlineState):
        numbers |= {name: getattr(solver, name) or 0 for name in _ONLINE_NUMBERS}
    return numbers


def trainable_state(predictor: Predictor) -> ModelState | SparseState:
    if not isinstance(predictor, DensePredictor | SparsePredictor):
        raise ValueError("a fastText model can't learn on; train a fastlin model on all the rows")
    return predictor.state


def dense_state(predictor: Predictor, memory: int | str | None = None) -> ModelState:
    state = trainable_state(predictor)
    return densified(state, memory) if isinstance(state, SparseState) else state


def vector_strength(model: ModelState | SparseState) -> float:
    """That of the word vectors in a model's weights; 0 if there are none."""
    if isinstance(model, SparseState):
        return 0.0
    return model.checkpoint.numbers.get("vector_strength", 0.0)


class _Reader:
    """Takes copies of a checkpoint's arrays. Kernels will index them, so it checks each."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._arrays = checkpoint.arrays

    def has(self, name: str) -> bool:
        return name in self._arrays

    def length(self, name: str) -> int:
        return (*self._arrays[name].shape, 0)[0] if self.has(name) else 0

    def take(self, name: str, dtype: Any, *shape: int) -> Array:
        if not self.has(name) or self._arrays[name].shape != shape:
            raise ValueError(f"the model is damaged: it can't learn on with its {name}")
        return np.array(unmasked(self._arrays[name]), dtype)

    def take_any_length(self, name: str, dtype: Any) -> Array:
        return self.take(name, dtype, self.length(name)) if self.has(name) else np.zeros(0, dtype)


def from_model(model: ModelState, history: History) -> TrainingState:
    """A state with copies of the model's arrays."""
    if model.compressed:
        raise ValueError(
            "a compressed model can't learn on; learn on from the full model, and compress again"
        )
    if vector_strength(model):
        raise ValueError(
            "a model with word vectors in its weights can't learn on, since new rows would change "
            "the scale that each was folded in at; fit again on all the rows"
        )
    stored = _Reader(model.checkpoint)
    numbers = model.checkpoint.numbers
    weights = Weights(
        layout=model.layout,
        table=copy_table(model.table),
        state=_solver_state(model, stored),
        rows_seen=numbers.get("rows", 0),
        history=list(history),
    )
    return TrainingState(
        classes=list(model.classes),
        sizes=model.sizes,
        rows=model.rows,
        takes_matrix=model.takes_matrix,
        vocabulary=Vocabulary(model.vocabulary.n_buckets, model.vocabulary.buckets),
        recipe=model.recipe,
        statistics=None if model.takes_matrix else _statistics(model, stored),
        scale=model.scale.copy(),
        weights=weights,
        # Weights that were learned beside a free intercept would be wrong beside a fixed one.
        fixes_intercept=bool(numbers.get("fixes_intercept")),
        target=model.target,
        text_columns=model.text_columns,
        calibration=model.calibration,
        held_out=_held_out(model, stored),
        salt=int(numbers.get("salt", 0)) % FINGERPRINTS,
        unsketched_rows=int(numbers.get("unsketched_rows", model.rows)),
        seen=Sketch.of(stored.take_any_length("seen", np.uint32)),
    )


def _solver_state(model: ModelState, stored: _Reader) -> SolverState | None:
    if stored.has("counts"):
        return BayesState(
            stored.take("counts", float, len(model.table), count_columns(model.layout))
        )
    numbers = model.checkpoint.numbers
    if "steps" not in numbers:
        return None
    values: dict[str, Any] = {name: numbers.get(name, 0) for name in _ONLINE_NUMBERS}
    for name, dtype in _ONLINE_ARRAYS.items():
        if stored.has(name):
            values[name] = stored.take(name, dtype, *model.table.shape)
    return OnlineState(**values)


def _statistics(model: ModelState, stored: _Reader) -> Statistics:
    features = len(model.table)
    classes = len(model.classes) if model.recipe.by_class else 0
    count_type = np.uint32 if model.rows < 2**31 else np.uint64
    return Statistics(
        rows=int(stored.take("rows", float, 1)[0]),
        frequency=stored.take("frequency", count_type, features),
        class_rows=stored.take("class_rows", float, classes),
        class_entries=stored.take("class_entries", float, classes),
        class_frequency=stored.take("class_frequency", count_type, classes, features),
    )


def _held_out(model: ModelState, stored: _Reader) -> HeldOut | None:
    if not (rows := stored.length("held_weights")):
        return None
    layout = model.layout
    scores_shape = layout.unpadded(np.empty((rows, layout.width), bool)).shape
    return HeldOut(
        scores=stored.take("held_scores", np.float32, *scores_shape),
        truth=stored.take("held_truth", bool, rows, layout.classes),
        weights=stored.take("held_weights", float, rows),
        familiarity=stored.take_any_length("held_familiarity", np.float32),
    )
