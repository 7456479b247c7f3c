"""A search for better options than the given ones, on validation folds and within a time budget."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlin import progress
from fastlin.features.weighting import Recipe, Statistics, Weigh
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import calibrate
from fastlin.options import (
    LearnerOptions,
    LinearOptions,
    NaiveBayesOptions,
    NBSVMOptions,
    TextOptions,
    learner_name,
)
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights
from fastlin.training import holdout
from fastlin.training.intake import Examples, TooLargeError
from fastlin.training.reading import Reading, read_batch

_FOLDS, _ENOUGH = 5, 20_000  # Folds stop once this many rows have been held out.
_NGRAMS = [(1, 1), (1, 2), (1, 3)]
_CHARACTERS = [None, (2, 4), (3, 5), (1, 5)]
_COSTS = [0.1, 0.3, 1.0, 3.0, 10.0]


class Setting(NamedTuple):
    text: TextOptions
    learner: LearnerOptions

    def key(self) -> str:
        recipe = Recipe.of(self.text, self.learner)
        return f"{self.features()} {recipe} {type(self.learner)} {vars(self.learner)}"

    def changes(self, start: "Setting") -> dict[str, Any]:
        """The options that differ from those of `start`, or from another learner's defaults."""
        same = type(self.learner) is type(start.learner)
        before = vars(start.text) | vars(start.learner if same else type(self.learner)())
        changed = {
            k: v for k, v in (vars(self.text) | vars(self.learner)).items() if v != before[k]
        }
        return changed if same else {"learner": learner_name(self.learner), **changed}

    def features(self) -> tuple[Any, ...]:
        return self.text.ngram_range, self.text.char_ngram_range


def _learner_moves(setting: Setting) -> Iterator[Setting]:
    text, learner = setting
    if isinstance(learner, NaiveBayesOptions):
        yield from (Setting(text, NaiveBayesOptions(alpha)) for alpha in (0.01, 0.1, 0.3, 1.0))
    else:
        yield from (Setting(text, replace(learner, C=cost)) for cost in _COSTS)
    if isinstance(learner, LinearOptions):
        yield from (Setting(replace(text, weighting=w), learner) for w in ("class", "idf", "none"))
        yield from (Setting(replace(text, tf=tf), learner) for tf in ("log", "binary"))
        if learner.class_weight is not None:  # The other learners would ignore it.
            return
    plain = replace(text, tf="auto", weighting="auto", norm="auto")
    others: list[LearnerOptions] = [LinearOptions(), NaiveBayesOptions(0.3), NBSVMOptions()]
    yield from (Setting(plain, other) for other in others if type(other) is not type(learner))


def _feature_moves(setting: Setting) -> Iterator[Setting]:
    text, learner = setting
    yield from (Setting(replace(text, ngram_range=words), learner) for words in _NGRAMS)
    for characters in _CHARACTERS:
        for words in (text.ngram_range or (1, 2), (1, 1)):
            yield Setting(replace(text, ngram_range=words, char_ngram_range=characters), learner)


class _Validator:
    """Scores settings on the same held-out rows. It hashes again only for other features."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._read: dict[tuple[Any, ...], Reading] = {}

    def marks(self, setting: Setting, deadline: float) -> Array | None:
        """A mark from 0 to 1 for each held-out row, or None if the time ran out."""
        options = learners.resolve(setting.learner, partial=False, stepwise=False)
        if setting.features() not in self._read:
            self._read.clear()
            self._read[setting.features()] = read_batch(setting.text, options, self._examples)
        batch, marks = self._read[setting.features()], []
        if batch.matrix:
            raise ValueError("tune searches options for text; for a matrix, use GridSearchCV")
        size = min(batch.rows.count // _FOLDS, _ENOUGH)
        if not size:
            return np.zeros(1)
        for fold in range(min(_FOLDS, -(-_ENOUGH // size))):
            if time.perf_counter() > deadline:
                return None
            marks.append(self._fold(setting._replace(learner=options), batch, size, fold * size))
        return np.concatenate(marks)

    def _fold(self, setting: Setting, batch: Reading, size: int, skip: int) -> Array:
        counts, recipe, options = replace(batch.rows, seed=0), Recipe.of(*setting), setting.learner
        counted = Statistics.of(counts.split(size, skip)[1], *batch.shape, recipe.weighting)
        scale = counted.scale(recipe.weighting, setting.text.n_jobs)
        held, rest = counts.mapped(Weigh(scale, recipe.scaling, counts.n_jobs)).split(size, skip)
        weights = Weights.zeros(*batch.shape)
        rest = learners.weigh_classes(options, rest, batch.classes, batch.sizes[:-1], False)
        learners.learn(options, rest, weights)
        scored = holdout.score(held.gather(), weights)
        scores, truth, _ = scored
        if not batch.multilabel:
            best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)
            return np.asarray(truth[np.arange(size), best], float)
        calibration = calibrate(holdout.joined([scored]), multilabel=True)
        chosen = calibration.decide(calibration.probabilities(scores, multilabel=True))
        return np.asarray(2 * (chosen & truth).sum(1) / np.maximum(chosen.sum(1) + truth.sum(1), 1))


class Outcome(NamedTuple):
    setting: Setting
    trials: list[dict[str, Any]]  # Each one's changes and score, from the given setting on.


def _beats(marks: Array, others: Array, trials: int) -> bool:
    """Whether a gain is more standard errors than the best of so many trials gets by luck."""
    gains, evidence = marks - others, max(2, math.sqrt(2 * math.log(trials)) + 0.3)
    return bool(gains.mean() > evidence * gains.std() / math.sqrt(len(gains)))


def search(start: Setting, examples: Examples, seconds: float) -> Outcome:
    """Climb one option at a time, leaving time for the final fit. `start` wins unless beaten."""
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a number above 0, not {seconds!r}")
    began, validator = time.perf_counter(), _Validator(examples)
    first = validator.marks(start, math.inf)
    assert first is not None
    cost = time.perf_counter() - began
    deadline, tried = began + seconds - cost, {start.key(): (start, first)}
    best, top, earlier = start, first, 0
    with progress.shown(start.text.verbose), progress.stage("Tuning", seconds) as report:
        while earlier < len(tried):
            earlier = len(tried)
            for moves in _feature_moves, _learner_moves:
                for setting in list(moves(best)):
                    if setting.key() in tried or time.perf_counter() + cost > deadline:
                        continue
                    report(
                        time.perf_counter() - began, f"{len(tried)} tried, best {top.mean():.2%}"
                    )
                    try:
                        marks = validator.marks(setting, deadline)
                    except TooLargeError:
                        continue
                    if marks is not None:
                        tried[setting.key()] = setting, marks
                        best, top = (setting, marks) if marks.mean() > top.mean() else (best, top)
    trials = [{"options": s.changes(start), "score": float(m.mean())} for s, m in tried.values()]
    return Outcome(best if _beats(top, first, len(tried)) else start, trials)
