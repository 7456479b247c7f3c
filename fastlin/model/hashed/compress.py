"""Small models: drop the weights that matter least, and round the rest to 256 levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.model.hashed.state import HashedState
from fastlin.model.tensors import Header, Tensors, to_bytes

S = TypeVar("S", bound=HashedState)


def rounded(values: Array) -> Array:
    """Round to 256 levels that crowd near zero, where most weights are. Zero stays zero."""
    roots = np.sqrt(np.abs(values))
    step = roots.max(initial=0) / 127 or 1
    return np.asarray(np.sign(values) * (np.round(roots / step) * step) ** 2, np.float32)


def by_worth(state: HashedState, frequency: Array, features: Array, weights: Array) -> Array:
    """An order of weights, by how much each moves the scores of rows like those learned from."""
    reach = np.sqrt(frequency) * (np.abs(state.scale) if len(state.scale) else 1)
    return np.argsort(-(np.abs(weights) * reach[features]), kind="stable")


def with_features(state: S, frequency: Array, kept: Array) -> S:
    """The compressed state that knows only the features of a mask, but for its weights."""
    familiar = state.calibration.familiar * _share_kept(frequency, kept)
    return replace(
        state,
        vocabulary=Vocabulary(state.vocabulary.n_buckets, state.vocabulary.buckets[kept[1:]]),
        scale=rounded(_scale(state.scale, frequency, kept)),
        calibration=state.calibration._replace(familiar=float(familiar)),
        compressed=True,
    )


def _scale(whole: Array, frequency: Array, kept: Array) -> Array:
    """Dropped features will look unseen, and must count in a row's length as they did."""
    if not len(whole):
        return whole
    scale: Array = whole[kept]
    dropped = np.where(kept, np.float32(0), frequency)
    if dropped.any():
        dropped[0] = np.count_nonzero(frequency == 1)  # Unseen ones, by Good-Turing.
        scale[0] = np.sqrt(np.average(whole.astype(float) ** 2, weights=dropped))
    return scale


def _share_kept(frequency: Array, kept: Array) -> float:
    """Every text gets less familiar, by the share of its known features that are dropped."""
    # A feature that `df` training rows hold comes about `df - 0.75` times in as many new ones.
    # Under 1, `df` is already the count expected of a word that only has a vector.
    df = frequency[1:].astype(float)
    expected = np.where(df < 1, df, df - 0.75)
    return float(expected[kept[1:]].sum() / (expected.sum() or 1))


def largest_within(
    max_bytes: int,
    weights: int,
    keeping: Callable[[int], S],
    pack: Callable[[S], tuple[Header, Tensors]],
) -> S:
    """Bisect the number of weights to keep, to within half a percent."""
    low = min(weights, 1)
    high = min(weights, max_bytes)
    best = keeping(low)
    if (smallest := len(to_bytes(*pack(best)))) > max_bytes:
        raise ValueError(
            f"no model fits in {max_bytes:,} bytes; the smallest takes {smallest} bytes, "
            "and keeps a single weight"
        )
    count = high  # Try them all first, since they often fit.
    while count > low * 1.005 or count == weights > low:
        candidate = keeping(count)
        if len(to_bytes(*pack(candidate))) <= max_bytes:
            low = count
            best = candidate
        else:
            high = count - 1
        count = (low + high + 1) // 2
    return best
