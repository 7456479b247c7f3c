"""Which columns hold the text and the label, in any format that has columns.

The user's names come first, then those that a model was trained on, then the usual names, and last
the only column that is left. Anything else is an error that lists the columns.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.batch import Batch, Request
from fastlin.io.notes import ColumnsRead
from fastlin.io.options import (
    LABEL,
    ROLES,
    TEXT,
    Column,
    Fields,
    ModelReadOptions,
    ReadOptions,
    conditions,
    listed,
    model_columns,
    shares_rows,
)
from fastlin.io.readers.column_names import (
    LABEL_NAMES,
    TEXT_NAMES,
    called,
    describe,
    field_columns,
    field_problem,
    identify,
    locate,
    name_key,
    usual_columns,
)
from fastlin.io.readers.column_warnings import (
    warn_of_other_column,
)
from fastlin.messages import Message, Option

_VERDICT_NAMES = {"answer", "verdict"}  # Where tools such as Prodigy accept or reject a label.
_INDEX = re.compile(r"(unnamed\d+|index|indexlevel\d+|id|idx)?")


class Choice(NamedTuple):
    """Columns, counted from 0. Several texts are joined; several labels are 0/1 columns."""

    texts: list[int]
    labels: list[int]
    conditions: dict[str, int]  # Those of `only`, and any that may hold verdicts on the labels.
    read: ColumnsRead
    fields: Sequence[int] = ()  # In the order of `read.fields.names`.

    def batch(self, column: Callable[[int], pa.Array]) -> Batch:
        """Rows, given a function that cuts out one of their columns."""
        texts = _joined([column(i) for i in self.texts])
        fields = None
        if self.fields:
            fields = pa.table([column(i) for i in self.fields], self.read.fields.names)
        if fields is not None and not self.read.fields.are_texts:  # Such a row needs no text.
            nothing = arrays.scalar("")
            texts = pa.repeat(nothing, len(fields)) if texts is None else texts.fill_null(nothing)
        return Batch(
            texts=texts,
            fields=fields,
            labels=_side_by_side([column(i) for i in self.labels], self.read.label),
            conditions={name: column(i) for name, i in self.conditions.items()},
            read_from=self.read,
        )


def _joined(texts: list[pa.Array]) -> pa.Array | None:
    """Several columns as one text, which is missing only where all of them are."""
    if len(texts) < 2:
        return texts[0] if texts else None
    text = pc.binary_join_element_wise(*texts, "\n", null_handling="replace")
    return pc.if_else(pc.coalesce(*texts).is_valid(), text, None)


def _side_by_side(labels: list[pa.Array], names: list[Column]) -> pa.Array | None:
    """Several columns of 0 and 1 travel as one struct, until the labels are cleaned."""
    if len(labels) < 2:
        return labels[0] if labels else None
    return pa.StructArray.from_arrays(labels, list(map(str, names)))


def choose_columns(
    names: Sequence[str],
    request: Request,
    file: str,
    header: Sequence[str] | None = None,
    has_texts: bool = True,
) -> Choice:
    """Where the `names` are stand-ins, `header` has those of the file itself, perhaps empty."""
    options = request.options
    header = names if header is None else header
    only = {column: locate(column, names, "only", file) for column in conditions(options)}
    texts = [locate(column, names, "text", file) for column in listed(options.text)]
    asked = listed(options.label) if request.labelled is not False or not has_texts else []
    labels = list(dict.fromkeys(locate(column, names, "label", file) for column in asked))
    if set(texts) & set(labels):
        raise ValueError(
            f"{file}: " + TEXT + " and " + LABEL + f" name the same column; {describe(names)}"
        )
    if not has_texts:  # Then every other column is a feature.
        read = ColumnsRead([], identify(labels, header))
        request.notes.add_columns(read)
        return Choice([], labels, only, read)
    fields, places = _choose_fields(names, header, options, file)
    if shared := set(places) & set(labels):
        problem = f"{names[shared.pop()]!r} is both the label and a field; drop it from one"
        raise ValueError(f"{file}: {problem}")
    as_trained = _as_trained(model_columns(options), names, header, labels)
    # The fields make the text needless, unless another model takes it.
    beside = [] if shares_rows(options) else places
    texts = texts or as_trained or beside[: len(fields.text)]
    texts, labels = _completed(texts, labels, only, names, request, file, beside)
    if places and texts and not fields.text and not isinstance(options, ModelReadOptions):
        fields = fields._replace(text=tuple(map(str, identify(texts, header))))
        places = texts + places
    used = *texts, *labels, *places, *only.values()
    unused = [i for i in range(len(names)) if i not in used]
    read = ColumnsRead(
        identify(texts, header), identify(labels, header), identify(unused, header), fields
    )
    if request.labelled:
        only |= {names[i]: i for i in unused if name_key(names[i]) in _VERDICT_NAMES}
    if isinstance(options, ModelReadOptions) and not (as_trained or beside or options.text):
        warn_of_other_column(read.text[0], len(names), request)
    request.notes.add_columns(read)
    return Choice(texts, labels, only, read, places)


def _choose_fields(
    names: Sequence[str], header: Sequence[str], options: ReadOptions, file: str
) -> tuple[Fields, list[int]]:
    """The fields of a table, and their columns. There are none if each row is one text."""
    asked = [
        list(dict.fromkeys(locate(it, names, role, file) for it in listed(getattr(options, role))))
        for role in ROLES
    ]
    if isinstance(options, ModelReadOptions):
        asked[0] = [] if options.shares_rows else asked[0]
        return _trained_fields(options.model_fields, asked, names, header, file)
    places = [i for columns in asked for i in columns]
    if twice := [i for i, uses in Counter(places).items() if uses > 1]:
        raise ValueError(f"{file}: the column {names[twice[0]]!r} has two roles; give it one")
    fields = Fields(*(tuple(map(str, identify(columns, header))) for columns in asked))
    return (Fields(), []) if fields.are_one_text else (fields, places)


def _trained_fields(
    fields: Fields, asked: list[list[int]], names: Sequence[str], header: Sequence[str], file: str
) -> tuple[Fields, list[int]]:
    """Find a model's fields by name. Columns that are `asked` for stand in for them, in order."""
    # A column with no name of its own goes by its number.
    numbered = zip(map(str, identify(range(len(names)), header)), header, strict=False)
    known = [own if own in fields.names else name for own, name in numbered]
    places = []
    for role, recorded, given in zip(ROLES, fields, asked, strict=True):
        found = [field_columns(name, fields, known) for name in recorded]
        if given and len(given) == len(recorded):
            is_renamed = sorted(found) != sorted([i] for i in given)
            found = [[i] for i in given] if is_renamed else found
        elif role == "text" and fields.are_texts and not any(asked[1:]):
            # A model of texts alone takes a bare one, which a file holds in the column `text`.
            present = [names[i] for matches in found for i in matches]
            if given or present in ([], ["text"]):
                return Fields(), []
        elif given:
            problem = f" names {len(given)} of the columns, and the model has {len(recorded)} such"
            raise ValueError(Option(role) + f"{problem}; drop it, since the model knows its own")
        for name, matches in zip(recorded, found, strict=True):
            if len(matches) != 1:
                problem = field_problem(name, matches, names)
                raise ValueError(f"{file}: {problem}; name the one to read with " + Option(role))
            places += matches
    return fields, places


