"""Parquet's row groups as tables of a few megabytes, however much larger they are than on disk."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastlin.io.streams import MAX_ROW_BYTES, PIECE_BYTES, TOO_LONG

_STEP_ROWS = 1024
_GROWTH = 8
_CELL_BYTES = 32  # More than a cell's offsets and flags take.
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}

Sized = tuple[pa.RecordBatch, int]


def tables(file: pq.ParquetFile, columns: list[str] | None, name: str) -> Iterator[pa.Table]:
    """A file with no rows gives one empty table."""
    held, total, rows = [], 0, 0
    for part, size in _parts(file, columns):
        if len(part) == 1 and size > MAX_ROW_BYTES + _CELL_BYTES * part.num_columns:
            raise ValueError(f"{name}, row {rows + 1}: {TOO_LONG}; split it")
        held.append(part)
        total, rows = total + size + 8 * len(part), rows + len(part)
        if total >= PIECE_BYTES:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held or file.metadata.num_rows == 0:
        yield pa.Table.from_batches(held) if held else _unviewed(file.schema_arrow).empty_table()


def _parts(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[Sized]:
    """A long text that recurs is stored once, so steps start small and follow what they find."""
    step, schema, views, coded = 1, None, False, False
    for group in range(file.num_row_groups):
        about = file.metadata.row_group(group)
        most = min(_STEP_ROWS, PIECE_BYTES * about.num_rows // max(about.total_byte_size, 1))
        for part in file.iter_batches(max(1, min(step, most)), [group], columns, use_threads=False):
            if schema is None:
                schema = _unviewed(part.schema)
                views, coded = schema != part.schema, "dictionary<" in str(schema.types)
            part = part.cast(schema) if views else part
            size = _size(part, coded)
            step = max(1, min(most, _GROWTH * step, PIECE_BYTES * len(part) // max(size, 1)))
            file.reader.set_batch_size(step)
            yield from _halved(part, size, coded)


def _halved(part: pa.RecordBatch, size: int, coded: bool) -> Iterator[Sized]:
    if len(part) <= 1 or size <= 2 * PIECE_BYTES:
        yield part, size
        return
    for half in part[: len(part) // 2], part[len(part) // 2 :]:
        yield from _halved(half, _size(half, coded), coded)


def _size(part: pa.RecordBatch, coded: bool) -> int:
    return sum(map(_decoded_size, part.columns)) if coded else int(part.nbytes)


def _decoded_size(array: pa.Array) -> int:
    """Its bytes once each dictionary's values stand in their rows."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):  # Arrow keeps only those of strings and bytes.
        sizes = pc.binary_length(array.dictionary).take(array.indices)
        return 4 * len(array) + (pc.sum(sizes).as_py() or 0)
    if types.is_struct(kind):
        return sum(map(_decoded_size, array.flatten()))
    if types.is_list(kind) or types.is_large_list(kind):
        return 4 * len(array) + _decoded_size(array.flatten())
    return int(array.nbytes)


def _unviewed(schema: pa.Schema) -> pa.Schema:
    """Arrow can't filter views of strings. Parquet stores them as it does other strings."""
    return pa.schema(map(_plain_field, schema), schema.metadata)


def _plain_field(field: pa.Field) -> pa.Field:
    kind, types = field.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        plain = _plain_field(field.with_type(kind.storage_type))
        return field if plain.type == kind.storage_type else plain.remove_metadata()
    if types.is_fixed_size_list(kind):
        kind = pa.list_(_plain_field(kind.value_field), kind.list_size)
    elif types.is_struct(kind):
        kind = pa.struct(map(_plain_field, kind))
    elif types.is_map(kind):
        kind = pa.map_(
            _plain_field(kind.key_field), _plain_field(kind.item_field), kind.keys_sorted
        )
    elif types.is_list(kind) or types.is_large_list(kind):
        kind = (pa.list_ if types.is_list(kind) else pa.large_list)(_plain_field(kind.value_field))
    return field.with_type(_UNVIEWED.get(kind.id, kind))
