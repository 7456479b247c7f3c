"""JSON lines. Arrow parses just the fields in use; Python takes the pieces that Arrow refuses."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.io.batch import Batch, Faults, Parsed, Request, joined, lines_of, nonblank
from fastlin.io.options import listed
from fastlin.io.readers.columns import choose
from fastlin.io.streams import Stream

MAX_DEPTH = 200
_BLOCK_BYTES = 2**18
_TOO_DEEP = f"the JSON is nested past the limit of {MAX_DEPTH} levels; flatten it"
_SAMPLE_ROWS = 100
_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')

Keys = tuple[str, ...]  # The way to a nested field.


class _Fields(NamedTuple):
    texts: list[Keys]
    label: Keys | None


def read_jsonl(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    if re.match(rb"\s*(\[\s*[{\[]|\[\s*\n|\{\s*\n)", head):
        raise ValueError(
            f"{stream.name}, line 1: this is one JSON document, not an object on each line; "
            "convert it, as with jq -c '.[]' or pandas's to_json(orient='records', lines=True)"
        )
    fields = None
    for lines, faults in lines_of(stream, request.options.encoding):
        rows, numbers = nonblank(lines)
        fields = fields or _choose_fields(rows, request, stream.name)
        too_deep = _too_deep(rows)
        if too_deep.any():
            faults |= dict.fromkeys(numbers[too_deep].tolist(), _TOO_DEEP)
            rows = rows.filter(arrays.to_arrow(~too_deep))
            numbers = numbers[~too_deep]
        batch = None
        if fields and len(rows):
            batch = _with_arrow(rows, None if faults else lines.data, fields)
        if batch is None:
            batch = _with_python(rows, numbers, fields or _Fields([("text",)], None), faults)
        batch = batch._replace(objects=rows if request.columns else None)
        yield Parsed(batch, numbers, faults, stream.consumed)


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


def _objects(rows: pa.Array) -> Iterator[dict[str, Any]]:
    for line in rows:
        try:
            yield _load(line.as_py())
        except ValueError:
            continue


def _leaves(row: dict[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, value in row.items():
        if isinstance(value, dict) and len(above) < MAX_DEPTH:
            yield from _leaves(value, (*above, key))
        elif key.isprintable():
            yield (*above, key)


def _choose_fields(rows: pa.Array, request: Request, file: str) -> _Fields | None:
    """None until a row has been seen."""
    keys: dict[Keys, None] = {}
    asked = {*listed(request.options.text), *listed(request.options.label)}
    seen = 0
    for seen, row in enumerate(_objects(rows), 1):
        leaves = dict.fromkeys(_leaves(row))
        keys |= leaves
        asked -= {".".join(it) for it in leaves}
        if seen >= _SAMPLE_ROWS and not asked:
            break
    if not seen:
        return None
    found = list(keys)
    texts, label = choose([".".join(it) for it in found], request, file)
    return _Fields([found[i] for i in texts], None if label is None else found[label])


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
    labels = (_get(row, keys) for row in _objects(rows[:_SAMPLE_ROWS]))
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
    if fields.label:
        types[fields.label] = _label_type(rows, fields.label)
    data = lines or arrays.content(rows)
    block = _BLOCK_BYTES + int(np.diff(arrays.offsets(rows)).max()) if lines else len(data) + 1
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block),
            pyarrow.json.ParseOptions(pa.schema(_struct(types)), None, "ignore"),
        ).combine_chunks()
        table.validate(full=True)
        found = {keys: table[keys[0]].chunk(0) for keys in types}
        found = {k: pc.struct_field(it, list(k[1:])) if k[1:] else it for k, it in found.items()}
    except pa.ArrowException:
        return None
    if len(table) != len(rows):
        return None
    texts = joined([found[keys] for keys in fields.texts])
    return Batch(texts, labels=found[fields.label] if fields.label else None)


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


def not_a_label(value: Any) -> str:
    return f"the label {value!r:.40} is not a name, a whole number, true or false; check `label`"


def _label_array(labels: list[Any]) -> pa.Array:
    """Labels of mixed types become text, and single ones among lists become lists."""
    several = any(isinstance(it, list) for it in labels)
    rows = [it if isinstance(it, list) else [it] for it in labels]
    values = [value for row in rows for value in row]
    if len(set(map(type, values)) - {type(None)}) > 1:
        values = [_text(value, ()) for value in values]
    array = pa.array(values)
    return arrays.lists(array, np.array(list(map(len, rows)))) if several else array


def _with_python(rows: pa.Array, numbers: Ints, fields: _Fields, faults: Faults) -> Batch:
    texts = []
    labels = []
    for line, number in zip(rows.to_pylist(), numbers.tolist(), strict=True):
        try:
            row = _load(line)
            text = [_text(_get(row, keys), keys) for keys in fields.texts]
            label = _get(row, fields.label) if fields.label else None
            label = list(map(_label, label)) if isinstance(label, list) else _label(label)
        except ValueError as error:
            faults[number] = str(error)
            text = [None] * len(fields.texts)
            label = None
        texts.append(text)
        labels.append(label)
    columns = [pa.array([it[i] for it in texts], pa.string()) for i in range(len(fields.texts))]
    return Batch(joined(columns), labels=_label_array(labels) if fields.label else None)
