"""Parquet, in tables of a few megabytes, however much larger its rows are in memory than on disk.

Only the columns that are needed are read. A partition's folder, such as `label=spam`, is a column.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from os.path import abspath
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastlin.io import arrays
from fastlin.io.batch import Faults, Parsed, Request
from fastlin.io.filesystems import holder_of
from fastlin.io.filesystems.paths import OpenFile, decoded, is_url, shown, without_secrets
from fastlin.io.filesystems.ranges import RangeReader
from fastlin.io.options import FORMAT, LABEL, TEXT, ReadOptions, conditions, listed, model_fields
from fastlin.io.readers.column_names import is_reached_into, usual_label
from fastlin.io.readers.columns import choose_columns
from fastlin.io.streams import MAX_ROW_BYTES, PIECE_BYTES, TOO_LONG

Keys = tuple[str, ...]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_STEP_ROWS = 1024
_GROWTH = 8
_CELL_BYTES = 32  # More than a cell's offsets and flags take.
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def _leaves(fields: Iterable[pa.Field], options: ReadOptions, above: Keys = ()) -> Iterator[Keys]:
    for field in fields:
        keys = (*above, field.name)
        kind = field.type
        while arrays.is_list(kind) and is_reached_into(keys, options):
            kind = kind.value_type
        yield from _leaves(kind, options, keys) if pa.types.is_struct(kind) else [keys]


def _nested(column: pa.Array, keys: Keys) -> pa.Array:
    """A field of the column's objects. Of a list of objects, it is the list of their values."""
    if not keys:
        return column
    if not arrays.is_list(column.type):
        return _nested(pc.struct_field(column, [keys[0]]), keys[1:])
    values = _nested(column.flatten(), keys)
    if arrays.is_list(values.type):
        values, sizes = values.flatten(), arrays.item_counts(values)
    else:
        values, sizes = values.drop_null(), arrays.to_numpy(values.is_valid(), bool)
    lists = arrays.regrouped(values, arrays.item_counts(column), sizes)
    return pc.if_else(column.is_valid(), lists, None)


def _open(source: pa.NativeFile, request: Request) -> pq.ParquetFile:
    """INT96 timestamps are read in microseconds, since nanoseconds span only 1677 to 2262.

    Those that are written out again keep their nanoseconds, if they have any and all fit.
    """
    options = {"buffer_size": 2**20, "pre_buffer": False, "page_checksum_verification": True}
    file = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)
    stamps = [column.path for column in file.schema if column.physical_type == "INT96"]
    if not (stamps and request.columns):
        return file
    finer = pq.ParquetFile(source, metadata=file.metadata, **options)
    has_nanoseconds = False
    for group in range(file.num_row_groups):
        exact = finer.read_row_group(group, stamps)
        try:
            has_nanoseconds |= file.read_row_group(group, stamps).cast(exact.schema) != exact
        except pa.ArrowInvalid:
            return file
    return finer if has_nanoseconds else file


def read_parquet(path: str, request: Request) -> Iterator[Parsed]:
    with ExitStack() as stack:
        opened = stack.enter_context(holder_of(path).open(path))  # Python's errors name the file.
        if isinstance(path, OpenFile) or is_url(path):
            source = pa.PythonFile(opened, "r")
        else:  # Arrow reads its own kind of file without the GIL.
            source = stack.enter_context(pa.OSFile(os.fsencode(path)))
        try:
            yield from _read(_open(source, request), opened, path, request)
        except MemoryError:  # Arrow's own is also an ArrowException.
            raise
        except (OSError, UnicodeError, KeyError, pa.ArrowException) as error:
            if getattr(error, "filename", None):  # The network failed, not the data.
                raise
            problem = f"the file is cut off, damaged or not Parquet ({str(error).strip()!r:.200})"
            raise OSError(f"{shown(path)}: {problem}; get it again, or check " + FORMAT) from None


def _partition(path: str, stored: list[str], request: Request) -> dict[str, str | None]:
    """The wanted columns, other than texts, that a writer moved to folders, as in `label=spam`."""
    options = request.options
    asked = listed(options.label)
    cells = *listed(options.category), *listed(options.number), *model_fields(options).cells
    named = {str(column).casefold() for column in [*asked, *conditions(options), *cells]}
    wanted = (named if asked else named | {"label"}) - set(map(str.casefold, stored))
    moved = {}
    parts = decoded(without_secrets(path)).split("/") if is_url(path) else Path(abspath(path)).parts
    for folder in [] if isinstance(path, OpenFile) else reversed(parts[:-1]):
        key, equals, value = (unquote(os.fsencode(it)) for it in folder.partition("="))
        if not equals or key.casefold() not in wanted:
            continue
        wanted.remove(key.casefold())
        if key.casefold() in named or not (rival := usual_label(stored)):
            moved[key] = None if value == _NULL_PARTITION else value
        elif request.labelled is not False:
            doubt = f"labels are read from the column {rival!r}, not from the {key}= folders"
            request.notes.warn(f"{doubt}; pass " + LABEL + " to choose")
    return moved


