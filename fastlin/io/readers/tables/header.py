"""Whether a table has a header, and where: titles may stand above it."""

import re
from collections import Counter
from enum import Enum, auto
from statistics import mean
from typing import NamedTuple

from fastlin.io.batch import Request
from fastlin.io.readers.columns import is_asked_for, is_label_name, is_text_name, known_names

SAMPLE_ROWS = 1000
_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_HEADING_WORDS = {"answer", "description", "feedback", "headline", "name", "question", "title"}

Row = list[str]


class Sample(NamedTuple):
    """The first rows that aren't empty, from the header on if one was known by its names."""

    rows: list[Row]
    lines: list[int]
    known: int = 0  # How many cells of the header have a usual name, or one that was asked for.


class _Verdict(Enum):
    HEADER = auto()
    LIKELY_HEADER = auto()
    LIKELY_DATA = auto()
    DATA = auto()


def sample_of(rows: list[Row], lines: list[int], request: Request) -> Sample:
    """Look among the first rows for the one with the most known names."""
    lines = [line for row, line in zip(rows, lines, strict=False) if any(row)]
    rows = [row for row in rows if any(row)]
    best = Sample(rows, lines)
    if request.options.header is False:
        return best
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        known = len(known_names(row, request))
        body = rows[at + 1 :]
        if known <= best.known:
            continue
        if known == 1 and _judge(row, body, request) in (_Verdict.DATA, _Verdict.LIKELY_DATA):
            continue
        if _filled(row) == 1 and (at or (body and all(_filled(below) > 1 for below in body))):
            continue  # A title, such as "Comments", or one text among others.
        if all(_is_title(above, row, known, body) for above in rows[:at]):
            best = Sample(rows[at:], lines[at:], known)
    return best


def from_header(sample: Sample, request: Request, file: str) -> Sample | None:
    """The rows from the header on, or None if there is no header."""
    header = request.options.header
    if header is False:
        return None
    if sample.known == 1 and header is None:
        _warn_if_doubtful(sample, request, file)
    if sample.known:
        return sample
    titles = _count_titles(sample.rows)
    below = Sample(sample.rows[titles:], sample.lines[titles:])
    if header or _has_unusual_header(below, request, file):
        return below
    if titles:
        raise ValueError(
            f"{file}, line {sample.lines[0]}: this looks like a title, but no header follows; "
            "remove it, or pass `header=False` if it is a row"
        )
    return None


def is_numbering(row: Row) -> bool:
    """pandas numbers the columns that have no names."""
    return [cell for cell in row if cell] == list(map(str, range(_filled(row))))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _recurs(row: Row, others: list[Row]) -> bool:
    """Whether a cell comes again in its column, as labels do and names don't."""
    pairs = (zip(row, other, strict=False) for other in others if other != row)
    return any(a == b != "" for pair in pairs for a, b in pair)


def _is_title(row: Row, header: Row, known: int, body: list[Row]) -> bool:
    fewer = _filled(row) < _filled(header)
    return (fewer or known > 1 or len(row) != len(header)) and not _recurs(row, body)


def _count_titles(rows: list[Row]) -> int:
    """The rows of one cell above a table of several columns."""
    titles = 0
    if 2 * sum(_filled(row) > 1 for row in rows) > len(rows):
        while _filled(rows[titles]) == 1 and rows[titles][0] and not _recurs(rows[titles], rows):
            titles += 1
    return titles


def _is_prose(cells: Row, words: int = 3) -> bool:
    return any(len(cell.split()) > words or len(cell) > 15 * words for cell in cells)


def _could_name(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return not _is_prose(row) and not any(_NUMBER.fullmatch(it) or it[-1] in ".!" for it in cells)


def _style(cell: str) -> tuple[bool, bool, bool]:
    return bool(_NUMBER.fullmatch(cell)), cell[:1].isupper(), cell.isupper()


def _stands_out(cell: str, column: Row) -> bool:
    """Whether a cell is unlike those below it, as a word above numbers is."""
    return all(map(_NUMBER.fullmatch, column)) and not _NUMBER.fullmatch(cell)


def _judge(row: Row, body: list[Row], request: Request) -> _Verdict:
    """Judge a row with one known name. Words like `review` and `topic` are labels too."""
    if _recurs(row, body) or _is_prose(row, 6):
        return _Verdict.DATA
    [at] = known_names(row, request)
    name = row[at]
    below = {i: [cells[i] for cells in body if cells[i:] and cells[i]] for i in range(len(row))}
    others = [i for i, cell in enumerate(row) if i != at and cell and below[i]]
    if request.options.header or is_asked_for(name, len(row), request):
        return _Verdict.HEADER
    if not others or not below[at] or any(_stands_out(row[i], below[i]) for i in [at, *others]):
        return _Verdict.HEADER
    if any(map(_is_heading, (row[i] for i in others))):
        return _Verdict.HEADER
    longest = max(others, key=lambda i: mean(map(len, below[i])))
    beside_texts = mean(map(len, below[longest])) > mean(map(len, below[at]))
    beside_phrases = any(" " in cell or not cell.isascii() for cell in below[longest])
    if not is_label_name(name):  # It would name the text, so texts should follow.
        above_labels = beside_texts and beside_phrases and mean(map(_words, below[at])) < 2
        return _Verdict.DATA if above_labels else _Verdict.HEADER
    if name.casefold() in ("label", "labels"):
        return _Verdict.HEADER
    if not _could_name(row):
        return _Verdict.LIKELY_DATA if row[longest].endswith("?") else _Verdict.DATA
    if _style(name) not in map(_style, below[at]) or not beside_texts:
        return _Verdict.HEADER
    is_one_word = row[longest].isascii() and _words(row[longest]) == 1
    return _Verdict.LIKELY_HEADER if is_one_word else _Verdict.LIKELY_DATA


def _words(cell: str) -> int:
    return len(cell.split())


def _is_heading(cell: str) -> bool:
    """Such as `product name`, `clean_text` or `id`."""
    words = re.split(r"[\s_]+", cell.casefold())
    if len(words) > 3:
        return False
    return words[-1] in {"id", *_HEADING_WORDS} or is_text_name(words[-1])


def _warn_if_doubtful(sample: Sample, request: Request, file: str) -> None:
    first, *body = sample.rows
    verdict = _judge(first, body, request)
    start = f"{file}, line {sample.lines[0]}: {first[:10]} is taken"
    if verdict is _Verdict.LIKELY_HEADER:
        request.notes.warn(f"{start} for the header; if it is a row, pass `header=False`")
    elif verdict is _Verdict.LIKELY_DATA:
        request.notes.warn(f"{start} for a row; if it is the header, pass `header=True`")


def _has_unusual_header(sample: Sample, request: Request, file: str) -> bool:
    """Judge a first row that its names didn't show to be the header."""
    first, *body = sample.rows
    if is_numbering(first):
        return _filled(first) > 1
    if len(known_names(first, request)) == 1:
        _warn_if_doubtful(sample, request, file)
        return False
    if not body or not _could_name(first) or _recurs(first, body):
        return False
    for column in zip(*body, strict=False):
        if min(Counter(column).values()) > 1 and any(column):
            return True  # Every other label comes more than once.
        if all(map(_NUMBER.fullmatch, column)):
            return True
    if 2 * sum(map(_could_name, body)) >= len(body):
        return False
    raise ValueError(
        f"{file}, line {sample.lines[0]}: can't tell whether {first[:10]} names the columns; "
        "pass `header=True` or `header=False`"
    )
