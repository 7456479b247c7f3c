"""Scored rows as JSONL. Lines that were read as JSONL are kept, with the scores spliced in."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.writers.tables import ColumnSelector, OutputFormat, Scored, free_name
from fastlin.io.writers.values import Values, json_name, json_objects, json_values, members
from fastlin.kernels.json.splicing import Strings, find_words, splice


def json_lines(pairs: Iterable[tuple[Batch, Scored]], format: OutputFormat) -> Iterator[pa.Buffer]:
    selector = ColumnSelector(format)
    score_names: tuple[str, ...] = ()  # The first rows settle them.
    for batch, scored in pairs:
        if batch.rows == 0:
            continue
        if batch.objects is None or format.options.columns is not None:
            columns = selector.select(batch, scored).dense().columns()
            yield arrays.content(json_objects(columns, end="}\n"))
            continue
        taken = _FieldNames(batch.objects)
        if not score_names:
            score_names = tuple(free_name(name, taken) for name in scored.columns)
        elif taken.has_any(score_names):
            clash = next(name for name in score_names if name in taken)
            raise ValueError(
                f"{format.input_name}: later rows have a field {clash!r}, which the first "
                "rows were given as a score; rename it, or choose `columns`"
            )
        yield _spliced(taken.lines, scored, score_names)


class _FieldNames:
    """The names that any of some objects have. Only lines that mention a name are parsed."""

    def __init__(self, objects: pa.Array) -> None:
        self._objects = objects
        self.lines = _strings(objects)

    def __contains__(self, name: Any) -> bool:
        return self.has_any((name,))

    def has_any(self, names: tuple[str, ...]) -> bool:
        data, offsets = self.lines
        row = -1
        while (at := find_words(data, int(offsets[row + 1]), _written(names))) >= 0:
            row = int(np.searchsorted(offsets, at, "right")) - 1
            if dict(members(self._objects[row].as_py())).keys() & names:
                return True
        return False


@lru_cache
def _written(names: tuple[str, ...], form: str = "%s") -> Strings:
    return _strings(arrays.from_bytes([(form % json_name(name)).encode() for name in names]))


def _strings(array: pa.Array) -> Strings:
    offsets = arrays.offsets(array).astype(np.int64)
    data = np.frombuffer(memoryview(array.buffers()[2] or b"").toreadonly(), np.uint8, offsets[-1])
    return Strings(data, offsets)


def _spliced(lines: Strings, scored: Scored, names: tuple[str, ...]) -> pa.Buffer:
    """Put the scores before each line's closing brace, leaving the rest as it was written."""
    columns = list(scored.columns.values())
    if scored.keep is None:
        rows = np.arange(len(lines.offsets) - 1)
        room = len(lines.data)
    else:
        rows = np.flatnonzero(scored.keep)
        room = int(np.sum(lines.offsets[rows + 1] - lines.offsets[rows]))
        kept = arrays.to_arrow(rows)
        columns = [column.take(kept) for column in columns]
    prefixes = _written(names, ",%s:")
    values = _strings(pa.concat_arrays([json_values(Values(column)) for column in columns]))
    room += len(values.data) + len(rows) * (len(prefixes.data) + len("\n"))
    out = arrays.pooled(room, np.uint8)
    return pa.py_buffer(out[: splice(lines, rows, prefixes, values, out)])
