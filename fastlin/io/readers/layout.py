"""What the first rows of a CSV or TSV file tell: its separator, header and columns."""

import re
from collections import Counter
from statistics import mean
from typing import NamedTuple

from fastlin.io.batch import Request
from fastlin.io.options import listed
from fastlin.io.readers.columns import Choice, choose, is_known, locate
from fastlin.io.readers.fields import MAX_COLUMNS, split

_SEPARATORS = (b",", b";", b"\t", b"|")
_SAMPLE_ROWS = 1000
_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?[\d.,]+")

Row = list[str]


class Layout(NamedTuple):
    separator: bytes
    names: list[str]  # Empty for a column that has none.
    header_line: int  # 0 if there is no header.
    least_width: int  # Columns after these have no name and may be left out.
    choice: Choice


class _Sample(NamedTuple):
    """The rows that aren't empty, from the header on if one was known by its names."""

    separator: bytes
    rows: list[Row]
    lines: list[int]
    known: int

    def merit(self) -> tuple[int, float]:
        widths = Counter(map(len, self.rows))
        width, count = widths.most_common(1)[0]
        return self.known, count / len(self.rows) if width > 1 else 0.6


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _recurs(row: Row, others: list[Row]) -> bool:
    """Whether a cell comes again in its column, as labels do and names don't."""
    pairs = (zip(row, other, strict=False) for other in others if other != row)
    return any(a == b != "" for pair in pairs for a, b in pair)


def _is_title(row: Row, header: Row, known: int, body: list[Row]) -> bool:
    fewer = _filled(row) < _filled(header)
    return (fewer or known > 1 or len(row) != len(header)) and not _recurs(row, body)


def _sample(head: bytes, separator: bytes, quoted: bool, request: Request) -> _Sample:
    grid = split(head, 1, separator, quoted, final=True)
    numbered = zip(grid.cells(_SAMPLE_ROWS), grid.rows.numbers.tolist(), strict=False)
    found = [(row, line) for row, line in numbered if any(row)]
    rows, lines = [row for row, _ in found], [line for _, line in found]
    best = _Sample(separator, rows, lines, 0)
    for at, row in enumerate(rows[: 0 if request.options.header is False else _TITLE_ROWS]):
        known, body = sum(is_known(cell, request) for cell in row), rows[at + 1 :]
        if known <= best.known or (known == 1 and (_recurs(row, body) or _is_prose(row, 6))):
            continue
        if _filled(row) == 1 and (at or (body and all(_filled(it) > 1 for it in body))):
            continue
        if all(_is_title(above, row, known, body) for above in rows[:at]):
            best = _Sample(separator, rows[at:], lines[at:], known)
    return best


def _is_prose(row: Row, words: int = 3) -> bool:
    return any(len(cell.split()) > words or len(cell) > 15 * words for cell in row)


def _could_name(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return not _is_prose(row) and not any(_NUMBER.fullmatch(it) or it[-1] in ".!" for it in cells)


def _is_numbering(row: Row) -> bool:
    """pandas numbers the columns that have no names."""
    return [cell for cell in row if cell] == list(map(str, range(_filled(row))))


def _has_header(sample: _Sample, file: str) -> bool:
    """Judge a first row that holds none of the usual names."""
    first, *body = sample.rows
    if _is_numbering(first):
        return _filled(first) > 1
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


def _stand_ins(rows: list[Row], width: int, request: Request, file: str) -> list[str]:
    """Names for columns that have none: of two, the longer is the text and the other the label."""
    columns = [[row[i] for row in rows if i < len(row)] for i in range(width)]
    used = [i for i, it in enumerate(columns) if any(it) and not (width > 2 and _counts_up(it))]
    names = [""] * width
    if len(used) == 1:
        names[used[0]] = "text"
    elif len(used) == 2:
        short, long = sorted(used, key=lambda i: mean(map(len, columns[i])))
        if request.options.label is not None and not listed(request.options.text):
            if locate(request.options.label, names, "label", file) == long:
                short, long = long, short
        elif request.options.label is None and listed(request.options.text):
            if locate(listed(request.options.text)[0], names, "text", file) == short:
                short, long = long, short
        elif not _repeats_more(columns[short], columns[long]):
            return names
        names[short], names[long] = "label", "text"
    return names


def _counts_up(column: list[str]) -> bool:
    return all(map(str.isdecimal, column)) and len(set(column)) == len(column)


def _repeats_more(labels: list[str], texts: list[str]) -> bool:
    distinct = len(set(labels))
    return distinct <= len(set(texts)) and (len(labels) < 20 or distinct < len(labels))


def _best_sample(head: bytes, tabs: bool, request: Request) -> _Sample | None:
    """Try each separator. A TSV file has another only if it holds no tab at all."""
    usual, quoted = b"\t" if tabs else b",", not tabs or bool(request.options.quoted)
    others = [] if tabs and usual in head else [it for it in _SEPARATORS if it in head]
    samples = [_sample(head, it, quoted, request) for it in dict.fromkeys([usual, *others])]
    if not all(it.rows for it in samples):
        return None
    if tabs and not request.labelled:  # It may be a single column of texts.
        samples = samples[:1] + [it for it in samples if it.known]
    return max(samples, key=_Sample.merit)


def _from_header(sample: _Sample, header: bool | None, file: str) -> _Sample | None:
    """The rows from the header on, or None if there is no header."""
    if sample.known or header is False:
        return sample if sample.known else None
    rows, titles = sample.rows, 0
    if 2 * sum(_filled(row) > 1 for row in rows) > len(rows):
        while _filled(rows[titles]) == 1 and rows[titles][0] and not _recurs(rows[titles], rows):
            titles += 1
    below = sample._replace(rows=rows[titles:], lines=sample.lines[titles:])
    if header or _has_header(below, file):
        return below
    if titles:
        raise ValueError(
            f"{file}, line {sample.lines[0]}: this looks like a title, but no header follows; "
            "remove it, or pass `header=False` if it is a row"
        )
    return None


def find_layout(head: bytes, tabs: bool, request: Request, file: str) -> Layout | None:
    """None for a file with no rows."""
    if (sample := _best_sample(head, tabs, request)) is None:
        return None
    if len(sample.rows[0]) > MAX_COLUMNS:
        raise ValueError(f"{file}: the columns are over the limit of {MAX_COLUMNS:,}")
    if (headed := _from_header(sample, request.options.header, file)) is None:
        width = Counter(map(len, sample.rows)).most_common(1)[0][0]
        whole = [row for row in sample.rows if len(row) == width]
        choice = choose(_stand_ins(whole, width, request, file), request, file)
        return Layout(sample.separator, [""] * width, 0, width, choice)
    names, *body = headed.rows
    wider = len(body) > 1 and all(len(row) == len(names) + 1 and row[-1] for row in body)
    if wider and _counts_up([row[0] for row in body]):  # R gives its row numbers no header cell.
        names = ["", *names]
    usable = (
        _stand_ins(body or [names], len(names), request, file) if _is_numbering(names) else names
    )
    least = max(i for i, name in enumerate(names, 1) if name)
    return Layout(sample.separator, names, headed.lines[0], least, choose(usable, request, file))