def _completed(
    texts: list[int],
    labels: list[int],
    only: dict[str, int],
    names: Sequence[str],
    request: Request,
    file: str,
    fields: list[int],
) -> tuple[list[int], list[int]]:
    """Find the text's column, or the label's, where none was asked for.

    Beside other `fields` there need be no text, but a model that has one always records it.
    """
    asked = {"text": texts, "label": labels}
    if not (texts or (fields and isinstance(request.options, ModelReadOptions))):
        texts = usual_columns(TEXT_NAMES, names, labels + fields)
    if not labels:  # Of `lang` and `topic`, the one that `only` tests is not the label.
        usual = usual_columns(LABEL_NAMES, names, texts + fields)
        labels = [i for i in usual if i not in only.values()] or usual
    free = (i for i in range(len(names)) if i not in (*texts, *labels, *fields, *only.values()))
    left = [i for i in free if not _INDEX.fullmatch(name_key(names[i]))]
    if len(left) == 1 and not (texts or fields):
        texts = left
    elif len(left) == 1 and not labels and request.labelled:
        labels = left
    if request.labelled is False or not (asked["label"] or len(labels) == 1):
        labels = []
    unclear = ["text"] if not asked["text"] and len(texts) != 1 and (texts or not fields) else []
    unclear += ["label"] if request.labelled and not labels else []
    if unclear:
        problem = f"can't tell which column holds the {' and which the '.join(unclear)}"
        remedy = Message(" and ").join(Option(it, placeholder="COLUMN") for it in unclear)
        raise ValueError(f"{file}: {problem}; {describe(names)}; pass " + remedy)
    return texts, labels


def _as_trained(
    recorded: Sequence[Column], names: Sequence[str], header: Sequence[str], labels: list[int]
) -> list[int]:
    """The columns that a model recorded, if the file has them all."""
    if len(recorded) == 1 and len(names) <= 2 and names != header and "text" in names:
        return []  # Of two columns with no names, the longer is the text, whichever comes first.
    found = []
    for column in recorded:
        if isinstance(column, str):
            matches = called(column, header)
        else:  # A number says nothing about a column that has a name.
            nameless = column <= len(header) and identify([column - 1], header) == [column]
            matches = [column - 1] if nameless else []
        if len(matches) != 1 or matches[0] in labels:
            return []
        found += matches
    return found
