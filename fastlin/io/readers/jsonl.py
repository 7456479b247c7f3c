"""JSON objects, one on each line or in an array, parsed a piece at a time.

Python's parser reads any piece, and says what is wrong with a row. Arrow's is many times as fast,
and takes the larger pieces that have no bad row. A kernel, faster again, takes the largest, unless
the fields that are read hold lists.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fastlin.io import arrays
from fastlin.io.batch import (
    PADDING,
    Batch,
    Faults,
    Lines,
    Parsed,
    Request,
    nonblank,
    not_read,
    numbered_lines,
    undecodable,
)
from fastlin.io.options import TEXT, ReadOptions
from fastlin.io.readers.column_names import is_reached_into, known_columns
from fastlin.io.readers.columns import Choice, choose_columns
from fastlin.io.readers.json_arrays import items_as_lines
from fastlin.io.readers.labels import as_label
from fastlin.io.streams import LongRowError, Stream, without_marks
from fastlin.threads import imap

MAX_DEPTH = 200
_BLOCK_BYTES = 2**18
LEAST_FOR_ARROW = 2**11  # Bytes in a piece. For fewer, Python's parser is faster.
LEAST_FOR_KERNEL = 2**18  # Bytes in a piece. A small file doesn't repay the import of Numba.
_TOO_DEEP = f"the JSON is nested past the limit of {MAX_DEPTH} levels; flatten it"
_ONE_DOCUMENT = "one JSON document with the rows inside it"
_SAMPLE_ROWS = 100
_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}
_LINE = re.compile(rb"(.*)\n")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*\Z|\Z)")
# An array of arrays, or an object whose first line ends with a bracket still open.
_DOCUMENT = re.compile(rb'\s*(\[\s*\[|\[\s*\n|\{([^\n]*[\[{])?\s*\n|\{[^\n]*,\s*\n\s*")')

Keys = tuple[str, ...]  # The way to a nested field.


class _Fields(NamedTuple):
    keys: list[Keys]  # Of every column.
    choice: Choice

    def chosen(self) -> list[list[Keys]]:
        """The fields of the texts, of the labels, and the others that are wanted."""
        texts, labels, conditions, _, fields = self.choice
        others = [i for i in (*conditions.values(), *fields) if i not in texts + labels]
        return [[self.keys[i] for i in columns] for columns in (texts, labels, others)]

    def numbers(self) -> list[Keys]:
        fields = self.choice.fields
        return [self.keys[i] for i in fields[len(fields) - len(self.choice.read.fields.number) :]]

    def batch(self, columns: dict[Keys, pa.Array]) -> Batch:
        return self.choice.batch(lambda i: columns[self.keys[i]])


class _Gathered(list[Any]):
    """The values that one field has in a list of objects."""


def read_jsonl(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    pieces = stream.views()
    first = next(pieces, memoryview(b""))
    pieces = chain(iter([first]), pieces)
    start = head or without_marks(first)
    if _ARRAY.match(start):
        fields = None
        for items in items_as_lines(map(without_marks, pieces), stream):
            rows = map(items.data.__getitem__, map(slice, items.starts, items.stops))
            fields = fields or _choose_fields(rows, request, stream.name)
            yield _parse_lines(items, fields, request, stream.consumed)._replace(unit="item")
    elif _DOCUMENT.match(start):
        raise not_read(stream.name, _ONE_DOCUMENT)
    else:
        stream.allow_scattering()
        yield from _read_lines(pieces, stream, request)


def _read_lines(pieces: Iterator[memoryview], stream: Stream, request: Request) -> Iterator[Parsed]:
    """Pieces are parsed on threads, each with its lines counted from 0."""

    def jobs() -> Iterator[Callable[[], tuple[Parsed, int]]]:
        fields = None
        for piece in pieces:
            lines = (match[1] for match in _LINE.finditer(piece))
            fields = fields or _choose_fields(lines, request, stream.name)
            yield partial(_parse_piece, piece, fields, request, stream.consumed)

    try:
        for parsed, lines in imap(operator.call, jobs(), request.n_jobs):
            faults = {stream.line + line: fault for line, fault in parsed.faults.items()}
            numbers = stream.line + parsed.numbers
            stream.line += lines
            yield parsed._replace(numbers=numbers, faults=faults)
    except LongRowError:
        raise stream.too_long() from None


def _parse_piece(
    piece: memoryview, fields: _Fields | None, request: Request, position: int
) -> tuple[Parsed, int]:
    """Its rows, and how many lines it has."""
    if fields and fields.choice.texts and len(piece) >= LEAST_FOR_KERNEL:
        from fastlin.io.readers.json_scanning import scan

        texts, labels, others = fields.chosen()
        if scanned := scan(piece, texts, labels + others, request.numeric):
            batch = fields.batch(scanned.columns)
            batch = batch._replace(objects=scanned.objects if request.columns else None)
            return Parsed(batch, scanned.row_lines, {}, position), scanned.lines
    lines = numbered_lines(without_marks(piece), 0)
    return _parse_lines(lines, fields, request, position), len(lines.numbers)


def _parse_lines(lines: Lines, fields: _Fields | None, request: Request, position: int) -> Parsed:
    is_large = len(lines.data) >= LEAST_FOR_ARROW
    if fields and is_large and arrays.is_utf8(lines.data):
        rows, numbers = nonblank(lines)
        if (batch := _with_arrow(rows, lines.data, fields, request.numeric)) is not None:
            batch = batch._replace(objects=rows if request.columns else None)
            return Parsed(batch, numbers, {}, position)
    return _with_python(lines, fields, request, position)


def _is_too_deep(row: str) -> bool:
    if row.count("{") + row.count("[") <= MAX_DEPTH:
        return False
    braces = np.frombuffer(_STRING.sub("", row).encode(), np.uint8) | 0x20  # [ turns into {.
    steps = (braces == ord("{")).astype(np.int8) - (braces == ord("}"))
    return bool(np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_DEPTH)


def _any_too_deep(rows: pa.Array) -> bool:
    # Of every MAX_DEPTH / 4 brackets that open, one is noted, so only a row that holds four of
    # those can be past the limit.
    noted = arrays.search(arrays.content(rows), lambda it: it | 0x20 == ord("{"), MAX_DEPTH // 4)
    suspects = np.flatnonzero(arrays.count_in(rows, noted) >= 4)
    return any(_is_too_deep(rows[row].as_py()) for row in suspects)


def _load(line: str) -> dict[str, Any]:
    if _is_too_deep(line):
        raise ValueError(_TOO_DEEP)
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise ValueError(f"the JSON is broken ({problem}); put one object on each line") from None
    except ValueError:
        raise ValueError("the JSON has a number of thousands of digits; put it in quotes") from None
    if not isinstance(row, dict):
        raise ValueError('the line is not a JSON object; write it as {"text": ..., "label": ...}')
    return row


def _objects(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The rows that can be read, one at a time, since the first few are often enough."""
    for line in lines:
        with suppress(ValueError):
            yield _load(line.decode().strip(PADDING))


