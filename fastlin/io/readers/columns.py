"""Which columns hold the text and the label."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fastlin.io.batch import Request
from fastlin.io.options import Column, listed

# The names of the first set win over those of the second.
_USUAL = {
    "text": (
        {"text", "texts"},
        {"content", "contents", "rawcontent", "body", "document", "sentence", "review"}
        | {"reviewtext", "message", "comment", "commenttext", "tweet", "sms", "utterance"},
    ),
    "label": (
        {"label", "labels"},
        {"class", "category", "categories", "target", "type", "sentiment", "intent", "topic"}
        | {"topics", "tag", "tags", "language", "lang", "y"},
    ),
}
_INDEX = re.compile(r"(unnamed\d+|index|indexlevel\d+|id|idx)?")


class Choice(NamedTuple):
    texts: list[int]
    label: int | None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def is_known(name: str, request: Request) -> bool:
    """Whether a cell reads as the name of a text or label column."""
    asked = listed(request.options.text) + listed(request.options.label)
    known = {_plain(it) for it in asked if isinstance(it, str) and not it.isdecimal()}
    return _plain(name) in known.union(*_USUAL["text"], *_USUAL["label"]) - {""}


def describe(names: Sequence[str]) -> str:
    shown = [f"{i} {name[:40]!r}" if name else str(i) for i, name in enumerate(names[:30], 1)]
    if len(names) > len(shown):
        shown.append("...")
    return "the columns are " + (", ".join(shown) or "none")


def locate(column: Column, names: Sequence[str], option: str, file: str) -> int:
    """Find a column by its exact name, its number from 1, or its name spelled another way."""
    found = [i for i, name in enumerate(names) if name == column]
    if not found and str(column).isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    if not found and isinstance(column, str) and _plain(column):
        found = [i for i, name in enumerate(names) if _plain(name) == _plain(column)]
    if len(found) == 1:
        return found[0]
    problem = "several columns are called" if found else "there is no column"
    raise ValueError(f"{file}: {problem} {column!r}; {describe(names)}; pass one as `{option}`")


def _usual(role: str, names: Sequence[str], taken: list[int]) -> list[int]:
    free = [(i, name) for i, name in enumerate(names) if i not in taken]
    for nested in (False, True):
        for usual in _USUAL[role]:
            found = [i for i, it in free if _plain(it.split(".")[-1] if nested else it) in usual]
            if found:
                return found
    return []


def usual_label(names: Sequence[str]) -> str | None:
    """The first column that has one of the labels' usual names."""
    return next((names[i] for i in _usual("label", names, [])), None)


def choose(names: Sequence[str], request: Request, file: str) -> Choice:
    """Take the columns asked for, else those with usual names, else the only one left."""
    options = request.options
    found = {
        "text": [locate(it, names, "text", file) for it in listed(options.text)],
        "label": [],
    }
    if request.labelled is not False:
        found["label"] = [locate(it, names, "label", file) for it in listed(options.label)]
    if set(found["label"]) & set(found["text"]):
        raise ValueError(f"{file}: `text` and `label` name the same column; {describe(names)}")
    unsure = [role for role in found if not found[role]]
    for role in unsure:
        found[role] = _usual(role, names, found["text"] + found["label"])
    taken = found["text"] + found["label"]
    left = [i for i, it in enumerate(names) if i not in taken and not _INDEX.fullmatch(_plain(it))]
    if len(left) == 1 and (not found["text"] or (not found["label"] and request.labelled)):
        found["label" if found["text"] else "text"] = left
    needed = ["text", "label"] if request.labelled else ["text"]
    if unsure_of := [role for role in needed if role in unsure and len(found[role]) != 1]:
        remedy = " and ".join(f"`{role}=COLUMN`" for role in unsure_of)
        problem = f"can't tell which column holds the {' and which the '.join(unsure_of)}"
        raise ValueError(f"{file}: {problem}; {describe(names)}; pass {remedy}")
    wanted = request.labelled is not False and len(found["label"]) == 1
    return Choice(found["text"], found["label"][0] if wanted else None)
