"""Warnings that a text or a label is read from another column than the user may expect."""

from collections.abc import Sequence

from fastlin.io.batch import Request
from fastlin.io.notes import Notes
from fastlin.io.options import (
    TEXT,
    Column,
    ReadOptions,
    listed,
    model_columns,
)
from fastlin.io.readers.column_names import TEXT_NAMES, is_text_name, name_key, usual_columns
from fastlin.messages import Option


def warn_of_other_column(text: Column, width: int, request: Request) -> None:
    """Warn if a model's text comes from another column. A name and a number can't be compared."""
    match model_columns(request.options), text:
        case (_, _, *_), _:
            differs = True
        case (int(recorded),), int():
            differs = text != recorded <= width
        case (str(),), str():
            differs = True
        case (), str(name):  # The model learned from a column with a usual name.
            differs = width > 1 and not usual_columns(TEXT_NAMES, [name], [])
        case _:
            differs = False
    if differs:
        warn_of_other_text(request, f"column {text!r}")


def warn_of_other_text(request: Request, instead: str) -> None:
    """The message names no file, so that Python shows it once for a thousand shards."""
    problem = "an input has no column called 'text' or the like"
    if recorded := model_columns(request.options):
        columns = ("column " if len(recorded) == 1 else "columns ") + str(list(recorded))[1:-1]
        problem = f"the model was trained on the text in {columns}, which an input lacks"
    request.notes.warn(
        f"{problem}, so its text is read from {instead}; pass " + TEXT + " to choose"
    )


def different_names(choices: Sequence[Sequence[Column]]) -> list[str]:
    """The names of the columns that were found in several files, each in its first spelling."""
    names: dict[str, str] = {}
    for columns in choices:
        if len(columns) == 1 and isinstance(columns[0], str):
            names.setdefault(name_key(columns[0]), columns[0])
    return list(names.values())


def warn_of_mixed_columns(notes: Notes, options: ReadOptions) -> None:
    """Warn if files' labels were found under different names, or texts under an unusual one."""
    labels = different_names([columns.label for columns in notes.columns])
    texts = sorted(different_names([columns.text for columns in notes.columns]), key=is_text_name)
    if model_columns(options) or all(map(is_text_name, texts)):
        texts = []
    for option, names in ("label", labels), ("text", texts):
        if len(names) > 1 and not listed(getattr(options, option)):
            read_from = f"the column {names[0]!r}, and in another file from {names[1]!r}"
            problem = f"{option}s are read from {read_from}"
            notes.warn(f"{problem}; if they differ in kind, pass " + Option(option))