def _leaves(row: dict[str, Any], options: ReadOptions, above: Keys = ()) -> Iterator[Keys]:
    for key, value in row.items():
        keys = (*above, key)
        if isinstance(value, dict):
            yield from _leaves(value, options, keys)
        elif isinstance(value, list) and is_reached_into(keys, options) and _holds_objects(value):
            for item in value:
                yield from _leaves({key: item}, options, above)
        elif key.isprintable():
            yield keys


def _holds_objects(value: Any) -> bool:
    """Whether this is, or has inside it, a list of objects or of lists."""
    if isinstance(value, dict):
        return any(map(_holds_objects, value.values()))
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _choose_fields(lines: Iterable[bytes], request: Request, file: str) -> _Fields | None:
    """Look at the first rows, and on until all that is asked for is found. None without a row."""
    options = request.options
    awaited = set(map(str, known_columns(options)))
    names: dict[Keys, str] = {}
    rows = 0
    for rows, row in enumerate(_objects(lines), 1):
        names |= {keys: ".".join(keys) for keys in _leaves(row, options) if keys not in names}
        if rows >= _SAMPLE_ROWS and awaited.issubset(names.values()):
            break
    if not rows:
        return None
    # A whole document on one line looks like a single row.
    is_nested = all(isinstance(value, dict | list) for value in row.values())
    may_be_document = rows == 1 and row and (is_nested or _holds_objects(row))
    try:
        fields = _Fields(list(names), choose_columns(list(names.values()), request, file))
        if not may_be_document or type(_get(row, next(chain(*fields.chosen())))) is not list:
            return fields
    except ValueError:
        if not may_be_document:
            raise
    raise not_read(file, _ONE_DOCUMENT)


