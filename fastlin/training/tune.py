"""A search for better options than the given ones, on validation folds and within a time budget."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.dataset.splitting import SLOTS
from fastlin.dataset.store import RowSlots
from fastlin.evaluation.judging import Judged
from fastlin.features.vectors.vectors import Vectors, open_vectors
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.options import (
    LearnerOptions,
    LinearOptions,
    NaiveBayesOptions,
    NBSVMOptions,
    learner_name,
)
from fastlin.training.builder import Examples, TooLargeError
from fastlin.training.reading import read_examples
from fastlin.training.sparse.choice import obstacle_of
from fastlin.training.sparse.fitting import recipe_of
from fastlin.training.state import Settings, TrainingSet
from fastlin.training.trainer import require_variety, resolved
from fastlin.training.validation import predict_held_out

_FOLDS = 5
_ENOUGH = 20_000  # Folds stop once this many distinct rows have been held out.
_NGRAMS = [(1, 1), (1, 2), (1, 3)]
_CHARACTERS = [None, (2, 4), (3, 5), (1, 5)]
_COSTS = [0.1, 0.3, 1.0, 3.0, 10.0]


def changes(settings: Settings, start: Settings) -> dict[str, Any]:
    """The options that differ from those of `start`, or from another learner's defaults."""
    text, learner = settings
    same_learner = type(learner) is type(start.learner)
    before = vars(start.text) | vars(start.learner if same_learner else type(learner)())
    changed = {name: it for name, it in (vars(text) | vars(learner)).items() if it != before[name]}
    return changed if same_learner else {"learner": learner_name(learner), **changed}


def _ngrams(settings: Settings) -> tuple[Any, ...]:
    return settings.text.ngram_range, settings.text.char_ngram_range


def _key(settings: Settings, sparse: bool) -> str:
    """The same for settings that differ only in saying "auto"."""
    learner = settings.learner
    recipe = recipe_of(settings) if sparse else Recipe.of(*settings)
    return f"{_ngrams(settings)} {recipe} {type(learner)} {vars(learner)}"


def _learner_moves(settings: Settings) -> Iterator[Settings]:
    text, learner = settings
    if isinstance(learner, NaiveBayesOptions):
        yield from (Settings(text, NaiveBayesOptions(alpha)) for alpha in (0.01, 0.1, 0.3, 1.0))
    else:
        yield from (Settings(text, replace(learner, C=cost)) for cost in _COSTS)
    if isinstance(learner, LinearOptions):
        yield from (Settings(replace(text, weighting=w), learner) for w in ("class", "idf", "none"))
        yield from (Settings(replace(text, tf=tf), learner) for tf in ("log", "binary"))
        if learner.class_weight is not None or text.vectors is not None:  # Only it heeds these.
            return
    plain = replace(text, tf="auto", weighting="auto", norm="auto")
    others: list[LearnerOptions] = [LinearOptions(), NaiveBayesOptions(0.3), NBSVMOptions()]
    yield from (Settings(plain, other) for other in others if type(other) is not type(learner))


def _feature_moves(settings: Settings) -> Iterator[Settings]:
    text, learner = settings
    yield from (Settings(replace(text, ngram_range=words), learner) for words in _NGRAMS)
    for characters in _CHARACTERS:
        for words in (text.ngram_range or (1, 2), (1, 1)):
            yield Settings(replace(text, ngram_range=words, char_ngram_range=characters), learner)


class _Trial(NamedTuple):
    """Held-out rows each get a mark from 0 to 1. Copies are not independent, so slots are kept."""

    settings: Settings
    marks: Array  # Their sum in each slot.
    rows: Array  # In each slot.

    @property
    def score(self) -> float:
        return float(self.marks.sum() / max(self.rows.sum(), 1))

    def residuals(self) -> Array:
        """Each slot's part in the score's error."""
        return np.asarray((self.marks - self.score * self.rows) / max(self.rows.sum(), 1))

    def beats(self, other: "_Trial", trials: int) -> bool:
        """Whether the gain is more standard errors than the best of so many trials gets by luck."""
        standard_error = np.linalg.norm(self.residuals() - other.residuals())
        needed = max(2, math.sqrt(2 * math.log(trials)) + 0.3)
        return bool(self.score - other.score > needed * standard_error)


