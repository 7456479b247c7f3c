"""Finding columns by name: as it is given, spelled another way, or one of the usual ones."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from fastlin.io.batch import Request
from fastlin.io.options import (
    ROLES,
    Column,
    Fields,
    ReadOptions,
    conditions,
    listed,
    model_columns,
    model_fields,
)
from fastlin.messages import Option

# The names of the first set win over those of the second.
TEXT_NAMES = (
    {"text", "texts"},
    {"content", "contents", "rawcontent", "body", "document", "sentence", "review"}
    | {"reviewtext", "message", "comment", "commenttext", "tweet", "sms", "utterance"},
)
LABEL_NAMES = (
    {"label", "labels"},
    {"class", "category", "categories", "target", "type", "sentiment", "intent", "topic"}
    | {"topics", "tag", "tags", "language", "lang", "y"},
)
_LONG_NAME = 100  # No usual name is as long, however it is punctuated.


@lru_cache(1024)
def name_key(name: str) -> str:
    """A name without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def is_text_name(name: str) -> bool:
    return len(name) < _LONG_NAME and any(name_key(name) in names for names in TEXT_NAMES)


def is_label_name(name: str) -> bool:
    return len(name) < _LONG_NAME and any(name_key(name) in names for names in LABEL_NAMES)


def is_among(name: str, columns: Sequence[Column], width: int) -> bool:
    """Whether one of the columns is given by this name, and not by its number."""
    named = (name_key(str(column)) for column in columns if not _is_position(column, width))
    return any(key != "" and key == name_key(name) for key in named)


def named_columns(options: ReadOptions) -> list[Column]:
    fields = [column for role in ROLES for column in listed(getattr(options, role))]
    return [*fields, *listed(options.label), *conditions(options)]


def known_columns(options: ReadOptions) -> list[Column]:
    """Those that the user named, and those that a model recorded."""
    return [*named_columns(options), *model_columns(options), *model_fields(options).names]


def is_reached_into(path: Sequence[str], options: ReadOptions) -> bool:
    """Whether a field inside this one is asked for. Only then is a list of objects looked into."""
    start = ".".join(path).casefold() + "."
    return any(str(column).casefold().startswith(start) for column in known_columns(options))


def known_names(row: Sequence[str], request: Request) -> list[int]:
    """The cells that read as the name of a text or label column."""
    named = known_columns(request.options)
    return [
        i
        for i, cell in enumerate(row)
        if is_text_name(cell) or is_label_name(cell) or is_among(cell, named, len(row))
    ]


def describe(names: Sequence[str]) -> str:
    shown = [f"{i} {name[:40]!r}" if name else str(i) for i, name in enumerate(names[:30], 1)]
    if len(names) > len(shown):
        shown.append("...")
    return "the columns are " + (", ".join(shown) or "none")


def _is_position(column: Column, width: int) -> bool:
    return str(column).isdecimal() and 1 <= int(column) <= width


def called(name: str, names: Sequence[str]) -> list[int]:
    """The columns with exactly this name, or else with this name spelled another way."""
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if name_key(other) == name_key(name) != ""]


def field_columns(name: str, fields: Fields, names: Sequence[str]) -> list[int]:
    """The columns of one of a model's fields. Unless one has its very name, case and gaps may vary.

    Nobody is there to check the match, so `Price %` is never `Price`, nor one field another.
    """

    def plain(it: str) -> str:
        return re.sub(r"[\s_.-]", "", it).casefold()

    return [i for i, it in enumerate(names) if it == name] or [
        i for i, it in enumerate(names) if plain(it) == plain(name) and it not in fields.names
    ]


def _not_one(column: Column, found: Sequence[int]) -> str:
    return f"several columns are called {column!r}" if found else f"there is no column {column!r}"


def field_problem(name: str, found: Sequence[int], names: Sequence[str]) -> str:
    return f"{_not_one(name, found)}, which the model needs; {describe(names)}"


def locate(column: Column, names: Sequence[str], option: str, file: str) -> int:
    """Find a column by its exact name, its number from 1, or its name spelled another way."""
    if column not in names and _is_position(column, len(names)):
        return int(column) - 1
    found = called(str(column), names)
    if len(found) == 1:
        return found[0]
    problem = _not_one(column, found)
    raise ValueError(f"{file}: {problem}; {describe(names)}; pass one as " + Option(option))


def identify(columns: Sequence[int], header: Sequence[str]) -> list[Column]:
    """Each column's name or, if it has none of its own, its number from 1."""
    uses = Counter(header)
    return [header[i] if header[i] and uses[header[i]] == 1 else i + 1 for i in columns]


def usual_columns(
    ranks: Sequence[set[str]], names: Sequence[str], taken: Sequence[int]
) -> list[int]:
    """The columns with the most usual names. Nested fields, like `meta.label`, come last."""
    free = {i: name for i, name in enumerate(names) if i not in taken}
    innermost = {i: name.rpartition(".")[2] for i, name in free.items()}
    for candidates in free, innermost:
        for usual in ranks:
            if found := [i for i, name in candidates.items() if name_key(name) in usual]:
                return found
    return []


def usual_label(names: Sequence[str]) -> str | None:
    """The first column that has one of the labels' usual names."""
    return next((names[i] for i in usual_columns(LABEL_NAMES, names, [])), None)
