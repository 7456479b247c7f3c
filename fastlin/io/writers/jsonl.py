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
from fastlin.kernels.json.splicing import Strings, find_word, splice


def json_lines(pairs: Iterable[tuple[Batch, Scored]], format: OutputFormat) -> Iterator[pa.Buffer]:
    selector = ColumnSelector(format)
    score_names: list[str] = []  # The first rows settle them.
    for batch, scored in pairs:
        if batch.rows == 0:
            continue
        if batch.objects is None or format.options.columns is not None:
            columns = selector.select(batch, scored).dense().columns()
            yield arrays.content(json_objects(columns, end="}\n"))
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

    def __contains__(self, name: Any) -> bool:
        data, offsets = _strings(self._objects)
        word = np.frombuffer(json_name(name).encode(), np.uint8)
        row = -1
        while (at := find_word(data, int(offsets[row + 1]), word)) >= 0:
            row = int(np.searchsorted(offsets, at, "right")) - 1
            if name in dict(members(self._objects[row].as_py())):
                return True
        return False


def _strings(array: pa.Array) -> Strings:
    offsets = arrays.offsets(array).astype(np.int64)
    data = np.frombuffer(memoryview(array.buffers()[2] or b"").toreadonly(), np.uint8, offsets[-1])
    return Strings(data, offsets)


def _spliced(objects: pa.Array, scored: Scored, names: list[str]) -> pa.Buffer:
    """Put the scores before each line's closing brace, leaving the rest as it was written."""
    rows = np.arange(len(objects)) if scored.keep is None else np.flatnonzero(scored.keep)
    columns = list(scored.columns.values())
    if scored.keep is not None:
        columns = [column.take(arrays.to_arrow(rows)) for column in columns]
    added = concatenate(*json_members(dict(zip(names, map(Values, columns), strict=True))))
    room = arrays.lengths(objects)[rows].sum() + len(arrays.content(added)) + len(rows)
    lines = arrays.pooled(int(room), np.uint8)
    size = splice(_strings(objects), rows, _strings(added), lines)
    return pa.py_buffer(lines[:size])
