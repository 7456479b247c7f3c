"""Parquet's row groups as tables of a few megabytes, however much larger they are than on disk."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastlin.io.streams import MAX_ROW_BYTES, PIECE_BYTES, TOO_LONG

_STEP_ROWS = 1024
_GROWTH = 8
_CELL_BYTES = 32  # More than a cell's offsets and flags take.
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


class _Part(NamedTuple):
    rows: pa.RecordBatch
    size: int  # In memory.
    # It starts a row group with dictionaries. Joined to the last one's, they might have more values
    # than their indices can count.
    starts_a_table: bool = False


def tables(file: pq.ParquetFile, columns: list[str] | None, name: str) -> Iterator[pa.Table]:
    """A file with no rows gives one empty table."""
    held: list[pa.RecordBatch] = []
    held_bytes = rows = 0
    for part, size, starts_a_table in _parts(file, columns):
        if held and starts_a_table:
            yield _joined(held)
            held, held_bytes = [], 0
        if len(part) == 1 and size > MAX_ROW_BYTES + _CELL_BYTES * part.num_columns:
            raise ValueError(f"{name}, row {rows + 1}: {TOO_LONG}; split it")
        held.append(part)
        held_bytes += size + 8 * len(part)  # Even a row of nulls takes room later on.
        rows += len(part)
        if held_bytes >= PIECE_BYTES:
            yield _joined(held)
            held, held_bytes = [], 0
    if held or file.metadata.num_rows == 0:
        yield _joined(held) if held else _unviewed(file.schema_arrow).empty_table()


def _joined(parts: list[pa.RecordBatch]) -> pa.Table:
    """In one chunk, so that neither the scorer nor the writer has to copy it."""
    return pa.Table.from_batches(parts).combine_chunks()


def byte_ranges(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[tuple[int, int]]:
    """Where these columns lie in the file, in every row group."""
    paths = file.reader.column_paths
    leaves = [i for i, path in enumerate(paths) if columns is None or path[0] in columns]
    for group in range(file.num_row_groups):
        for chunk in map(file.metadata.row_group(group).column, leaves):
            start = min(
                filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]), default=0
            )
            yield start, start + chunk.total_compressed_size


def _parts(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[_Part]:
    """Each row group's rows, a step at a time, with their size in memory.

    A long text that recurs is stored once, so the size on disk says too little: steps start at one
    row, and grow as far as the rows that they find allow.
    """
    step = 1
    schema = None
    has_views = has_dictionaries = False
    for group in range(file.num_row_groups):
        metadata = file.metadata.row_group(group)
        max_step = min(_STEP_ROWS, _rows_per_piece(metadata.num_rows, metadata.total_byte_size))
        is_first = True
        for part in file.iter_batches(min(step, max_step), [group], columns, use_threads=False):
            if schema is None:
                schema = _unviewed(part.schema)
                has_views = schema != part.schema
                has_dictionaries = "dictionary<" in str(schema.types)
            if has_views:
                part = part.cast(schema)
            size = _size(part, has_dictionaries)
            step = min(max_step, _GROWTH * step, _rows_per_piece(len(part), size))
            file.reader.set_batch_size(step)
            for half in _halved(part, size, has_dictionaries):
                yield half._replace(starts_a_table=is_first and has_dictionaries)
                is_first = False


def _rows_per_piece(rows: int, size: int) -> int:
    return max(1, PIECE_BYTES * rows // max(size, 1))


def _halved(part: pa.RecordBatch, size: int, has_dictionaries: bool) -> Iterator[_Part]:
    if len(part) <= 1 or size <= 2 * PIECE_BYTES:
        yield _Part(part, size)
        return
    for half in part[: len(part) // 2], part[len(part) // 2 :]:
        yield from _halved(half, _size(half, has_dictionaries), has_dictionaries)


def _size(part: pa.RecordBatch, has_dictionaries: bool) -> int:
    return sum(map(_decoded_size, part.columns)) if has_dictionaries else int(part.nbytes)


def _decoded_size(array: pa.Array) -> int:
    """Its bytes once each dictionary's values stand in their rows."""
    kind = array.type
    if pa.types.is_dictionary(kind):  # Arrow keeps only those of strings and bytes.
        sizes = pc.binary_length(array.dictionary).take(array.indices)
        return 4 * len(array) + (pc.sum(sizes).as_py() or 0)
    if pa.types.is_struct(kind):
        return sum(map(_decoded_size, array.flatten()))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return 4 * len(array) + _decoded_size(array.flatten())
    return int(array.nbytes)


def _unviewed(schema: pa.Schema) -> pa.Schema:
    """Arrow can't filter views of strings. Parquet stores them as it does other strings."""
    return pa.schema(map(_plain_field, schema), schema.metadata)


def _plain_field(field: pa.Field) -> pa.Field:
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType):
        plain = _plain_field(field.with_type(kind.storage_type))
        return field if plain.type == kind.storage_type else plain.remove_metadata()
    if pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_plain_field(kind.value_field), kind.list_size)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_plain_field, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(
            _plain_field(kind.key_field), _plain_field(kind.item_field), kind.keys_sorted
        )
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make_list = pa.list_ if pa.types.is_list(kind) else pa.large_list
        kind = make_list(_plain_field(kind.value_field))
    return field.with_type(_UNVIEWED.get(kind.id, kind))
