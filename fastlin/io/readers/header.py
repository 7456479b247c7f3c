"""The layout of CSV, TSV or a sheet: which row is the header, and which columns to read.

The header is the row that holds the names given, or two usual names. Failing that, each cell of the
first row is compared with the cells below it. If the signs disagree or are weak, the user is asked,
since a wrong guess would drop a row or learn a heading. docs/files.md has the rule in full.
"""

import re
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from statistics import fmean, mean
from typing import NamedTuple

import pyarrow as pa

from fastlin.io.batch import Batch, Request
from fastlin.io.options import conditions, either, listed
from fastlin.io.readers.column_names import (
    is_among,
    is_label_name,
    is_text_name,
    known_names,
    named_columns,
)
from fastlin.io.readers.columns import Choice, choose_columns
from fastlin.io.readers.fields import MAX_COLUMNS
from fastlin.messages import Option

SAMPLE_ROWS = 1000
TOP_ROWS = 20  # Where the header is looked for, unless the user names its columns.
_NUMBER = re.compile(r"[-+]?[\d.,]++([eE][-+]?\d++)?")
_NO_NUMBER = {"-", "?", "n/a", "na", "nan", "none", "null"}
_LAST_WORDS = {"answer", "description", "feedback", "headline", "id", "name", "question", "title"}

Row = list[str]
Sample = dict[int, Row]  # The first rows that aren't empty, by their lines, with trimmed cells.


class Layout(NamedTuple):
    names: list[str]  # Empty for a column that has none.
    header_line: int  # 0 if there is no header.
    least_width: int  # Columns after these have no name and may be left out.
    choice: Choice

    def batch(self, column: Callable[[int], pa.Array], request: Request) -> Batch:
        """Rows, given a function that cuts out one of their columns."""
        column = cache(column)
        table = None
        if request.columns:
            by_number = [f"column_{i + 1}" for i in range(len(self.names))]
            names = self.names if self.header_line else by_number
            table = pa.table([column(i) for i in range(len(names))], names)
        return self.choice.batch(column)._replace(columns=table)


def find_layout(sample: Sample, request: Request, file: str) -> Layout:
    lines, rows = list(sample), list(sample.values())
    if max(map(len, rows[:TOP_ROWS])) > MAX_COLUMNS:
        raise ValueError(f"{file}: the columns are over the limit of {MAX_COLUMNS:,}")
    at = _find_header(sample, request, file)
    if at is None:
        [(width, _)] = Counter(map(len, rows)).most_common(1)
        whole = [row for row in rows if len(row) == width]
        stand_ins = _stand_ins(whole, width, request)
        names = [""] * width
        choice = choose_columns(stand_ins, request, file, header=names)
        return Layout(names, header_line=0, least_width=width, choice=choice)
    names, *body = rows[at:]
    wider = len(body) > 1 and all(len(row) == len(names) + 1 and row[-1] for row in body)
    if wider and _are_row_numbers([row[0] for row in body]):  # R gives them no header cell.
        names = ["", *names]
    if _numbered(names) == "":
        stand_ins = _stand_ins(body or [names], len(names), request)
        choice = choose_columns(stand_ins, request, file, header=[""] * len(names))
    else:
        choice = choose_columns(names, request, file)
    least_width = max(i for i, name in enumerate(names, 1) if name)
    return Layout(names, lines[at], least_width, choice)


def _stand_ins(rows: list[Row], width: int, request: Request) -> list[str]:
    """Names for columns that have none: of two, the longer is the text and the other the label."""
    columns = [[row[i] for row in rows if i < len(row)] for i in range(width)]
    tested = conditions(request.options)
    used = [i for i, column in enumerate(columns) if any(column)]
    if len(used) > 2:
        used = [i for i in used if str(i + 1) not in tested]
    if width > 2:
        used = [i for i in used if not _are_row_numbers(columns[i])]
    names = [""] * width
    if len(used) == 1:
        names[used[0]] = "text"
    elif len(used) == 2:
        label, text = sorted(used, key=lambda i: mean(map(len, columns[i])))
        labels, texts = listed(request.options.label), listed(request.options.text)
        if not labels + texts and not _repeats_more(columns[label], columns[text]):
            return names
        if str(text + 1) in map(str, labels[:1]) or str(label + 1) in map(str, texts[:1]):
            label, text = text, label
        names[label] = "label"
        names[text] = "text"
    return names


