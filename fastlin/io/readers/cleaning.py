"""What holds for the rows of every format: each has a text, and labels of the corpus's type."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Ints, Mask
from fastlin.io.batch import Batch, Faults, Parsed
from fastlin.io.readers.jsonl import not_a_label

_MISSING = "the label is missing; give the row one"
_WORDS = {pa.string(): "names", pa.int64(): "whole numbers", pa.bool_(): "true or false"}
_SPELLINGS = {pa.int64(): r"^(0|-?[1-9]\d{0,17})$", pa.bool_(): "^(true|false)$"}


def _blame(faults: Faults, numbers: Ints, problem: str) -> None:
    for number in numbers.tolist():
        faults.setdefault(number, problem)


def _is_null(array: pa.Array) -> Mask:
    return arrays.to_numpy(array.is_null(nan_is_null=True), bool)


def _is_list(kind: pa.DataType) -> bool:
    types = pa.types
    plain = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(plain or types.is_list_view(kind) or types.is_large_list_view(kind))


class Cleaner:
    """Takes out bad rows, and says why. The first labels settle the type of the rest."""

    def __init__(self, separator: str | None, label_type: Any = None) -> None:
        self._separator = separator
        self._type = label_type

    def clean(self, parsed: Parsed) -> tuple[Batch, Faults]:
        batch, numbers, faults, *_ = parsed
        if batch.texts is not None and batch.texts.null_count:
            _blame(faults, numbers[_is_null(batch.texts)], "the text is missing; check `text`")
        if batch.labels is not None and len(numbers):
            batch = batch._replace(labels=self._labels(batch.labels, numbers, faults))
        return (batch.where(~np.isin(numbers, list(faults))) if faults else batch), faults

    def _labels(self, labels: pa.Array, numbers: Ints, faults: Faults) -> pa.Array:
        if not _is_list(labels.type):
            labels = _plain(labels, numbers, faults)
            if not self._separator or labels.type != pa.string():
                return self._settled(labels, numbers, faults)
            labels = split_labels(labels, self._separator)
            _blame(faults, numbers[arrays.lengths(labels) == 0], _MISSING)
        _blame(faults, numbers[_is_null(labels)], _MISSING)
        counts = np.where(_is_null(labels), 0, arrays.to_numpy(labels.value_lengths(), np.int64))
        owners = np.repeat(numbers, counts)
        values = _plain(labels.flatten(), owners, faults)
        return arrays.lists(self._settled(values, owners, faults), counts)

    def _settled(self, labels: pa.Array, numbers: Ints, faults: Faults) -> pa.Array:
        blank = _is_null(labels)
        if labels.type == pa.string() and len(labels):
            labels = pc.utf8_trim_whitespace(labels)
            blank = blank | (arrays.lengths(labels) == 0)
        _blame(faults, numbers[blank], _MISSING)
        if self._type is None and not blank.all():
            self._type = labels.type
        if self._type in (None, labels.type):
            return labels
        spelled = labels.cast(pa.string())
        if self._type == pa.string():
            return spelled
        fits = pc.match_substring_regex(spelled, _SPELLINGS[self._type]).fill_null(True)
        problem = f"earlier labels are {_WORDS[self._type]}, and this one isn't; make them all text"
        _blame(faults, numbers[~arrays.to_numpy(fits, bool)], problem)
        return pc.if_else(fits, spelled, None).cast(self._type)


def _plain(labels: pa.Array, numbers: Ints, faults: Faults) -> pa.Array:
    """As strings, 64-bit integers or booleans."""
    if pa.types.is_dictionary(labels.type):
        labels = labels.dictionary_decode()
    if labels.type in _WORDS:
        return labels
    if pa.types.is_floating(labels.type):  # pandas makes floats of whole numbers beside a gap.
        values, absent = arrays.to_numpy(labels, np.float64), _is_null(labels)
        with np.errstate(invalid="ignore"):
            whole = (np.abs(values) < 2**53) & (values == np.floor(values)) & ~absent
        for at in np.flatnonzero(~whole & ~absent):
            faults.setdefault(int(numbers[at]), not_a_label(float(values[at])))
        return pc.if_else(arrays.to_arrow(whole), labels.cast(pa.float64()), None).cast(pa.int64())
    for kind in [pa.int64(), pa.string()] if pa.types.is_integer(labels.type) else [pa.string()]:
        try:
            return labels.cast(kind)
        except pa.ArrowException:
            continue
    _blame(faults, numbers, f"the label is of type {labels.type!s:.40}; check `label`")
    return pa.nulls(len(labels), pa.string())


def split_labels(labels: pa.Array, separator: str) -> pa.Array:
    parts = pc.split_pattern(labels, separator)
    names = pc.utf8_trim_whitespace(parts.flatten())
    keep = arrays.lengths(names) > 0
    counts = np.diff(arrays.starts_of(keep.astype(np.int64))[arrays.offsets(parts)])
    return arrays.lists(names.filter(arrays.to_arrow(keep)), counts)
