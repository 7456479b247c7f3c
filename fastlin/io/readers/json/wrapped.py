"""JSON that keeps its rows inside one object, and the jq command that takes them out."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fastlin.io.readers.advice import conversion
from fastlin.io.readers.columns import is_label_name, is_text_name
from fastlin.io.streams import MAX_ROW_BYTES

_BY_COLUMN = ". as $all | (first(.[]) | keys_unsorted[]) as $row | $all | map_values(.[$row])"
_SPLIT = (
    ".columns as $names | .data[] | to_entries | map(.key |= ($names[.] | tostring)) | from_entries"
)
_BY_CLASS = 'to_entries[] | {"label": .key, "text": .value[]}'
_MAX_DEPTH = 8


def refusal(pieces: Iterable[bytes], file: str) -> ValueError:
    """For a file that is known not to have an object on each line."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > MAX_ROW_BYTES:
            break
    command = unwrapping(bytes(data), file)
    if command is None and len(data) > MAX_ROW_BYTES:
        command = "jq -c '.KEY[]' prints the rows under KEY"
    return wrapped(file, command or conversion(["jq", "-c", "."], file, ".jsonl"))


def wrapped(file: str, command: str) -> ValueError:
    problem = "this is one JSON document, not an object on each line or an array of objects"
    return ValueError(f"{file}, line 1: {problem}; convert it: {command}")


def unwrapping(data: bytes, file: str) -> str | None:
    """The command that gives the rows of a document, if it has any."""
    try:
        document = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if program := _by_shape(document):
        return conversion(["jq", "-c", program], file, ".jsonl")
    found = list(_lists_of_rows(document, ""))
    if not found:
        return None
    path, rows = max(found, key=lambda pair: (_names_text(pair[1][0]), len(pair[1])))
    each = f"{path or '.'}[]"
    if isinstance(rows[0], list):
        return conversion(["jq", "-r", f"{each} | @csv"], file, ".csv")
    return conversion(["jq", "-c", each], file, ".jsonl")


def _names_text(row: Any) -> bool:
    return isinstance(row, dict) and any(map(is_text_name, row))


def _is_flat(values: Any) -> bool:
    """Whether this is a list or an object that holds no objects."""
    if not isinstance(values, list | dict):
        return False
    cells = list(values.values()) if isinstance(values, dict) else values
    return not any(isinstance(cell, dict) for cell in cells)


def _by_shape(document: Any) -> str | None:
    """The shapes of pandas's `to_json` and `to_dict`, and a list of texts for each class."""
    if not isinstance(document, dict) or not document:
        return None
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _SPLIT if _is_flat(document["data"]) else None
    parts = list(document.values())
    if not all(map(_is_flat, parts)):
        return None
    names_columns = any(is_text_name(key) or is_label_name(key) for key in document)
    if names_columns and len(set(map(len, parts))) == 1:
        return _BY_COLUMN
    if all(isinstance(part, dict) for part in parts):
        return _BY_COLUMN if all(key.isdecimal() for key in parts[0]) else ".[]"
    if all(isinstance(part, list) and all(isinstance(it, str) for it in part) for part in parts):
        return _BY_CLASS
    return None


def _lists_of_rows(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Each list of objects or of lists, with its path as jq writes it."""
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        yield path, value
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            step = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)
            yield from _lists_of_rows(inner, f"{path}.{step}", depth + 1)
