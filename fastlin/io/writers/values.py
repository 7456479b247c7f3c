"""Columns as JSON or as plain text, and JSON's fields as columns, with no value changed."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Mask

_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]++|\\.)*+")\s*:\s*')
_DECODER = json.JSONDecoder(parse_int=float)  # It only finds where values end.
_MAX_TYPE_DEPTH = 16
_MAX_TYPE_FIELDS = 1000


class Values(NamedTuple):
    """A column. One that `is_json` holds JSON text, which keeps what no Arrow type could."""

    array: pa.Array
    is_json: bool = False

    def where(self, keep: Mask) -> "Values":
        return self._replace(array=self.array.filter(arrays.to_arrow(keep)))


def concatenate(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def json_name(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())


def _json_strings(texts: pa.Array) -> pa.Array:
    data = arrays.content(texts).to_pybytes()
    found = np.frombuffer(data, np.uint8)[arrays.search(data, lambda view: view < ord(" "))]
    controls = {chr(code): f"\\u{code:04x}" for code in np.unique(found).tolist()}
    # The backslash comes first, so that those of the other escapes aren't doubled.
    escapes = _ESCAPES | {key: escape for key, escape in controls.items() if key not in _ESCAPES}
    for character, escape in escapes.items():
        if character.encode() in data:
            texts = pc.replace_substring(texts, character, escape)
    return concatenate('"', texts, '"')


def _json_lists(array: pa.Array) -> pa.Array:
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    counts = arrays.to_numpy(array.value_lengths().fill_null(0), np.int64)
    items = arrays.lists(json_text(Values(array.flatten())).fill_null("null"), counts)
    return concatenate("[", pc.binary_join(items, ","), "]")


def _json_structs(array: pa.Array) -> pa.Array:
    fields = zip(array.type, array.flatten(), strict=True)
    return json_objects({field.name: Values(inner) for field, inner in fields})


def json_members(columns: dict[str, Values]) -> list[pa.Array | str]:
    """The parts of `,"name":value,"name":value`."""
    parts: list[pa.Array | str] = []
    for name, values in columns.items():
        parts += [f",{json_name(name)}:", json_text(values).fill_null("null")]
    return parts


def json_objects(columns: dict[str, Values], end: str = "}") -> pa.Array:
    first, *rest = json_members(columns)
    return concatenate("{" + first[1:], *rest, end)


def json_text(values: Values) -> pa.Array:
    """Each value as JSON. Nulls stay null."""
    array = values.array
    kind = array.type
    if values.is_json:
        return array
    if pa.types.is_dictionary(kind):
        return json_text(Values(array.dictionary)).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return json_text(Values(array.storage))
    if pa.types.is_nested(kind):
        text = _json_structs(array) if pa.types.is_struct(kind) else _json_lists(array)
        return pc.if_else(array.is_valid(), text, None)
    text = plain_text(values)
    if pa.types.is_floating(kind):  # Not JSON, but what Python, pandas and Arrow read back.
        return pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return text
    return _json_strings(text)


def plain_text(values: Values) -> pa.Array:
    """Each value as a cell of CSV or TSV: a string as it is, bytes in base64, the rest as JSON."""
    array = values.array
    kind = array.type
    if values.is_json:
        return pa.array([text and _unquoted(text) for text in array.to_pylist()], pa.string())
    if pa.types.is_dictionary(kind):
        return plain_text(Values(array.dictionary)).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_text(Values(array.storage))
    if pa.types.is_nested(kind):
        return json_text(values)
    if "binary" in str(kind):
        encoded = [data and base64.b64encode(data) for data in array.to_pylist()]
        return pa.array(encoded, pa.string())
    text = array.cast(pa.string())
    if pa.types.is_floating(kind):
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    return text


def _unquoted(text: str) -> str:
    """Half of a surrogate pair has no UTF-8, so it stays an escape."""
    return json.loads(text).encode(errors="backslashreplace").decode() if text[0] == '"' else text


def members(line: str) -> Iterator[tuple[str, str]]:
    """The name and the JSON, as it was written, of each field of an object."""
    if not line.startswith("{"):
        return
    at = 0
    with suppress(json.JSONDecodeError):
        while match := _MEMBER.match(line, at):
            at = _DECODER.raw_decode(line, match.end())[1]
            name = _unquoted(match[1]) if "\\" in match[1] else match[1][1:-1]
            yield name, line[match.end() : at]
    if line[max(at, 1) :].strip() != "}":  # Arrow lets a few faults by in fields that it skips.
        raise ValueError(f"the JSON is broken in the row that starts {line[:80]!r}; mend it")


def json_columns(objects: pa.Array, limit: int) -> dict[str, Values]:
    rows = [dict(members(line or "")) for line in objects.to_pylist()]
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) > limit:
        raise ValueError(f"the rows have over {limit:,} different fields; write them as JSONL")
    cells = {it: [None if (v := row.get(it)) == "null" else v for row in rows] for it in names}
    return {name: Values(pa.array(it, pa.string()), is_json=True) for name, it in cells.items()}


def _same(typed: Any, value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(typed, dict) and all(_same(typed.get(k), v) for k, v in value.items())
    if isinstance(value, list):
        return (
            isinstance(typed, list) and len(typed) == len(value) and all(map(_same, typed, value))
        )
    equal = typed == value or (typed != typed and value != value)
    return bool(equal) and isinstance(typed, bool) == isinstance(value, bool)


def _fits_parquet(kind: pa.DataType, depth: int = 0) -> bool:
    below = [kind.field(i).type for i in range(kind.num_fields)]
    if depth > _MAX_TYPE_DEPTH or len(below) > _MAX_TYPE_FIELDS or kind == pa.struct([]):
        return False
    return all(_fits_parquet(inner, depth + 1) for inner in below)


def typed(values: Values) -> Values:
    """A column of JSON text in an Arrow type, if one holds every value."""
    if not values.is_json:
        return values
    with suppress(pa.ArrowException, OverflowError, ValueError, TypeError):
        items = json.loads(f"[{','.join(values.array.fill_null('null').to_pylist())}]")
        if not items:
            return Values(pa.nulls(0))
        if _fits_parquet(pa.infer_type(items)):
            array = pa.array(items)
            if isinstance(array, pa.Array) and _same(array.to_pylist(), items):
                return Values(array)
    return values