def _get(row: Any, keys: Keys) -> Any:
    for depth, key in enumerate(keys):
        if isinstance(row, list):
            values = (_get(item, keys[depth:]) for item in row)
            return _Gathered(it for value in values for it in _as_list(value) if it is not None)
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _struct(types: dict[Keys, pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(keys[0] for keys in types):
        below = {keys[1:]: kind for keys, kind in types.items() if keys[0] == key}
        fields.append(pa.field(key, below[()] if () in below else pa.struct(_struct(below))))
    return fields


def _label_type(rows: pa.Array, keys: Keys) -> pa.DataType:
    labels = (_get(row, keys) for row in _objects(str(it).encode() for it in rows[:_SAMPLE_ROWS]))
    label = next((it for it in labels if it not in (None, [])), "")
    if isinstance(label, list):
        return pa.list_(_TYPES.get(type(label[0]), pa.string()))
    return _TYPES.get(type(label), pa.string())


def _with_arrow(rows: pa.Array, data: bytes, fields: _Fields, numeric: bool) -> Batch | None:
    """Parse `data`, the lines of the `rows`, in blocks that stay in the cache. None if it fails."""
    # Arrow ignores line breaks. With these ends, as many objects as lines means one on each.
    are_objects = pc.all(pc.and_(pc.starts_with(rows, "{"), pc.ends_with(rows, "}"))).as_py()
    if not are_objects or _any_too_deep(rows):
        return None
    texts, labels, others = fields.chosen()
    types = dict.fromkeys(texts, pa.string())
    for keys in labels + others:
        types[keys] = pa.float64() if numeric and keys in labels else _label_type(rows, keys)
    types |= {keys: pa.float64() for keys in fields.numbers() if types[keys] == pa.int64()}
    block = _BLOCK_BYTES + int(arrays.lengths(rows).max())
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block),
            pyarrow.json.ParseOptions(pa.schema(_struct(types)), None, "ignore"),
        )
        objects = table.combine_chunks().to_batches()[0].to_struct_array()
        objects.validate(full=True)
        found = {keys: pc.struct_field(objects, list(keys)) for keys in types}
    except pa.ArrowException:
        return None
    return fields.batch(found) if len(objects) == len(rows) else None


def _text(value: Any, keys: Keys) -> str | None:
    if isinstance(value, _Gathered):
        return "\n".join(_text(each, keys) or "" for each in value)
    if isinstance(value, list | dict):
        name = ".".join(keys)
        raise ValueError(f"{name!r} holds a list or an object, not text; pass another " + TEXT)
    if value is None or value != value:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def _label(value: Any) -> Any:
    is_text = isinstance(value, str) or (isinstance(value, int) and not -(2**63) <= value < 2**63)
    return _text(value, ()) if is_text else as_label(value)


def _cell(value: Any, decimal: str | None = None) -> str | None:
    """Any value as a table would spell it, to be checked as that of any other format is."""
    if isinstance(value, _Gathered) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str | None):
        value = json.dumps(value).replace(".", decimal or ".")
    return _text(value, ())


def _each(read: Callable[[Any], Any], value: Any) -> Any:
    return list(map(read, value)) if isinstance(value, list) else read(value)


def _array(cells: list[Any]) -> pa.Array:
    """Values of mixed types become text, and single ones among lists become lists."""
    if any(isinstance(cell, list) for cell in cells):
        rows = [[] if cell is None else _as_list(cell) for cell in cells]
        nulls = arrays.from_values([cell is None for cell in cells])
        return arrays.lists(_array([*chain(*rows)]), np.array(list(map(len, rows))), nulls)
    if len(set(map(type, cells)) - {type(None)}) > 1:
        cells = list(map(_cell, cells))
    return arrays.from_values(cells)


def _with_python(lines: Lines, fields: _Fields | None, request: Request, position: int) -> Parsed:
    """Parse a row at a time, and leave out bad ones. Without `fields`, all are bad or blank."""
    texts, labels, others = fields.chosen() if fields else ([], [], [])
    as_target = partial(_cell, decimal=request.options.decimal)
    readers: dict[Keys, Any] = {keys: partial(_text, keys=keys) for keys in texts}
    readers |= dict.fromkeys(labels, as_target if request.numeric else partial(_each, _label))
    readers |= dict.fromkeys(others, partial(_each, _cell))
    readers |= dict.fromkeys(fields.numbers() if fields else [], as_target)
    faults: Faults = {}
    written: dict[int, str] = {}
    found = []
    for start, stop, number in zip(*(each.tolist() for each in lines[1:]), strict=True):
        try:
            if line := lines.data[start:stop].decode().strip(PADDING):
                row = _load(line)
                found.append([read(_get(row, keys)) for keys, read in readers.items()])
                written[number] = line
        except UnicodeDecodeError:
            faults[number] = undecodable(lines.data, request.options.encoding)
        except ValueError as error:
            faults[number] = str(error)
    columns = {keys: _array([row[i] for row in found]) for i, keys in enumerate(readers)}
    batch = fields.batch(columns) if fields else Batch(arrays.from_bytes([]))
    if request.columns:
        batch = batch._replace(objects=arrays.from_values(list(written.values())))
    return Parsed(batch, np.array(list(written), np.int64), faults, position)
