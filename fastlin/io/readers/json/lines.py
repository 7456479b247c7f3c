"""JSON lines, a piece at a time.

A kernel reads the usual pieces. Arrow takes small ones and those that the kernel leaves, such as
with lists of labels. Python takes what Arrow refuses, and says what is wrong.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fastlin.io import arrays
from fastlin.io.ahead import in_order
from fastlin.io.arrays import Ints
from fastlin.io.batch import (
    PADDING,
    Batch,
    Faults,
    Lines,
    Parsed,
    Request,
    decodable,
    joined,
    nonblank,
    numbered_lines,
    without_marks,
)
from fastlin.io.options import listed, model_columns
from fastlin.io.readers.columns import choose_columns
from fastlin.io.readers.json.arrays import items_as_lines
from fastlin.io.readers.json.wrapped import refusal, unwrapping, wrapped
from fastlin.io.readers.labels.cells import not_a_label, side_by_side
from fastlin.io.streams import LongRowError, Stream

MAX_DEPTH = 200
_BLOCK_BYTES = 2**18
_LEAST_SCANNED = 2**18  # Bytes in a piece. A small file doesn't repay the import of Numba.
_TOO_DEEP = f"the JSON is nested past the limit of {MAX_DEPTH} levels; flatten it"
_SAMPLE_ROWS = 100
_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}
_LINE = re.compile(rb"(.*)\n")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*\Z|\Z)")
# An array of arrays, or an object whose first line ends with a bracket still open.
_DOCUMENT = re.compile(rb'\s*(\[\s*\[|\[\s*\n|\{([^\n]*[\[{])?\s*\n|\{[^\n]*,\s*\n\s*")')

Keys = tuple[str, ...]  # The way to a nested field.


class _Fields(NamedTuple):
    texts: tuple[Keys, ...]
    labels: tuple[Keys, ...]
    numeric: bool = False  # Whether the labels are a regressor's targets.


class _Piece(NamedTuple):
    data: memoryview
    position: int  # Bytes on disk so far.
    fields: _Fields | None  # None until a row has been seen.


def read_jsonl(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    pieces = stream.views()
    first = next(pieces, memoryview(b""))
    pieces = chain(iter([first]), pieces)
    start = head or _copied(first)
    if _ARRAY.match(start):
        return _read_array(map(_copied, pieces), stream, request)
    if _DOCUMENT.match(start):
        raise refusal(map(_copied, pieces), stream.name)
    return _read_lines(pieces, stream, request)


def _copied(piece: memoryview) -> bytes:
    return without_marks(bytes(piece))


def _read_array(pieces: Iterator[bytes], stream: Stream, request: Request) -> Iterator[Parsed]:
    fields = None
    for lines in items_as_lines(pieces, stream):
        spans = map(slice, lines.starts, lines.stops)
        fields = fields or _choose_fields(map(lines.data.__getitem__, spans), request, stream.name)
        yield _parse_lines(lines, fields, request, stream.consumed)._replace(unit="item")


def _read_lines(pieces: Iterator[memoryview], stream: Stream, request: Request) -> Iterator[Parsed]:
    """Pieces are parsed on threads, each with its lines counted from 0."""

    def with_fields() -> Iterator[_Piece]:
        fields = None
        for data in pieces:
            lines = (match[1] for match in _LINE.finditer(data))
            fields = fields or _choose_fields(lines, request, stream.name)
            yield _Piece(data, stream.consumed, fields)

    parse = partial(_parse_piece, request)
    try:
        for parsed, lines in in_order(parse, with_fields(), request.n_jobs):
            faults = {stream.line + line: fault for line, fault in parsed.faults.items()}
            numbers = stream.line + parsed.numbers
            stream.line += lines
            yield parsed._replace(numbers=numbers, faults=faults)
    except LongRowError:
        raise stream.too_long() from None


def _parse_piece(request: Request, piece: _Piece) -> tuple[Parsed, int]:
    """Its rows, and how many lines it has."""
    if piece.fields and len(piece.data) >= _LEAST_SCANNED:
        from fastlin.io.readers.json.scanning import scanner

        if scanned := scanner(*piece.fields).scan(piece.data):
            batch = _batch(scanned.columns, piece.fields)
            batch = batch._replace(objects=scanned.objects if request.columns else None)
            return Parsed(batch, scanned.row_lines, {}, piece.position), scanned.lines
    lines = numbered_lines(_copied(piece.data), 0)
    return _parse_lines(lines, piece.fields, request, piece.position), len(lines.numbers)


def _parse_lines(lines: Lines, fields: _Fields | None, request: Request, position: int) -> Parsed:
    lines, faults = decodable(lines, request.options.encoding)
    rows, numbers = nonblank(lines)
    too_deep = _too_deep(rows)
    if too_deep.any():
        faults |= dict.fromkeys(numbers[too_deep].tolist(), _TOO_DEEP)
        rows = rows.filter(arrays.to_arrow(~too_deep))
        numbers = numbers[~too_deep]
    batch = None
    if fields and len(rows):
        batch = _with_arrow(rows, None if faults else lines.data, fields)
    if batch is None:
        batch = _with_python(rows, numbers, fields or _Fields((("text",),), ()), faults)
    batch = batch._replace(objects=rows if request.columns else None)
    return Parsed(batch, numbers, faults, position)


def _too_deep(rows: pa.Array) -> arrays.Mask:
    too_deep = np.zeros(len(rows), bool)
    # Setting bit 0x20 turns [ and ] into { and }. Of every MAX_DEPTH / 4 that open, one is noted,
    # so only a row that holds four of those can be past the limit.
    noted = arrays.search(arrays.content(rows), lambda it: it | 0x20 == ord("{"), MAX_DEPTH // 4)
    for row in np.flatnonzero(arrays.count_in(rows, noted) >= 4):
        without_strings = _STRING.sub("", rows[row].as_py()).encode()
        braces = np.frombuffer(without_strings, np.uint8) | 0x20
        steps = (braces == ord("{")).astype(np.int8) - (braces == ord("}"))
        too_deep[row] = np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_DEPTH
    return too_deep


def _load(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise ValueError(f"the JSON is broken ({problem}); put one object on each line") from None
    except (ValueError, RecursionError):
        raise ValueError("the JSON has a number of thousands of digits; put it in quotes") from None
    if not isinstance(row, dict):
        raise ValueError('the line is not a JSON object; write it as {"text": ..., "label": ...}')
    return row


def _objects(rows: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in rows:
        try:
            yield _load(line)
        except ValueError:
            continue


def _rows(lines: Iterable[bytes]) -> Iterator[str]:
    """The lines that decode and aren't blank, one at a time, since the first few often do."""
    for line in lines:
        with suppress(UnicodeError):
            if row := line.decode().strip(PADDING):
                yield row


