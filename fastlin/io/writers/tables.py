"""The columns of an output: those kept from the input, then the scores.

A table needs the same columns in every batch. Those of JSONL, or of several files, can differ, so
`with_common_schema` holds such batches back until it has seen them all.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Mask
from fastlin.io.batch import Batch
from fastlin.io.options import WriteOptions, listed
from fastlin.io.readers.column_names import locate
from fastlin.io.readers.fields import MAX_COLUMNS
from fastlin.io.writers.spill import Spill
from fastlin.io.writers.values import ABSENT, Values, fits_parquet, json_columns, json_text
from fastlin.messages import Option

NamedColumns = list[tuple[str, Values]]  # In CSV, two may have one name.
ColumnType: TypeAlias = pa.DataType | None  # None is JSON text, which can hold any value.


class Rows(NamedTuple):
    """A batch, the columns to add to it, and which of its rows to write."""

    batch: Batch
    added: dict[str, pa.Array]
    keep: Mask | None = None


class OutputFormat(NamedTuple):
    """How to write one output."""

    name: str  # One of `OUTPUT_FORMATS`.
    codec: str | None
    options: WriteOptions = WriteOptions()
    quoted: bool = False  # Whether TSV may quote.
    fixed_columns: bool = True  # Whether every batch has the same columns.
    spill_folder: str | None = None  # Where rows wait until every column is known.
    input_name: str = "the input"  # For messages.


class OutputBatch(NamedTuple):
    """Rows to write."""

    inputs: NamedColumns
    scores: dict[str, Values]

    @property
    def rows(self) -> int:
        return len(next(iter(self.scores.values())).array)

    def columns(self) -> dict[str, Values]:
        return with_distinct_names([*self.inputs, *self.scores.items()])

    def map_inputs(self, function: Callable[[Values], Values]) -> "OutputBatch":
        return self._replace(inputs=[(name, function(values)) for name, values in self.inputs])

    def where(self, keep: Mask) -> "OutputBatch":
        mask = arrays.to_arrow(keep)
        new_rows = np.cumsum(keep) - 1

        def filtered(values: Values) -> Values:
            if values.sparse_rows is None:
                return values._replace(array=values.array.filter(mask))
            is_kept = keep[values.sparse_rows]
            array = values.array.filter(arrays.to_arrow(is_kept))
            return values._replace(array=array, sparse_rows=new_rows[values.sparse_rows[is_kept]])

        scores = {name: filtered(values) for name, values in self.scores.items()}
        return self.map_inputs(filtered)._replace(scores=scores)

    def dense(self) -> "OutputBatch":
        return self.map_inputs(lambda values: values.dense(0, self.rows))


WriteTable = Callable[[OutputBatch], None]


def free_name(name: str, *taken: Container[str]) -> str:
    """
    >>> free_name("score", ["score", "score_2"])
    'score_3'
    """
    candidates = (f"{name}_{i}" if i > 1 else name for i in count(1))
    return next(it for it in candidates if not any(it in names for names in taken))


def with_distinct_names(columns: Iterable[tuple[str, Values]]) -> dict[str, Values]:
    found: dict[str, Values] = {}
    for name, values in columns:
        found[free_name(name, found)] = values
    return found


class ColumnSelector:
    """Takes the columns that the `columns` option names. The first batch must have them all."""

    def __init__(self, format: OutputFormat) -> None:
        wanted = format.options.columns
        self._wanted = None if wanted is None else listed(wanted)
        self._input_name = format.input_name
        self._names: list[str] | None = None  # The wanted columns, as the first batch spells them.

    def select(self, rows: Rows) -> OutputBatch:
        scores = {name: Values(array) for name, array in rows.added.items()}
        output = OutputBatch(self._input_columns(rows.batch), scores)
        return output if rows.keep is None else output.where(rows.keep)

    def _input_columns(self, batch: Batch) -> NamedColumns:
        columns = [] if self._wanted == [] else _all_columns(batch)
        if self._wanted is None or not columns:
            return columns
        found = _with_nested(columns, self._names or list(map(str, self._wanted)), batch.rows)
        if self._names is None:
            names = list(found)
            places = [locate(column, names, "columns", self._input_name) for column in self._wanted]
            self._names = [names[place] for place in dict.fromkeys(places)]
        return [(name, found.get(name, ABSENT)) for name in self._names]


def columns_of(batch: Batch, dotted_name: str) -> dict[str, Values]:
    """All of a batch's columns, and those that a name such as `meta.url` leads to."""
    return _with_nested(_all_columns(batch), [dotted_name], batch.rows)


