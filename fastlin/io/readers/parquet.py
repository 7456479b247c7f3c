"""Parquet."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastlin.io import arrays
from fastlin.io.batch import Batch, Faults, Parsed, Request, decodes, joined
from fastlin.io.filesystems import holder_of
from fastlin.io.filesystems.paths import OpenFile, is_url, without_secrets
from fastlin.io.filesystems.ranges import RangeReader
from fastlin.io.options import listed
from fastlin.io.readers.columns import choose_columns, identify, usual_label
from fastlin.io.readers.labels.cells import side_by_side
from fastlin.io.readers.row_groups import byte_ranges, tables
from fastlin.io.streams import shown

Keys = tuple[str, ...]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def leaves(fields: Iterable[pa.Field], above: Keys = ()) -> Iterator[Keys]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from leaves(field.type, (*above, field.name))
        else:
            yield (*above, field.name)


def nested(table: pa.Table, keys: Keys) -> pa.Array:
    column = arrays.whole(table[keys[0]])
    return pc.struct_field(column, list(keys[1:])) if keys[1:] else column


def read_parquet(path: str, request: Request) -> Iterator[Parsed]:
    with ExitStack() as stack:
        opened = stack.enter_context(holder_of(path).open(path))  # Python's errors name the file.
        if isinstance(path, OpenFile) or is_url(path):
            source = pa.PythonFile(opened, "r")
        else:  # Arrow reads its own kind of file without the GIL.
            source = stack.enter_context(pa.OSFile(os.fsencode(path)))
        try:
            file = pq.ParquetFile(
                source, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
            yield from _read(file, opened, path, request)
        except MemoryError:  # Arrow's own is also an ArrowException.
            raise
        except (OSError, UnicodeError, KeyError, pa.ArrowException) as error:
            if getattr(error, "filename", None):  # The network failed, not the data.
                raise
            problem = f"the file is cut off, damaged or not Parquet ({str(error).strip()!r:.200})"
            raise OSError(f"{shown(path)}: {problem}; get it again, or check `format`") from None


def _folders(path: str) -> list[str]:
    """The names of the folders that hold a file, from the inside out."""
    if isinstance(path, OpenFile):
        return []
    parts = without_secrets(path).split("/") if is_url(path) else Path(os.path.abspath(path)).parts
    return list(reversed(parts[:-1]))


def _partition(path: str, stored: list[str], request: Request) -> dict[str, str | None]:
    """The label's column, if a writer that partitioned by it moved it to a folder, `label=spam`."""
    asked = listed(request.options.label)
    wanted = str(asked[0]).casefold() if asked else "label"
    if len(asked) > 1 or wanted in map(str.casefold, stored):
        return {}
    for folder in _folders(path):
        key, equals, value = (unquote(os.fsencode(it)) for it in folder.partition("="))
        if equals and key.casefold() == wanted:
            if asked or not (rival := usual_label(stored)):
                return {key: None if value == _NULL_PARTITION else value}
            if request.labelled is not False:
                doubt = f"labels are read from the column {rival!r}, not from the {key}= folders"
                request.notes.warn(f"{doubt}; pass `label` to choose")
    return {}


def _read(file: pq.ParquetFile, opened: BinaryIO, path: str, request: Request) -> Iterator[Parsed]:
    name = shown(path)
    moved = _partition(path, file.schema_arrow.names, request)
    keys = [*leaves(file.schema_arrow), *((key,) for key in moved)]
    names = [".".join(path_of_field) for path_of_field in keys]
    text_places, label_places = choose_columns(names, request, name)
    used = [keys[i][0] for i in text_places + label_places if keys[i][0] not in moved]
    columns = None if request.columns else list(dict.fromkeys(used))
    size = opened.seek(0, os.SEEK_END)
    if isinstance(opened, RangeReader):
        opened.expect(byte_ranges(file, columns))
    done = 0
    total = file.metadata.num_rows
    for table in tables(file, columns, name):
        places = done + 1 + np.arange(len(table))
        done += len(table)
        faults: Faults = {}
        whole = table
        for key, value in moved.items():
            whole = whole.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        text = joined([_text(whole, keys[i], places, faults, name) for i in text_places])
        label_columns = [nested(whole, keys[i]) for i in label_places]
        labels = side_by_side(label_columns, identify(label_places, names))
        if labels is not None:
            labels.validate(full=True)
        batch = Batch(text, labels=labels, columns=table if request.columns else None)
        yield Parsed(batch, places, faults, size * done // max(total, done, 1))
    if done != total:
        raise OSError(f"it has {done:,} of its {total:,} rows")


def _text(table: pa.Table, keys: Keys, places: arrays.Ints, faults: Faults, name: str) -> pa.Array:
    column = nested(table, keys)
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if pa.types.is_nested(column.type):
        raise ValueError(f"{name}: {'.'.join(keys)!r} holds lists, not text; pass another `text`")
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.cast(pa.large_binary()).take(column.indices)
    texts = column.cast(options=pc.CastOptions(pa.string(), allow_invalid_utf8=True))
    if not arrays.is_utf8(texts):
        bad = places[~decodes(texts)].tolist()
        faults |= dict.fromkeys(bad, "the text is not valid UTF-8; write the file again")
    return texts