def _are_row_numbers(column: list[str]) -> bool:
    return all(map(str.isdecimal, column)) and len(set(column)) == len(column)


def _repeats_more(labels: list[str], texts: list[str]) -> bool:
    distinct = len(set(labels))
    return distinct <= len(set(texts)) and (len(labels) < 20 or distinct < len(labels))


class _Sign(Enum):
    """What a cell says of its row, compared with the cells below it."""

    HEADING = auto()  # A column's usual name, or a word above numbers.
    UNLIKE = auto()  # A new value above labels that recur, or a word or two above only phrases.
    ALIKE = auto()  # A number above numbers, or a sentence written like most of those below.
    RECURS = auto()  # It comes again, as labels do.


_DATA = {_Sign.ALIKE, _Sign.RECURS}


def _find_header(sample: Sample, request: Request, file: str) -> int | None:
    """The header's place in the sample, or None if every row is data."""
    header = request.options.header
    if header is False:
        return None
    lines, rows = list(sample), list(sample.values())
    named = _row_with_given_names(rows, request)
    at = _row_with_usual_names(rows, request) if named is None else named
    # With `header`, a row as full as the one with usual names is the header, and not a title.
    if at is None or (header and named is None and _full_rows_above(at, rows)):
        at = _count_titles(rows, lines, request)
        if not (header or _is_header(rows[at:], request, file, lines[at])):
            if not at:
                return None
            raise ValueError(
                f"{file}, line {lines[0]}: this looks like a title, but no header follows; remove "
                "it, or pass " + Option("header", False) + " if it is a row"
            )
    above = [] if header else _full_rows_above(at, rows)
    if data := [row for row in above if _DATA & set(_signs(rows[row], rows[at + 1 :]))]:
        raise ValueError(
            f"{file}, line {lines[data[0]]}: this looks like a row, but line {lines[at]} like the "
            "header; to start there, pass "
            + Option("header", True)
            + " and name its columns, or else pass "
            + Option("header", False)
        )
    return at


def _full_rows_above(at: int, rows: list[Row]) -> list[int]:
    """The rows above a header that are as wide and as full as it, which few titles are."""
    header = rows[at]
    as_wide = (i for i, row in enumerate(rows[:at][:TOP_ROWS]) if len(row) == len(header))
    return [i for i in as_wide if _filled(rows[i]) >= _filled(header) > 1]


def _numbered(row: Row) -> str | None:
    """What stands before the numbers in a row like R's `V1,V2`, or pandas's `0,1`."""
    cells = list(filter(None, row))
    prefix = cells[0][:-1]
    start = int(bool(prefix) and cells[0].endswith("1"))
    return prefix if cells == [f"{prefix}{start + i}" for i in range(len(cells))] else None


def _names_given(width: int, request: Request) -> set[str]:
    columns = map(str, named_columns(request.options))
    return {name for name in columns if is_among(name, [name], width)}


def _row_with_given_names(rows: list[Row], request: Request) -> int | None:
    width = max(map(len, rows))
    names = _names_given(width, request)
    for at, row in enumerate(rows if names else []):
        asked = {cell for cell in row if is_among(cell, list(names), width)}
        if len(asked) >= len(names) and not _is_title(row, rows):
            return at
    return None


def _row_with_usual_names(rows: list[Row], request: Request) -> int | None:
    for at, row in enumerate(rows[:TOP_ROWS]):
        known = known_names(row, request)
        if len(known) > 1 and any(row[i] not in _column(i, row, rows[at:]) for i in known):
            return at
    return None


def _is_title(row: Row, rows: list[Row]) -> bool:
    """Whether a row fills only its first cell, where most rows fill several."""
    return not any(row[1:]) and 2 * sum(any(other[1:]) for other in rows) > len(rows)


def _count_titles(rows: list[Row], lines: list[int], request: Request) -> int:
    """Titles have one cell, or stand apart above a row that has a column's usual name."""
    count = 0
    for below, row in enumerate(rows[:-1][:TOP_ROWS], 1):
        if _Sign.RECURS in _signs(row, rows[below:]):
            break
        has_other_shape = _filled(row) < _filled(rows[below]) or len(row) != len(rows[below])
        is_apart = has_other_shape or lines[below - 1] + 1 < lines[below]
        if is_apart and known_names(rows[below], request):
            return below
        if count == below - 1 and _is_title(row, rows):
            count = below
    return count


