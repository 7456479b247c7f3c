"""Labels as a regressor's targets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.io.batch import Faults, blame
from fastlin.options import MAX_TARGET

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def as_targets(labels: pa.Array, numbers: Ints, faults: Faults) -> pa.Array:
    """A float64 for each row. One whose label is not a finite number is a bad row."""
    if pa.types.is_dictionary(labels.type):
        labels = labels.dictionary_decode()
    if pa.types.is_list(labels.type):  # As fastText's and LIBSVM's lines give even one label.
        is_one = arrays.to_arrow(arrays.lengths(labels) == 1)
        blame(faults, numbers[arrays.lengths(labels) > 1], "a target is one number, not several")
        firsts = arrays.to_arrow(arrays.offsets(labels)[:-1].astype(np.int64))
        return as_targets(labels.values.take(pc.if_else(is_one, firsts, None)), numbers, faults)
    try:
        cells = labels if pa.types.is_floating(labels.type) else _spelled(labels)
    except pa.ArrowException:
        blame(faults, numbers, f"the target is of type {labels.type!s:.40}; check `label`")
        return pa.nulls(len(labels), pa.float64())
    targets = cells.cast(pa.float64())
    is_fine = pc.less_equal(pc.abs(targets), MAX_TARGET).fill_null(False)
    for row in np.flatnonzero(~arrays.to_numpy(is_fine, bool)).tolist():
        value = labels[row].as_py()
        problem = "is missing" if value in (None, "") else f"{value!r:.40} is not a finite number"
        faults.setdefault(int(numbers[row]), f"the target {problem}; correct it or check `label`")
    return targets


def _spelled(labels: pa.Array) -> pa.Array:
    """The cells that spell a number, and null for the others."""
    if pa.types.is_boolean(labels.type):
        return labels
    cells = pc.utf8_trim_whitespace(labels.cast(pa.string()))
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