def _all_columns(batch: Batch) -> NamedColumns:
    if batch.objects is not None:
        return _fields(Values(batch.objects, is_json=True))
    if batch.columns is None:
        return []
    columns = [Values(arrays.whole(column)) for column in batch.columns.columns]
    return list(zip(batch.columns.column_names, columns, strict=True))


def _fields(values: Values) -> NamedColumns:
    """The columns inside a column of JSON objects or of structs."""
    if values.is_json:
        return list(json_columns(values.array, MAX_COLUMNS).items())
    if pa.types.is_struct(values.array.type):
        fields = zip(values.array.type, values.array.flatten(), strict=True)
        return [(field.name, Values(array)) for field, array in fields]
    return []


def _with_nested(columns: NamedColumns, dotted_names: list[str], rows: int) -> dict[str, Values]:
    """Add the fields of each column that a name such as `meta.url` goes through."""
    found = list(columns)
    for name, values in found:  # It also visits those that it adds.
        if any(dotted.casefold().startswith(f"{name.casefold()}.") for dotted in dotted_names):
            fields = _fields(values.dense(0, rows))
            found += [(f"{name}.{field}", inner) for field, inner in fields]
    return with_distinct_names(found)


@contextmanager
def with_common_schema(write: WriteTable, folder: str | None) -> Iterator[WriteTable]:
    """Give every batch the same columns. They wait in `folder` until the block ends."""
    types_seen: dict[str, set[ColumnType]] = defaultdict(set)

    def hold(batch: OutputBatch) -> None:
        inputs = with_distinct_names(batch.inputs)
        for name, values in inputs.items():
            types_seen[name].add(None if values.is_json else values.array.type)
        if len(types_seen) > MAX_COLUMNS:
            problem = f"the rows have over {MAX_COLUMNS:,} fields; choose "
            raise ValueError(problem + Option("columns"))
        spill.add(batch._replace(inputs=list(inputs.items())))

    with closing(Spill(folder)) as spill:
        yield hold
        schema = {name: _common_type(types) for name, types in types_seen.items()}
        widened = {name for name, types in types_seen.items() if len(types - {pa.null()}) > 1}
        for batch in spill if widened else ():
            for name, values in batch.inputs:
                if name in widened and not _holds(schema[name], values):
                    schema[name] = _wider(schema[name])
        for batch in spill:
            present = dict(batch.inputs)
            columns = [(name, _cast(present.get(name, ABSENT), schema[name])) for name in schema]
            write(batch._replace(inputs=columns))


def _common_type(types: set[ColumnType]) -> ColumnType:
    types = types - {pa.null()} or types
    if None in types:
        return None
    if len(types) == 1:
        return next(iter(types))
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("", each)]) for each in sorted(types, key=str)]
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        return common if fits_parquet(common) else None
    return None


def _holds(column_type: ColumnType, values: Values) -> bool:
    """Whether no value would change, as a large integer does when it becomes a float."""
    try:
        if column_type is not None:
            values.array.cast(column_type)
    except pa.ArrowException:
        return False
    return True


def _wider(column_type: ColumnType) -> ColumnType:
    """The type to fall back on. Nanoseconds span only 1677 to 2262, and microseconds any year."""
    if column_type is not None and pa.types.is_timestamp(column_type):
        return pa.timestamp("us", column_type.tz)
    return None


def _cast(values: Values, column_type: ColumnType) -> Values:
    if column_type is None:
        return values._replace(array=json_text(values), is_json=True)
    if values.array.type == column_type:
        return values
    options = pc.CastOptions(column_type, allow_time_truncate=True)
    return values._replace(array=values.array.cast(options=options))
