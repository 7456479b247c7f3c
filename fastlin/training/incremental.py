"""Learning on, a batch at a time. A batch is learned on copies, and then committed whole."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastlin.dataset.blocks import grown
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.labels import find_labels
from fastlin.dataset.splitting import FINGERPRINTS
from fastlin.features.vocabulary import Renumber
from fastlin.kernels.numbers import Array
from fastlin.options import LearnerOptions
from fastlin.solvers import learners
from fastlin.solvers.weights import Weights, copy_table
from fastlin.training.calibration import MOST_ROWS, STREAM_SHARE, HeldOut
from fastlin.training.holdout import score_held_out
from fastlin.training.problem import Problem, weighted
from fastlin.training.state import Settings, TrainingSet, TrainingState, scale_of

# It writes a learned batch into the earlier state's arrays, and gives the new state. It needs no
# memory to speak of, and does the same if it is called again after an interruption.
Commit = Callable[[], TrainingState]

_ENOUGH_HELD_OUT = 200  # Rows, to replace a calibration that more rows had made.


def learn_first_batch(data: TrainingSet, settings: Settings, calibrated: bool) -> TrainingState:
    state = TrainingState.starting(data, settings, final=False)
    return _learn(data.dataset, state, settings, calibrated)


def learn_batch(
    earlier: TrainingState, data: TrainingSet, settings: Settings, calibrated: bool
) -> Commit:
    """Nothing in `earlier` changes before the commit.

    Statistics are copied for the batch's features alone. So are the weights, if the solver changes
    no others, and then a batch costs the same however large the model is.
    """
    if len(data.classes) > len(earlier.classes):
        earlier = _with_classes(earlier, data, settings.learner)
    features = earlier.vocabulary.find(data.vocabulary)
    is_new = features[1:] == 0
    new_buckets = data.vocabulary.buckets[is_new]
    size = earlier.vocabulary.size + len(new_buckets)
    features[1:][is_new] = np.arange(earlier.vocabulary.size, size)
    whole = _with_room(earlier, size)

    local = learners.is_local(settings.learner)
    table = copy_table(whole.weights.table[features] if local else whole.weights.table)
    part = _with_batch(whole, data, features, whole.weights.with_table(table), settings)
    part = _learn(data.dataset, part, settings, calibrated, None if local else features)

    def commit() -> TrainingState:
        weights = part.weights
        if local:
            whole.weights.table[features] = weights.table
            weights = replace(weights, table=whole.weights.table)
        if len(whole.scale):
            whole.scale[features] = part.scale
        statistics = whole.statistics
        if statistics and part.statistics:
            statistics = statistics.updated(features, part.statistics)
        vocabulary = whole.vocabulary.extended(data.vocabulary.n_buckets, new_buckets)
        return replace(
            part, vocabulary=vocabulary, statistics=statistics, scale=whole.scale, weights=weights
        )

    return commit


def _with_classes(
    state: TrainingState, data: TrainingSet, options: LearnerOptions
) -> TrainingState:
    """The state with each class moved to its place among the batch's, which include new ones."""
    places = find_labels(state.classes, data.classes)
    old = state.weights
    one_vs_rest = learners.one_vs_rest(options)
    starts_from_no = one_vs_rest and getattr(options, "fit_intercept", True)
    table = old.layout.widened(
        old.table, places, data.layout, one_vs_rest, -1 if starts_from_no else 0
    )
    solver_state = old.state and old.state.regrouped(places, data.layout)
    return replace(
        state,
        classes=data.classes,
        sizes=state.sizes.renumbered(places, len(data.classes)),
        statistics=state.statistics and state.statistics.regrouped(places, len(data.classes)),
        weights=replace(old, layout=data.layout, table=table, state=solver_state),
        held_out=None,
    )


def _with_room(state: TrainingState, features: int) -> TrainingState:
    """The state with zeros for new features. Its arrays share their start with the old ones."""
    old = state.weights
    solver_state = old.state and old.state.grown(features)
    return replace(
        state,
        statistics=state.statistics and state.statistics.grown(features),
        scale=grown(state.scale, features) if len(state.scale) else state.scale,
        weights=replace(old, table=grown(old.table, features), state=solver_state),
    )


def _with_batch(
    whole: TrainingState, data: TrainingSet, features: Array, weights: Weights, settings: Settings
) -> TrainingState:
    """The state with the batch counted, and with statistics and a scale for its features alone."""
    statistics = data.statistics(whole.recipe)
    if statistics and whole.statistics:
        statistics = whole.statistics.only(features) + statistics
    return replace(
        whole,
        sizes=whole.sizes.plus(data.sizes),
        rows=whole.rows + data.dataset.count,
        statistics=statistics,
        scale=scale_of(statistics, whole.recipe, settings.text.n_jobs),
        weights=weights,
        target=data.target,
        text_columns=data.text_columns or whole.text_columns,
    )


def _learn(
    counts: Dataset,
    state: TrainingState,
    settings: Settings,
    calibrated: bool,
    features: Array | None = None,
) -> TrainingState:
    """Change the state's weights in place. They number the batch's `features` so, if given.

    To calibrate, some rows are learned last, and scored just before. They are chosen by their
    fingerprints, so the sketch of earlier batches tells which of them have come before.
    """
    dataset = weighted(counts, state, settings.learner)
    problem = Problem.of(settings.learner, dataset, state, partial=True)
    weights = state.weights
    rule = replace(learners.usual_rule(problem.options), warns=False)

    def learn(rows: Dataset) -> None:
        if rows.count:
            renumbered = rows if features is None else rows.mapped(Renumber(features), consume=True)
            problem.learn(renumbered, weights, rule)

    if not calibrated:
        learn(dataset)
        return state
    held, rest = dataset.split(min(STREAM_SHARE, MOST_ROWS / dataset.distinct))
    learn(rest)
    held_out = state.held_out
    if held.count:
        table = weights.table if features is None else weights.table[features]
        scored = score_held_out(held, table, state, settings.text.min_count, state.seen)
        held_out = HeldOut.joined([held_out, scored] if held_out else [scored])
    learn(held)
    state = replace(state, held_out=held_out, seen=state.seen + dataset.store.census.sketch)
    return _recalibrated(state) if held.count else state


def _recalibrated(state: TrainingState) -> TrainingState:
    """New classes discard the held-out rows, and then a few must not replace the calibration."""
    ever_held_out = np.count_nonzero(state.seen.lowest < STREAM_SHARE * FINGERPRINTS)
    ever_held_out += int(STREAM_SHARE * state.unsketched_rows)
    enough = min(_ENOUGH_HELD_OUT, max(ever_held_out / 2, 1))
    if state.held_out is None or len(state.held_out.weights) < enough:
        return state
    calibration = state.calibrated_on(state.held_out)
    if len(state.held_out.familiarity) < enough / 2:
        calibration = calibration._replace(familiar=state.calibration.familiar)
    return replace(state, calibration=calibration)