def _leaves(row: dict[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, value in row.items():
        if isinstance(value, dict) and len(above) < MAX_DEPTH:
            yield from _leaves(value, (*above, key))
        elif key.isprintable():
            yield (*above, key)


def _choose_fields(lines: Iterable[bytes], request: Request, file: str) -> _Fields | None:
    """None until a row has been seen."""
    rows = _rows(lines)
    first_rows = list(islice(rows, 2))
    objects = _objects(chain(first_rows, rows))
    if (first := next(objects, None)) is None:
        return None
    keys = _sample_keys(chain([first], objects), request)
    try:
        texts, labels = choose_columns([".".join(it) for it in keys], request, file)
    except ValueError:
        _refuse_if_wrapped(first_rows, file)
        raise
    fields = _Fields(tuple(keys[i] for i in texts), tuple(keys[i] for i in labels), request.numeric)
    if isinstance(_get(first, fields.texts[0]), list):
        _refuse_if_wrapped(first_rows, file)
    return fields


def _sample_keys(objects: Iterable[dict[str, Any]], request: Request) -> list[Keys]:
    """The fields of the first rows, and of more rows if one that is asked for is yet to come."""
    options = request.options
    asked = {*listed(options.text), *listed(options.label), *model_columns(options)}
    awaited = set(map(str, asked))
    keys: dict[Keys, None] = {}
    for seen, row in enumerate(objects, 1):
        leaves = dict.fromkeys(_leaves(row))
        keys |= leaves
        awaited -= {".".join(leaf) for leaf in leaves}
        if seen >= _SAMPLE_ROWS and not awaited:
            break
    return list(keys)


def _refuse_if_wrapped(rows: list[str], file: str) -> None:
    """A whole document on one line looks like a single row."""
    if len(rows) == 1 and (command := unwrapping(rows[0].encode(), file)):
        raise wrapped(file, command) from None


def _get(row: Any, keys: Keys) -> Any:
    for key in keys:
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _struct(types: dict[Keys, pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(keys[0] for keys in types):
        below = {keys[1:]: kind for keys, kind in types.items() if keys[0] == key}
        fields.append(pa.field(key, below[()] if () in below else pa.struct(_struct(below))))
    return fields


def _label_type(rows: pa.Array, keys: Keys) -> pa.DataType:
    labels = (_get(row, keys) for row in _objects(map(str, rows[:_SAMPLE_ROWS])))
    label = next((it for it in labels if it not in (None, [])), "")
    if isinstance(label, list):
        return pa.list_(_TYPES.get(type(label[0]), pa.string()))
    return _TYPES.get(type(label), pa.string())


def _with_arrow(rows: pa.Array, lines: bytes | None, fields: _Fields) -> Batch | None:
    """Given the rows as `lines` too, Arrow can cut them into blocks that stay in the cache."""
    # Arrow ignores line breaks. With these ends, as many objects as lines means one on each.
    if not pc.all(pc.and_(pc.starts_with(rows, "{"), pc.ends_with(rows, "}"))).as_py():
        return None
    types = dict.fromkeys(fields.texts, pa.string())
    for keys in fields.labels:
        types[keys] = pa.float64() if fields.numeric else _label_type(rows, keys)
    data = lines or arrays.content(rows)
    block = _BLOCK_BYTES + int(arrays.lengths(rows).max()) if lines else len(data) + 1
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block),
            pyarrow.json.ParseOptions(pa.schema(_struct(types)), None, "ignore"),
        ).combine_chunks()
        table.validate(full=True)
        found = {keys: _column(table, keys) for keys in types}
    except pa.ArrowException:
        return None
    if len(table) != len(rows):
        return None
    return _batch(found, fields)


def _column(table: pa.Table, keys: Keys) -> pa.Array:
    outermost = table[keys[0]].chunk(0)
    return pc.struct_field(outermost, list(keys[1:])) if keys[1:] else outermost


def _batch(columns: dict[Keys, pa.Array], fields: _Fields) -> Batch:
    texts = joined([columns[keys] for keys in fields.texts])
    names = [".".join(keys) for keys in fields.labels]
    return Batch(texts, labels=side_by_side([columns[keys] for keys in fields.labels], names))


def _text(value: Any, keys: Keys) -> str | None:
    if isinstance(value, list | dict):
        name = ".".join(keys)
        raise ValueError(f"{name!r} holds a list or an object, not text; pass another `text`")
    if value is None or value != value:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def _label(value: Any) -> Any:
    if isinstance(value, float) and (value != value or value.is_integer()):
        value = None if value != value else int(value)
    if isinstance(value, float | list | dict):
        raise ValueError(not_a_label(value))
    if isinstance(value, str) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return _text(value, ())
    return value


def _labels(value: Any) -> Any:
    return list(map(_label, value)) if isinstance(value, list) else _label(value)


def _target(value: Any) -> str | None:
    """As text, which is checked as that of any other format is."""
    return _text(value if isinstance(value, str | None) else json.dumps(value), ())


def _label_array(labels: list[Any]) -> pa.Array:
    """Labels of mixed types become text, and single ones among lists become lists."""
    rows = [label if isinstance(label, list) else [label] for label in labels]
    several = any(isinstance(label, list) for label in labels)
    if several:
        rows = [[] if label is None else row for label, row in zip(labels, rows, strict=True)]
    values = [value for row in rows for value in row]
    if len(set(map(type, values)) - {type(None)}) > 1:
        values = [_text(value, ()) for value in values]
    if not several:
        return pa.array(values)
    lists = arrays.lists(pa.array(values), np.array(list(map(len, rows))))
    present = np.array([label is not None for label in labels])
    return pc.if_else(arrays.to_arrow(present), lists, None)


def _with_python(rows: pa.Array, numbers: Ints, fields: _Fields, faults: Faults) -> Batch:
    as_label = _target if fields.numeric else _labels
    found: list[dict[Keys, Any]] = []
    for line, number in zip(rows.to_pylist(), numbers.tolist(), strict=True):
        try:
            row = _load(line)
            values = {keys: _text(_get(row, keys), keys) for keys in fields.texts}
            values |= {keys: as_label(_get(row, keys)) for keys in fields.labels}
        except ValueError as error:
            faults[number] = str(error)
            values = {}
        found.append(values)
    columns = {keys: pa.array([it.get(keys) for it in found], pa.string()) for keys in fields.texts}
    columns |= {keys: _label_array([it.get(keys) for it in found]) for keys in fields.labels}
    return _batch(columns, fields)
