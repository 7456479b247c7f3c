"""Holding rows out, and scoring them as if they were new to the model."""

import numpy as np

from fastlin.dataset.blocks import label_rows, take
from fastlin.dataset.dataset import Dataset, gather
from fastlin.dataset.parts import gather_in_order
from fastlin.dataset.splitting import Sketch
from fastlin.dataset.store import InMemory
from fastlin.features.statistics import Statistics
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.kernels.learning.weighting import COUNT, Scaling, weigh_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.dense import score_weighted
from fastlin.kernels.sparse import Block
from fastlin.model.batches import CELLS
from fastlin.model.layout import Layout
from fastlin.training.calibration import MOST_ROWS, HeldOut
from fastlin.training.state import TrainingState

_MOST_WITH_COPIES = 25 * MOST_ROWS
_FOLDS = 5
_HANDFUL = 20
# With fewer distinct rows than this, every one takes a turn at being held out. Choosing among
# models takes more rows than fitting a temperature does.
_FEW_ROWS = 500
_FEW_ROWS_TO_CHOOSE = 2500


def is_canned(dataset: Dataset) -> bool:
    """A handful of texts, again and again. They tell nothing of new ones, and will come back."""
    return dataset.distinct < _HANDFUL and dataset.count >= 3 * dataset.distinct


def rows_to_hold_out(layout: Layout) -> int:
    """Each takes a score for every class."""
    return MOST_ROWS // 2 if layout.binary else min(MOST_ROWS, CELLS // layout.classes + 1)


def held_out_splits(
    dataset: Dataset, enough: int = MOST_ROWS, few: int = _FEW_ROWS
) -> list[tuple[Dataset, Dataset]]:
    """Pairs of rows to hold out and rows to learn from."""
    if dataset.distinct < _FOLDS or is_canned(dataset):
        return []
    if dataset.distinct < few:
        splits = [dataset.fold(number, _FOLDS) for number in range(_FOLDS)]
    else:
        splits = [dataset.split(min(1 / _FOLDS, enough / dataset.distinct))]
    return [(held, rest) for held, rest in splits if held.count and rest.count]


def splits_to_choose_by(dataset: Dataset, layout: Layout) -> list[tuple[Dataset, Dataset]]:
    enough = MOST_ROWS if layout.binary else rows_to_hold_out(layout)
    return held_out_splits(dataset, enough, _FEW_ROWS_TO_CHOOSE)


def score_held_out(
    dataset: Dataset, table: Array, state: TrainingState, min_count: int, seen: Sketch | None = None
) -> HeldOut:
    """Score each distinct one of some weighted rows, which `table` has not learned from.

    The state's statistics have counted them, so their part is taken back first. Rows that may
    have been `seen` in earlier batches are left out.
    """
    block = gather(dataset, _MOST_WITH_COPIES)
    rows = _distinct_rows(block, dataset.random(), seen)
    familiarity = np.zeros(0, np.float32)
    if state.statistics is not None:
        block, familiarity = _as_if_uncounted(block, rows, len(table), state, min_count)
    return _scored(take(block, rows), table, state, familiarity)


def _as_if_uncounted(
    block: Block, rows: Array, size: int, state: TrainingState, min_count: int
) -> tuple[Block, Array]:
    """The block as the other rows' statistics would weigh it, and the familiarity of its `rows`."""
    assert state.statistics is not None
    projection = state.projection
    features, local = _with_own_numbers(block, size)
    others = _leave_out(local, features, state.statistics, state.layout.multilabel)
    is_known = others.frequency >= min_count
    if projection is not None:
        is_known |= projection.words.line_of[features] > 0
    familiarity = _familiarity(local, rows, is_known, state.occupancy)
    ratio = _rescale(local, others, state.scale[features], state) if others.classes else None
    if projection is not None:
        # A word's share of the vectors' sum is its idf, whatever its scale.
        shares = block.X.values / (1 if ratio is None else ratio[local.X.indices] ** 2)
        block = block._replace(X=projection.appended(block.X, shares))
    return block, familiarity