def _read(file: pq.ParquetFile, opened: BinaryIO, path: str, request: Request) -> Iterator[Parsed]:
    name = shown(path)
    moved = _partition(path, file.schema_arrow.names, request)
    keys = [*_leaves(file.schema_arrow, request.options), *((key,) for key in moved)]
    outside_lists = list(_leaves(file.schema_arrow, ReadOptions()))
    names = [".".join(path_of_field) for path_of_field in keys]
    choice = choose_columns(names, request, name)
    chosen = [*choice.texts, *choice.labels, *choice.fields, *choice.conditions.values()]
    used = [keys[i][0] for i in chosen if keys[i][0] not in moved]
    columns = None if request.columns else list(dict.fromkeys(used))
    size = opened.seek(0, os.SEEK_END)
    if isinstance(opened, RangeReader):
        opened.expect(_byte_ranges(file, columns))
    done = 0
    total = file.metadata.num_rows
    for table in _tables(file, columns, name):
        places = done + 1 + np.arange(len(table))
        done += len(table)
        faults: Faults = {}
        whole = table
        for key, value in moved.items():
            whole = whole.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        found = {i: _nested(arrays.whole(whole[keys[i][0]]), keys[i][1:]) for i in chosen}
        for i in {*choice.texts, *choice.fields[: len(choice.read.fields.text)]}:
            if arrays.is_list(found[i].type) and keys[i] not in outside_lists:
                found[i] = pc.binary_join(found[i].cast(pa.list_(pa.string())), "\n")
            found[i] = _text(found[i], names[i], places, faults, name)
        batch = choice.batch(found.__getitem__)
        if batch.labels is not None:
            batch.labels.validate(full=True)
        batch = batch._replace(columns=table if request.columns else None)
        yield Parsed(batch, places, faults, size * done // max(total, done, 1), unit="row")
    if done != total:
        raise OSError(f"it has {done:,} of its {total:,} rows")


def _text(column: pa.Array, field: str, places: arrays.Ints, faults: Faults, name: str) -> pa.Array:
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if pa.types.is_nested(column.type):
        raise ValueError(f"{name}: {field!r} holds lists, not text; pass another " + TEXT)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.cast(pa.large_binary()).take(column.indices)
    texts = column.cast(options=pc.CastOptions(pa.string(), allow_invalid_utf8=True))
    if not arrays.is_utf8(texts):
        bad = places[~arrays.are_utf8(texts)].tolist()
        faults |= dict.fromkeys(bad, "the text is not valid UTF-8; write the file again")
    return texts


def _tables(file: pq.ParquetFile, columns: list[str] | None, name: str) -> Iterator[pa.Table]:
    """Steps joined into one chunk, so that no one has to copy it. No rows give one empty table."""
    held: list[pa.RecordBatch] = []
    held_bytes = rows = 0
    for group in range(file.num_row_groups):
        for step, size in _steps(file, group, columns, first_rows=len(held[-1]) if held else 1):
            if len(step) == 1 and size > MAX_ROW_BYTES + _CELL_BYTES * step.num_columns:
                raise ValueError(f"{name}, row {rows + 1}: {TOO_LONG}; split it")
            held.append(step)
            held_bytes += size + 8 * len(step)  # Even a row of nulls takes room later on.
            rows += len(step)
            if held_bytes >= PIECE_BYTES:
                yield pa.Table.from_batches(held).combine_chunks()
                held, held_bytes = [], 0
        # The dictionaries of two groups may have more values than their indices can count.
        if held and (group + 1 == file.num_row_groups or _has_dictionaries(held[0].schema)):
            yield pa.Table.from_batches(held).combine_chunks()
            held, held_bytes = [], 0
    if file.metadata.num_rows == 0:
        yield _unviewed(file.schema_arrow).empty_table()


def _steps(
    file: pq.ParquetFile, group: int, columns: list[str] | None, first_rows: int
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """A row group's rows, some at a time, with their size in memory.

    A long text that recurs is stored once, so the size on disk says too little: steps start small,
    and grow as far as the rows that they find allow.
    """
    metadata = file.metadata.row_group(group)
    most = min(_STEP_ROWS, PIECE_BYTES * metadata.num_rows // max(metadata.total_byte_size, 1))
    rows = max(1, min(first_rows, most))
    schema = None
    for step in file.iter_batches(rows, [group], columns, use_threads=False):
        if schema is None:
            schema = _unviewed(step.schema)
            has_views, has_dictionaries = schema != step.schema, _has_dictionaries(schema)
        waiting = [step.cast(schema) if has_views else step]
        while waiting:
            part = waiting.pop()
            size = sum(map(_decoded_size, part.columns)) if has_dictionaries else part.nbytes
            if len(part) > 1 and size > 2 * PIECE_BYTES:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
            else:
                yield part, size
        rows = max(1, min(most, _GROWTH * rows, PIECE_BYTES * len(part) // max(size, 1)))
        file.reader.set_batch_size(rows)


def _has_dictionaries(schema: pa.Schema) -> bool:
    return "dictionary<" in str(schema.types)


def _byte_ranges(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[tuple[int, int]]:
    """Where these columns lie in the file, in every row group."""
    paths = file.reader.column_paths
    leaves = [i for i, path in enumerate(paths) if columns is None or path[0] in columns]
    for group in range(file.num_row_groups):
        for chunk in map(file.metadata.row_group(group).column, leaves):
            pages = chunk.dictionary_page_offset, chunk.data_page_offset
            start = min(filter(None, pages), default=0)
            yield start, start + chunk.total_compressed_size


def _decoded_size(array: pa.Array) -> int:
    """An array's bytes once each dictionary's values stand in their rows."""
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
    """The schema with plain strings in place of views of strings, which Arrow can't filter."""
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
