"""One schema for batches whose columns differ, as those of JSONL or of several files do."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

import pyarrow as pa

from fastlin.io.readers.fields import MAX_COLUMNS
from fastlin.io.writers.tables import OutputBatch, with_distinct_names
from fastlin.io.writers.values import ABSENT, Values, fits_parquet, json_text

ColumnType: TypeAlias = pa.DataType | None  # None is JSON text, which can hold any value.


def with_common_schema(batches: Iterable[OutputBatch], folder: str | None) -> Iterator[OutputBatch]:
    """Give every batch the same columns. They wait in `folder` until the last has been seen."""
    types_seen: dict[str, set[ColumnType]] = defaultdict(set)
    with tempfile.TemporaryFile(dir=folder) as spill:
        for batch in batches:
            inputs = with_distinct_names(batch.inputs)
            for name, values in inputs.items():
                types_seen[name].add(None if values.is_json else values.array.type)
            if len(types_seen) > MAX_COLUMNS:
                raise ValueError(f"the rows have over {MAX_COLUMNS:,} fields; choose `columns`")
            pickle.dump(batch._replace(inputs=list(inputs.items())), spill, protocol=5)
        end = spill.tell()

        def replay() -> Iterator[OutputBatch]:
            spill.seek(0)
            while spill.tell() < end:
                yield pickle.load(spill)

        schema = {name: _common_type(types) for name, types in types_seen.items()}
        widened = {name for name, types in types_seen.items() if len(types - {pa.null()}) > 1}
        for batch in replay() if widened else ():
            for name, values in batch.inputs:
                if name in widened and not _holds(schema[name], values):
                    schema[name] = None
        for batch in replay():
            yield _conformed(batch, schema)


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


def _conformed(batch: OutputBatch, schema: dict[str, ColumnType]) -> OutputBatch:
    present = dict(batch.inputs)
    inputs = [(name, _cast(present.get(name, ABSENT), schema[name])) for name in schema]
    return batch._replace(inputs=inputs)


def _cast(values: Values, column_type: ColumnType) -> Values:
    if column_type is None:
        return values._replace(array=json_text(values), is_json=True)
    if values.array.type == column_type:
        return values
    return values._replace(array=values.array.cast(column_type))
