"""Scored rows as JSONL, CSV, TSV or Parquet."""

import bz2
import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.options import WriteOptions, listed
from fastlin.io.writers.tables import Keeper, Part, Scored, distinct, free_name, unified
from fastlin.io.writers.values import (
    Values,
    concatenate,
    json_members,
    json_name,
    json_objects,
    members,
    plain_text,
    typed,
)

_ROW_GROUP_BYTES = 2**25
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+]?((\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|inf)$"


class Target(NamedTuple):
    name: str  # Of the input, for messages.
    format: str
    codec: str | None
    quoted: bool  # Whether TSV may quote.
    steady: bool  # Whether every batch has the same columns.
    folder: str | None  # For rows that wait, if they haven't.


class _KeptOpen(io.RawIOBase):
    """Arrow closes the file that it writes to; this one is its owner's to close."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


def _compressing(file: BinaryIO, codec: str | None) -> AbstractContextManager[Any]:
    if codec == "gzip":  # Arrow's is fixed at level 9, which is several times slower.
        return gzip.GzipFile("", "wb", 3, file, mtime=0)
    if codec == "bz2":
        return bz2.BZ2File(file, "wb")
    sink: AbstractContextManager[Any] = nullcontext(file)
    return pa.CompressedOutputStream(_KeptOpen(file), codec) if codec else sink


def write(
    file: BinaryIO, rows: Iterable[tuple[Batch, Scored]], target: Target, options: WriteOptions
) -> None:
    """Write batches with their scores. There is at least one, though it may be empty."""
    keeper = Keeper(None if options.columns is None else listed(options.columns), target.name)
    parts: Iterator[Part] = (keeper.part(*it) for it in rows)
    if target.format == "jsonl":
        pieces = _jsonl(rows, keeper, options, target.name)
    else:
        convert = typed if target.format == "parquet" else lambda it: Values(plain_text(it))
        parts = (Part([(k, convert(v)) for k, v in it.inputs], it.scores) for it in parts)
        parts = parts if target.steady else unified(parts, target.folder)
        if target.format == "parquet":
            return _write_parquet(file, parts)
        pieces = _delimited(parts, target, options)
    with _compressing(file, target.codec) as sink:
        for piece in pieces:
            sink.write(arrays.content(piece))
            file.flush()


def _jsonl(
    rows: Iterable[tuple[Batch, Scored]], keeper: Keeper, options: WriteOptions, file: str
) -> Iterator[pa.Array]:
    names: list[str] = []
    for batch, scored in rows:
        if batch.rows == 0:
            continue
        if batch.objects is None or options.columns is not None:
            part = keeper.part(batch, scored)
            yield json_objects(distinct([*part.inputs, *part.scores.items()]), "}\n")
            continue
        fields = _Fields(batch.objects)
        if clashes := [name for name in names if name in fields]:
            raise ValueError(
                f"{file}: later rows have a field {clashes[0]!r}, which the first rows were given "
                "as a score; rename it, or choose --columns"
            )
        names = names or [free_name(name, fields) for name in scored.columns]
        yield _spliced(
            batch.objects, dict(zip(names, scored.columns.values(), strict=True)), scored
        )


class _Fields:
    """The names that any of some objects have. Only lines that mention a name are parsed."""

    def __init__(self, objects: pa.Array) -> None:
        self._objects, self._data = objects, arrays.content(objects)
        self._quotes = arrays.find(self._data, b'"')

    def __contains__(self, name: Any) -> bool:
        mentions = arrays.find(self._data, json_name(name).encode(), self._quotes)
        rows = np.flatnonzero(arrays.count_in(self._objects, mentions))
        return any(name in dict(members(self._objects[row].as_py())) for row in rows)


def _spliced(objects: pa.Array, scores: dict[str, pa.Array], scored: Scored) -> pa.Array:
    """Put the scores before each line's closing brace, leaving the rest as it was written."""
    added = concatenate(*json_members({name: Values(array) for name, array in scores.items()}))
    if scored.keep is not None:
        objects, added = (it.filter(arrays.to_arrow(scored.keep)) for it in (objects, added))
    # Each line is seen as two strings, its body and its brace, so that it is copied only once.
    edges = np.repeat(arrays.offsets(objects), 2)[1:]
    edges[1::2] -= 1
    halves = arrays.strings(objects.buffers()[2], edges)
    order = np.full(len(halves), len(added))
    order[::2] = np.arange(len(added))
    return concatenate(halves, pa.concat_arrays([added, pa.array(["\n"])]).take(order))


def _delimited(parts: Iterator[Part], target: Target, options: WriteOptions) -> Iterator[pa.Array]:
    separator = "," if target.format == "csv" else "\t"
    for i, part in enumerate(parts):
        names = [name for name, _ in part.inputs]
        for name in part.scores:
            names.append(free_name(name, names))
        columns = [it.array for _, it in part.inputs] + list(map(plain_text, part.scores.values()))
        header = [[pa.array([name]) for name in names]] if i == 0 else []
        for table in [*header, columns]:
            cells = [_cells(*it, target, options) for it in zip(table, names, strict=True)]
            cells[-1] = concatenate(cells[-1], "\n")
            yield pc.binary_join_element_wise(*cells, separator)


def _holding(texts: pa.Array, characters: bytes) -> pa.Array:
    data = arrays.content(texts)
    places = arrays.search(data, lambda view: reduce(or_, (view == it for it in characters)))
    return arrays.to_arrow(arrays.count_in(texts, places) > 0)


def _cells(texts: pa.Array, name: str, target: Target, options: WriteOptions) -> pa.Array:
    texts = texts.fill_null("")
    if target.format == "tsv" and not target.quoted:
        if pc.any(_holding(texts, b"\t\r\n")).as_py():
            raise ValueError(
                f"{target.name}: the column {name!r:.40} holds a tab or a line break, which plain "
                "TSV can't; pass --quoted, or write JSONL"
            )
        return texts
    if target.format == "csv" and options.escape_formulas:
        risky = pc.match_substring_regex(texts, _FORMULA)
        if pc.any(risky).as_py():
            risky = pc.and_not(risky, pc.match_substring_regex(texts, _NUMBER))
            texts = pc.if_else(risky, concatenate("'", texts), texts)
    # Spreadsheets in some languages split CSV at semicolons, which would start a new cell.
    special = _holding(texts, b'"\t\r\n' + b",;" * (target.format == "csv"))
    if not pc.any(special).as_py():
        return texts
    return pc.if_else(special, concatenate('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _write_parquet(file: BinaryIO, parts: Iterator[Part]) -> None:
    import pyarrow.parquet as pq

    columns = (distinct([*part.inputs, *part.scores.items()]) for part in parts)
    tables = (pa.table({name: values.array for name, values in it.items()}) for it in columns)
    first, held, size = next(tables), [], 0
    with pq.ParquetWriter(_KeptOpen(file), first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            held.append(table.cast(first.schema))
            if (size := size + held[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if any(map(len, held)):
            writer.write_table(pa.concat_tables(held))
