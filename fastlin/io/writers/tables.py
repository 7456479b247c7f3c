"""The columns of an output: those kept from the input, then the scores."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.arrays import Mask
from fastlin.io.batch import Batch
from fastlin.io.options import Column
from fastlin.io.readers.columns import locate
from fastlin.io.readers.fields import MAX_COLUMNS
from fastlin.io.writers.values import Values, json_columns, json_text

Named = list[tuple[str, Values]]
Columns = dict[str, Values]


class Scored(NamedTuple):
    """New columns for a batch's rows, and which rows to write."""

    columns: dict[str, pa.Array]
    keep: Mask | None = None


class Part(NamedTuple):
    """Rows to write."""

    inputs: Named
    scores: Columns

    @property
    def rows(self) -> int:
        return len(next(iter(self.scores.values())).array)


def free_name(name: str, taken: Container[str]) -> str:
    names = (f"{name}_{i}" if i > 1 else name for i in count(1))
    return next(it for it in names if it not in taken)


def distinct(columns: Iterable[tuple[str, Values]]) -> Columns:
    found: Columns = {}
    for name, values in columns:
        found[free_name(name, found)] = values
    return found


def _below(values: Values) -> Named:
    if values.raw:
        return list(json_columns(values.array, MAX_COLUMNS).items())
    if pa.types.is_struct(values.array.type):
        fields = zip(values.array.type, values.array.flatten(), strict=True)
        return [(field.name, Values(array)) for field, array in fields]
    return []


def _all_columns(batch: Batch) -> Named:
    if batch.objects is not None:
        return _below(Values(batch.objects, raw=True))
    if (table := batch.columns) is None:
        return []
    columns = [Values(column.combine_chunks()) for column in table.columns]
    return list(zip(table.column_names, columns, strict=True))


def _with_nested(columns: Named, wanted: list[str]) -> Named:
    """Add the fields inside those that a dotted name goes through."""
    found = list(columns)
    for name, values in found:
        if any(it.casefold().startswith(f"{name.casefold()}.") for it in wanted):
            found += [(f"{name}.{field}", inner) for field, inner in _below(values)]
    return found


class Keeper:
    """Takes the chosen columns from each batch. The first rows must have them all."""

    def __init__(self, chosen: list[Column] | None, file: str) -> None:
        self._chosen, self._file = chosen, file
        self._names: list[str] | None = None

    def part(self, batch: Batch, scored: Scored) -> Part:
        part = Part(self._inputs(batch), {k: Values(v) for k, v in scored.columns.items()})
        if scored.keep is None:
            return part
        mask = arrays.to_arrow(scored.keep)
        inputs = [(name, it._replace(array=it.array.filter(mask))) for name, it in part.inputs]
        return Part(inputs, {k: Values(v.array.filter(mask)) for k, v in part.scores.items()})

    def _inputs(self, batch: Batch) -> Named:
        columns = [] if self._chosen == [] else _all_columns(batch)
        if self._chosen is None or not columns:
            return columns
        found = distinct(_with_nested(columns, self._names or list(map(str, self._chosen))))
        if self._names is None:
            names = list(found)
            self._names = [names[locate(it, names, "columns", self._file)] for it in self._chosen]
        absent = Values(pa.nulls(batch.rows))
        return [(name, found.get(name, absent)) for name in dict.fromkeys(self._names)]


def _replayed(spool: BinaryIO, parts: int) -> Iterator[tuple[Columns, Columns]]:
    spool.seek(0)
    return (pickle.load(spool) for _ in range(parts))


def _common_type(kinds: set[pa.DataType | None], columns: Iterator[Values]) -> pa.DataType | None:
    """A type that holds every value, or None, which is raw JSON."""
    kinds = kinds - {pa.null()} or kinds
    if len(kinds) == 1 or None in kinds:
        return None if None in kinds else kinds.pop()
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("", it)]) for it in sorted(kinds, key=str)]
        kind = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        for values in columns:
            values.array.cast(kind)  # It raises if a value would change.
        return kind
    return None


def _conformed(values: Values | None, kind: pa.DataType | None, rows: int) -> Values:
    values = values or Values(pa.nulls(rows))
    return Values(json_text(values), raw=True) if kind is None else Values(values.array.cast(kind))


def unified(parts: Iterable[Part], folder: str | None) -> Iterator[Part]:
    """Give every part the same columns. They wait on disk until the last has been seen."""
    kinds: dict[str, set[pa.DataType | None]] = defaultdict(set)
    with tempfile.TemporaryFile(dir=folder) as spool:
        total = 0
        for part in parts:
            inputs, total = distinct(part.inputs), total + 1
            for name, values in inputs.items():
                kinds[name].add(None if values.raw else values.array.type)
            if len(kinds) > MAX_COLUMNS:
                raise ValueError(f"the rows have over {MAX_COLUMNS:,} fields; choose --columns")
            pickle.dump((inputs, part.scores), spool, protocol=5)
        common = {}
        for name, seen in kinds.items():
            columns = (it[name] for it, _ in _replayed(spool, total) if name in it)
            common[name] = _common_type(seen, columns)
        for inputs, scores in _replayed(spool, total):
            rows = Part([], scores).rows
            yield Part([(k, _conformed(inputs.get(k), v, rows)) for k, v in common.items()], scores)