def score_learned(dataset: Dataset, state: TrainingState) -> HeldOut:
    """Score some of the rows that the state's weights have learned from."""
    block = gather(dataset, MOST_ROWS)
    if state.projection is not None:
        block = state.projection(block)
    return _scored(block, state.weights.table, state, familiarity=np.zeros(0, np.float32))


def _scored(block: Block, table: Array, state: TrainingState, familiarity: Array) -> HeldOut:
    rows = len(block.weights)
    scores = np.empty((rows, state.layout.width), np.float32)
    score_weighted(block.X, table, scores)
    truth = np.zeros((rows, state.layout.classes), bool)
    truth[label_rows(block), block.labels] = True
    weights = block.weights.astype(float)
    return HeldOut(state.layout.unpadded(scores), truth, weights, familiarity, block.targets)


def held_rows(
    dataset: Dataset, statistics: Statistics | None, vocabulary: Vocabulary, min_count: int
) -> tuple[Block, Array]:
    """Each distinct one of some rows whose scale owes nothing to labels, and their familiarity."""
    block = gather_in_order(dataset, _MOST_WITH_COPIES)
    rows = _distinct_rows(block, dataset.random(), None)
    familiarity = np.zeros(0, np.float32)
    if statistics is not None:
        features, local = _with_own_numbers(block, vocabulary.size)
        others = _leave_out(local, features, statistics, multilabel=False)
        familiarity = _familiarity(local, rows, others.frequency >= min_count, vocabulary.occupancy)
    return take(block, rows), familiarity


def _distinct_rows(block: Block, random: np.random.Generator, seen: Sketch | None) -> Array:
    """One copy of each row that has any weight, taken at random since labels may differ."""
    wanted = block.weights > 0
    if seen is not None:
        wanted &= block.fingerprints < np.int64(seen.limit)
        wanted &= ~np.isin(block.fingerprints, seen.lowest)
    rows = random.permutation(np.flatnonzero(wanted))
    _, firsts = np.unique(block.fingerprints[rows], return_index=True)
    return np.asarray(rows[firsts])


def _with_own_numbers(block: Block, size: int) -> tuple[Array, Block]:
    """The block's features, and the block with their places for numbers. It shares the values."""
    present = np.zeros(size, bool)
    present[0] = present[block.X.indices] = True
    features = np.flatnonzero(present)  # In order, so that their statistics are read in one sweep.
    return features, Renumber(Vocabulary(size, features[1:]).feature_of)(block)


def _leave_out(
    block: Block, features: Array, statistics: Statistics, multilabel: bool
) -> Statistics:
    """The other rows' statistics of the `features` of a block that has its own numbers for them."""
    dataset = Dataset.of(InMemory.of(block), seed=0, n_jobs=1)
    is_narrow = statistics.class_frequency.dtype == np.uint16  # The result takes `own`'s memory.
    own = Statistics.of(dataset, len(features), statistics.classes, multilabel, final=is_narrow)
    return statistics.without(own, features)


def _rescale(block: Block, others: Statistics, scale: Array, state: TrainingState) -> Array:
    """Give weighted rows, in place, the scale that the `others` alone would have made.

    Their labels have shaped the scale, which makes them look easier than new rows are. A feature's
    scale enters its score twice: through the row's value, and through the weight learned for it.
    The result is the ratio of the new scale to the old.
    """
    ratio = others.scale(state.recipe.weighting, 1) / np.where(scale == 0, np.float32(1), scale)
    weigh_rows(block.X, ratio, Scaling(COUNT, state.recipe.scaling.unit_length))
    weigh_rows(block.X, ratio, Scaling(COUNT, unit_length=0))
    return np.asarray(ratio)


def _familiarity(block: Block, rows: Array, is_known: Array, chance: float) -> Array:
    """The share of each row's features that are known, beyond chance, as in the scoring kernel."""
    entries = np.diff(block.X.indptr)
    filled = entries > 0
    known = np.zeros(len(entries), np.int64)
    starts = block.X.indptr[:-1][filled]
    known[filled] = np.add.reduceat(is_known[block.X.indices], starts, dtype=np.int32)
    rows = rows[filled[rows]]
    share = known[rows] / entries[rows]
    return np.asarray(np.maximum(share - chance, 0) / max(1 - chance, 1e-9), np.float32)
