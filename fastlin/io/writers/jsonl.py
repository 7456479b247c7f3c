"""Scored rows as JSONL. Lines that were read as JSONL are kept, with the scores spliced in."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.writers.tables import ColumnSelector, OutputFormat, Scored, free_name
from fastlin.io.writers.values import (
    Values,
    concatenate,
    json_members,
    json_name,
    json_objects,
    members,
)


def json_lines(pairs: Iterable[tuple[Batch, Scored]], format: OutputFormat) -> Iterator[pa.Array]:
    selector = ColumnSelector(format)
    score_names: list[str] = []  # The first rows settle them.
    for batch, scored in pairs:
        if batch.rows == 0:
            continue
        if batch.objects is None or format.options.columns is not None:
            yield json_objects(selector.select(batch, scored).dense().columns(), end="}\n")
            continue
        taken = _FieldNames(batch.objects)
        if clashes := [name for name in score_names if name in taken]:
            raise ValueError(
                f"{format.input_name}: later rows have a field {clashes[0]!r}, which the first "
                "rows were given as a score; rename it, or choose `columns`"
            )
        score_names = score_names or [free_name(name, taken) for name in scored.columns]
        yield _spliced(batch.objects, scored, score_names)


class _FieldNames:
    """The names that any of some objects have. Only lines that mention a name are parsed."""

    def __init__(self, objects: pa.Array) -> None:
        self._objects = objects
        self._data = arrays.content(objects)
        self._quotes = arrays.find(self._data, b'"')

    def __contains__(self, name: Any) -> bool:
        mentions = arrays.find(self._data, json_name(name).encode(), self._quotes)
        rows = np.flatnonzero(arrays.count_in(self._objects, mentions))
        return any(name in dict(members(self._objects[row].as_py())) for row in rows)


def _spliced(objects: pa.Array, scored: Scored, names: list[str]) -> pa.Array:
    """Put the scores before each line's closing brace, leaving the rest as it was written."""
    scores = dict(zip(names, map(Values, scored.columns.values()), strict=True))
    added = concatenate(*json_members(scores))
    if scored.keep is not None:
        keep = arrays.to_arrow(scored.keep)
        objects = objects.filter(keep)
        added = added.filter(keep)
    # Each line is seen as two strings, its body and its brace, so that it is copied only once.
    offsets = np.repeat(arrays.offsets(objects), 2)[1:]
    offsets[1::2] -= 1
    halves = arrays.strings(objects.buffers()[2], offsets)
    # A body is followed by its row's scores, and a brace by the line break that comes after them.
    suffixes = pa.concat_arrays([added, pa.array(["\n"])])
    suffix_of_half = np.full(len(halves), len(added))
    suffix_of_half[::2] = np.arange(len(added))
    return concatenate(halves, suffixes.take(suffix_of_half))