def _is_header(rows: list[Row], request: Request, file: str, line: int) -> bool:
    """Judge the first row, or ask."""
    row, *body = rows
    signs = _signs(row, body)
    names = [i for i in known_names(row, request) if signs[i] is not _Sign.RECURS]
    is_numbered = _numbered(row) is not None and _filled(row) > 1
    if is_numbered or (names and sum(map(_is_heading, row)) > 1):
        return True
    for i in names:
        if signs[i] is not _Sign.HEADING:
            signs[i] = _Sign.UNLIKE if _could_be_label(i, row, body) else _Sign.HEADING
    found = set(signs) - {None}
    if _Sign.HEADING in found and not found & _DATA:
        return True
    if not found and not any(map(_is_sentence, row)):
        # With no sign either way, only a list of short texts or a tiny table of them is data.
        above_sentences = 2 * sum(any(map(_is_sentence, other)) for other in body) > len(body)
        if above_sentences or (len(row) > 1 and len(body) > 4):
            found = {_Sign.UNLIKE}
    comes_again = _Sign.RECURS in found and row in body
    if found <= _DATA or (comes_again and _Sign.HEADING not in found):
        return False
    if _names_given(len(row), request):
        return True  # No row has those names, so the user is shown the ones that this row has.
    problem = f"can't tell whether {[cell[:40] for cell in row[:10]]} names the columns"
    raise ValueError(f"{file}, line {line}: {problem}; " + either("header", True, False))


def _signs(row: Row, body: list[Row]) -> list[_Sign | None]:
    return [_sign(cell, _column(i, row, body)) for i, cell in enumerate(row)]


def _sign(cell: str, column: Row) -> _Sign | None:
    if not cell or not column:
        return None
    counts = Counter(column)
    if cell in counts:
        return _Sign.RECURS
    rest = column[2:] if len(column) > 5 else column  # The first two may be more of the header.
    if all(map(_NUMBER.fullmatch, rest)):
        is_number = _NUMBER.fullmatch(cell) or cell.casefold() in _NO_NUMBER
        return _Sign.ALIKE if is_number else _Sign.HEADING
    styles = [_style(it) for it in column if not _is_word(it)] if _is_sentence(cell) else []
    if 2 * styles.count(_style(cell)) >= len(column):
        return _Sign.ALIKE
    labels_recur = len(column) > 3 and 20 * sum(counts[it] == 1 for it in rest) <= len(rest)
    is_short = _is_word(cell) or (cell.count(" ") == 1 and len(rest) >= TOP_ROWS)
    above_phrases = len(rest) > 1 and all(it.count(" ") > 1 for it in rest)
    is_name = is_short and above_phrases and not _is_sentence(cell)
    return _Sign.UNLIKE if labels_recur or is_name else None


def _could_be_label(at: int, row: Row, body: list[Row]) -> bool:
    """Whether a usual name, such as `review` or `topic`, stands above labels and beside texts."""
    name, labels = row[at], _column(at, row, body)
    if is_label_name(name):
        if name.casefold() in ("label", "labels") or _style(name) not in map(_style, labels):
            return False
    elif not labels or fmean(label.count(" ") for label in labels) >= 1:
        return False
    others = (_column(i, row, body) for i, cell in enumerate(row) if cell)
    texts = (column for column in others if not all(map(_is_word, column)))
    return any(fmean(map(len, column)) > fmean(map(len, labels)) for column in texts)


def _column(at: int, row: Row, body: list[Row]) -> Row:
    """The filled cells below one of a row's, except where the whole row comes again."""
    return [other[at] for other in body if at < len(other) and other[at] and other != row]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_word(cell: str) -> bool:
    return cell.isascii() and " " not in cell


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or len(cell) > 45 or cell.endswith((".", "!", "。"))


def _style(cell: str) -> tuple[bool, bool, bool]:
    return cell[0].isupper(), cell[-1] == "?", cell[-1] in ".!"


def _is_heading(cell: str) -> bool:
    """Such as `topic`, `product name`, `clean_text` or `id`."""
    *before, last = cell.replace("_", " ").casefold().split(" ")
    return len(before) < 3 and (last in _LAST_WORDS or is_text_name(last) or is_label_name(last))
