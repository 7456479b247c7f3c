"""The options of reading and writing files. The command line loads this without NumPy or Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import punctuation
from typing import Any, NamedTuple

from fastlin.messages import Message, Option
from fastlin.options import FLAG, NAME, NONE, Allowed, one_of, option, whole_number

FORMATS = (
    "csv", "tsv", "jsonl", "parquet", "fasttext", "lines", "folders", "libsvm", "excel", "arff",
)  # fmt: skip
OUTPUT_FORMATS = ("jsonl", "parquet", "csv", "tsv")

Column = str | int
TEXT, LABEL, FORMAT = Option("text"), Option("label"), Option("format")  # To name in messages.


class Fields(NamedTuple):
    """The names of the columns of a table that a model learns from, by their roles."""

    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.text, *self.category, *self.number)

    @property
    def cells(self) -> tuple[str, ...]:
        """Those that hold a single value."""
        return (*self.category, *self.number)

    @property
    def are_texts(self) -> bool:
        return not self.cells

    @property
    def are_one_text(self) -> bool:
        """Such a column, or none, makes no table: it is plain text."""
        return self.are_texts and len(self.text) < 2


ROLES = Fields._fields


def either(name: str, first: Any, second: Any) -> Message:
    """Advice to choose between two values of an option."""
    return "pass " + Option(name, first) + " or " + Option(name, second)


def _is_encoding(name: Any) -> bool:
    try:
        "".encode(name).decode(name, "replace")
    except (LookupError, TypeError, ValueError):
        return False
    return True


_COLUMN = NAME | whole_number(1)
_COLUMNS = _COLUMN | Allowed(
    "a list of them", lambda v: isinstance(v, list | tuple) and all(map(_COLUMN.test, v))
)
_ENCODING = Allowed("a text encoding, such as 'cp1252' or 'utf-16'", _is_encoding)
_SEPARATOR = Allowed("a string such as ','", lambda v: isinstance(v, str) and v != "")
_PREFIX = Allowed("a string with no spaces", lambda v: isinstance(v, str) and v.split() == [v])
_QUOTE = Allowed(
    "one ASCII punctuation mark", lambda v: isinstance(v, str) and len(v) == 1 and v in punctuation
)
_CONDITION = Allowed("COLUMN=VALUE", lambda v: isinstance(v, str) and v.find("=") > 0)
_CONDITIONS = _CONDITION | Allowed(
    "a list of them", lambda v: isinstance(v, list | tuple) and all(map(_CONDITION.test, v))
)
LABEL_PREFIX = "__label__"


def listed(columns: Column | Sequence[Column] | None) -> list[Column]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, list | tuple) else [columns]  # type: ignore[list-item]


@dataclass(kw_only=True, frozen=True)
class ReadOptions:
    text: str | int | Sequence[Column] | None = option(
        None, _COLUMNS | NONE, "A column of text: a name, or a number from 1."
    )
    category: str | int | Sequence[Column] | None = option(
        None, _COLUMNS | NONE, "A column of categories, to learn from beside any text."
    )
    number: str | int | Sequence[Column] | None = option(
        None, _COLUMNS | NONE, "A column of numbers, to learn from beside any text."
    )
    label: str | int | Sequence[Column] | None = option(
        None,
        _COLUMNS | NONE,
        "The label's column: a name, or a number from 1. Of several, each is a label, with 0 or 1.",
    )
    only: str | Sequence[str] | None = option(
        None, _CONDITIONS | NONE, "COLUMN=VALUE: read only the rows that have this value."
    )
    format: str | None = option(
        None, one_of(*FORMATS, None), "The files' format; by default their names tell."
    )
    encoding: str = option("utf-8", _ENCODING, "The files' text encoding.")
    quoted: bool | None = option(
        None, FLAG | NONE, "Whether quotes in TSV enclose fields, as they do in CSV."
    )
    quote: str | None = option(
        None, _QUOTE | NONE, 'The quote character of CSV and TSV; by default ".'
    )
    header: bool | None = option(
        None, FLAG | NONE, "Whether a table names its columns; by default the rows tell."
    )
    label_separator: str | None = option(
        None, _SEPARATOR | NONE, "What separates the labels of a row that has several."
    )
    label_prefix: str = option(LABEL_PREFIX, _PREFIX, "What starts a label in fastText's format.")
    allow_empty_labels: bool = option(
        False, FLAG, "Keep rows with no label, as rows of multi-label data to which none applies."
    )
    labels_as_written: bool = option(
        False, FLAG, "Accept labels that look like headings, JSON, or several joined."
    )
    decimal: str | None = option(
        None,
        one_of(".", ",", None),
        "The decimal mark of numbers and of a regressor's targets: . or ,",
    )
    sheet: str | int | None = option(
        None, _COLUMN | NONE, "The sheet of a workbook: a name, or a number from 1."
    )
    skip_bad_rows: bool = option(False, FLAG, "Count bad rows and go on, instead of stopping.")


def conditions(options: ReadOptions) -> dict[str, list[str]]:
    """For each column of `only`, the values that it may have."""
    values: dict[str, list[str]] = {}
    for condition in listed(options.only):
        column, _, value = str(condition).partition("=")
        values.setdefault(column.strip(), []).append(value)
    return values


@dataclass(kw_only=True, frozen=True)
class ModelReadOptions(ReadOptions):
    """The user's options, and a model's columns, which get no flag on the command line."""

    model_columns: tuple[Column, ...]  # Of its text.
    model_fields: Fields = Fields()  # noqa: RUF009
    # Whether `text` and `model_columns` are another model's, of one text.
    shares_rows: bool = False


def model_columns(options: ReadOptions) -> tuple[Column, ...]:
    """The text's columns in the files that the model was trained on."""
    return options.model_columns if isinstance(options, ModelReadOptions) else ()


def model_fields(options: ReadOptions) -> Fields:
    return options.model_fields if isinstance(options, ModelReadOptions) else Fields()


def shares_rows(options: ReadOptions) -> bool:
    return isinstance(options, ModelReadOptions) and options.shares_rows


def has_numbers(options: ReadOptions) -> bool:
    return bool(listed(options.number) or model_fields(options).number)


def names_a_table(options: ReadOptions) -> bool:
    """Whether the rows are to be read as fields, and not as one text."""
    is_asked = len(listed(options.text)) > 1 or listed(options.category) or listed(options.number)
    return bool(is_asked or model_fields(options).names)


@dataclass(kw_only=True, frozen=True)
class WriteOptions:
    output_format: str | None = option(
        None, one_of(*OUTPUT_FORMATS, None), "The output's format; by default the input's."
    )
    columns: Sequence[Column] | None = option(
        None, _COLUMNS | NONE, "An input column to keep; all of them by default."
    )
    escape_formulas: bool = option(
        True, FLAG, "In CSV, put ' before text that a spreadsheet would run as a formula."
    )
