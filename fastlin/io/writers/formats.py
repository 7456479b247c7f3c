"""Which writer an output needs."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.compression import compressing
from fastlin.io.writers.delimited import delimited_lines
from fastlin.io.writers.jsonl import json_lines
from fastlin.io.writers.parquet import write_parquet
from fastlin.io.writers.schema import with_common_schema
from fastlin.io.writers.tables import ColumnSelector, OutputBatch, OutputFormat, Scored
from fastlin.io.writers.values import Values, plain_text, typed


def write_rows(
    file: BinaryIO,
    pairs: Iterable[tuple[Batch, Scored]],
    format: OutputFormat,
    on_table: Callable[[], object] | None = None,
) -> None:
    """Write batches with their scores. There is at least one, though it may be empty.

    `on_table` is called for each batch of a table, which may be long after all have been read.
    """
    tables = _table_batches(pairs, format, on_table)
    if format.name == "parquet":
        write_parquet(file, tables)
        return
    batches_of_lines: Iterator[pa.Buffer]
    if format.name == "jsonl":
        batches_of_lines = json_lines(pairs, format)
    else:
        batches_of_lines = map(arrays.content, delimited_lines(tables, format))
    with compressing(file, format.codec) as sink:
        for lines in batches_of_lines:
            sink.write(lines)
            file.flush()


def _table_batches(
    pairs: Iterable[tuple[Batch, Scored]],
    format: OutputFormat,
    on_table: Callable[[], object] | None,
) -> Iterator[OutputBatch]:
    """Batches that all have the same columns: typed for Parquet, and as text for CSV and TSV."""
    selector = ColumnSelector(format)
    convert = typed if format.name == "parquet" else _as_text
    batches = (selector.select(batch, scored).map_inputs(convert) for batch, scored in pairs)
    fixed = format.fixed_columns
    for batch in batches if fixed else with_common_schema(batches, format.spill_folder):
        if on_table:
            on_table()
        yield batch


def _as_text(values: Values) -> Values:
    return values._replace(array=plain_text(values), is_json=False)
