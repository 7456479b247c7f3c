"""Arrays that are mostly zeros, packed for a file or for the network."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.numbers import Array


class Masked(NamedTuple):
    """An array as a bit for each item, and the items that aren't zero."""

    shape: tuple[int, ...]
    mask: Array
    values: Array


def masked(array: Array, share: float) -> Array | Masked:
    """The array as it is, unless less than this share of its items aren't zero."""
    nonzero = (array != 0).reshape(-1)
    if np.count_nonzero(nonzero) >= share * array.size:
        return array
    return Masked(array.shape, np.packbits(nonzero), array.reshape(-1)[np.flatnonzero(nonzero)])


def unmasked(array: Array | Masked) -> Array:
    if not isinstance(array, Masked):
        return array
    result = np.zeros(array.shape, array.values.dtype)
    nonzero = np.unpackbits(array.mask, count=result.size).view(bool)
    result.reshape(-1)[np.flatnonzero(nonzero)] = array.values
    return result