def _marks(judged: Judged) -> Array:
    """Each row's F1, which for one label is whether it is right."""
    right = (judged.predicted & judged.truth).sum(1)
    return np.asarray(2 * right / np.maximum(judged.predicted.sum(1) + judged.truth.sum(1), 1))


class _Validator:
    """Scores settings on the same folds. It hashes again only for other n-grams."""

    def __init__(self, examples: Examples, vectors: Vectors | None) -> None:
        self._examples = examples
        self._vectors = vectors  # All the settings share them, so their file is read once.
        self._read: tuple[tuple[Any, ...], TrainingSet] | None = None
        self._slots: RowSlots | None = None  # Of the first reading, which later ones copy.

    def _data(self, settings: Settings) -> TrainingSet:
        if self._read and self._read[0] == _ngrams(settings):
            return self._read[1]
        self._read = None  # Free its memory first.
        text = replace(settings.text, vectors=self._vectors)
        data = read_examples(text, settings.learner, self._examples)
        if data.is_matrix:
            raise ValueError("tune searches options for text; for a matrix, use GridSearchCV")
        require_variety(data)
        data = replace(data, dataset=data.dataset.stratified(self._slots))
        self._slots = self._slots or data.dataset.row_slots
        self._read = _ngrams(settings), data
        return data

    @property
    def is_sparse(self) -> bool:
        """Whether the last reading called for sparse weights."""
        return self._read is not None and self._read[1].sparse

    def run(self, settings: Settings, deadline: float) -> _Trial | None:
        """None if the time ran out, or if these settings can't keep sparse weights sparse."""
        in_force = resolved(settings)
        is_sparse = self.is_sparse or (self._read and settings.text.weights == "sparse")
        if is_sparse and obstacle_of(*in_force):
            return None
        data = self._data(in_force)
        folds = max(_FOLDS, int(data.dataset.distinct / _ENOUGH))
        needed_folds = math.ceil(folds * min(1, _ENOUGH / data.dataset.distinct))
        marks, rows = np.zeros((2, SLOTS), np.float32)
        for number in range(needed_folds):
            if time.perf_counter() > deadline:
                return None
            held, rest = data.dataset.fold(number, folds)
            if not rest.count:
                continue
            # Only the threshold for several labels needs calibration, which costs time.
            for judged, _, slots in predict_held_out(data, held, rest, in_force, data.multilabel):
                marks += np.bincount(slots, _marks(judged), SLOTS)
                rows += np.bincount(slots, minlength=SLOTS)
        return _Trial(settings, marks, rows)


class Outcome(NamedTuple):
    settings: Settings
    trials: list[dict[str, Any]]  # Each one's changes and score, from the given settings on.


def search(start: Settings, examples: Examples, seconds: float) -> Outcome:
    """Climb one option at a time, leaving time for the final fit. `start` wins unless beaten."""
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a number above 0, not {seconds!r}")
    began = time.perf_counter()
    resolved(start)  # Options that clash are refused before a large file is read.
    validator = _Validator(examples, open_vectors(start.text.vectors, start.text.n_features))
    first_began = time.perf_counter()
    first = validator.run(start, math.inf)
    assert first is not None
    trial_seconds = time.perf_counter() - first_began
    final_seconds = time.perf_counter() - began  # The final fit reads the vectors again.
    deadline = began + seconds - final_seconds
    key = partial(_key, sparse=validator.is_sparse)
    tried = {key(start): first}

    def best() -> _Trial:
        return max(tried.values(), key=lambda trial: trial.score)

    def attempt(settings: Settings) -> None:
        if key(settings) in tried or time.perf_counter() + trial_seconds > deadline:
            return
        report(time.perf_counter() - began, f"{len(tried)} tried, best {best().score:.2%}")
        with suppress(TooLargeError):
            if trial := validator.run(settings, deadline):
                tried[key(settings)] = trial

    tried_before = 0
    with progress.shown(start.text.verbose), progress.stage("Tuning", seconds) as report:
        while tried_before < len(tried):
            tried_before = len(tried)
            for moves in _feature_moves, _learner_moves:
                for settings in list(moves(best().settings)):
                    attempt(settings)
    trials = [{"options": changes(it.settings, start), "score": it.score} for it in tried.values()]
    return Outcome(best().settings if best().beats(first, len(tried)) else start, trials)
