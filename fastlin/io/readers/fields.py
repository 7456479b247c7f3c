"""Where the rows and fields of CSV and TSV lie.

`pyarrow.csv` lets a quote that is never closed swallow the rows after it, takes `"a" b` for a
field, and can't say on which line a row is. Finding the separators with NumPy avoids all three.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Ints, Mask, find
from fastlin.io.batch import Lines, split_lines

MAX_COLUMNS = 2**14
_CELL_BYTES = 2**16  # What the layout sees of a cell, and so the longest name of a column.
_QUOTED = re.compile(rb'"(?:[^"]*+"")*+[^"]*+"')
_NOWHERE = np.zeros(0, np.int64)


class Quotes(NamedTuple):
    marks: Ints  # Those that open and close fields, in turn.
    broken: Ints  # Those that open a field and don't close it properly.
    stop: int  # Where a field opens that more data may close.


def regular_quotes(data: bytes, separator: bytes) -> Ints | None:
    """Every quote, if all are where a CSV writer would put them. The last may be open."""
    view = np.frombuffer(data, np.uint8)
    marks = find(data, b'"')
    opens, closes = marks[::2], marks[1::2]
    before = view[opens - 1]  # At the very start, this is the line feed that ends the data.
    after = view[closes + 1]
    borders = np.zeros(256, bool)
    borders[list(separator + b'"\r\n')] = True
    if not (borders[before].all() and borders[after].all()) or (before == ord("\r")).any():
        return None
    before_return = closes[after == ord("\r")]
    return marks if np.isin(view[before_return + 2], list(b"\r\n")).all() else None


def find_quotes(data: bytes, separator: bytes, final: bool) -> Quotes:
    """Unless the data is the `final` part of its file, the last field may be left open."""
    regular = regular_quotes(data, separator)
    if regular is not None and len(regular) % 2 == 0:
        return Quotes(regular, _NOWHERE, len(data))
    if regular is not None and not final:
        return Quotes(regular, _NOWHERE, int(regular[-1]))
    return _irregular_quotes(data, separator, final)


def _irregular_quotes(data: bytes, separator: bytes, final: bool) -> Quotes:
    """Go from quote to quote, as is needed where people typed them."""
    field_end = re.compile(rb" *+(?:%b|\r{0,2}\n)" % re.escape(separator))
    marks, broken = [], []
    at = 0
    stop = len(data)
    while (start := data.find(b'"', at)) >= 0:
        before = data[at - 1 : start] if at else b"\n" + data[:start]
        at = start + 1
        if not before.rstrip(b" ").endswith((separator, b"\n")):
            continue  # A quote inside a field is just a character.
        field = _QUOTED.match(data, start)
        if field and field_end.match(data, field.end()):
            marks += [start, field.end() - 1]
            at = field.end()
        elif not field and not final:
            stop = start
            break
        elif not before.endswith(b" "):
            broken.append(start)
            at = data.index(b"\n", start) + 1
    return Quotes(np.array(marks, np.int64), np.array(broken, np.int64), stop)


class Grid(NamedTuple):
    """Rows, and the separators and quotes that cut them into fields."""

    rows: Lines
    separators: Ints  # With one more, past the end.
    quotes: Quotes
    size: int  # Bytes and lines that the rows take up; the rest waits for more data.
    lines: int

    def where(self, keep: Mask) -> "Grid":
        return self._replace(rows=self.rows.where(keep))

    def count_in_rows(self, places: Ints) -> Ints:
        """How many of some sorted places are in each row."""
        return np.searchsorted(places, self.rows.stops) - np.searchsorted(places, self.rows.starts)

    def widths(self) -> Ints:
        """How many fields each row has."""
        return self.count_in_rows(self.separators) + 1

    def spans(self, column: int) -> tuple[Ints, Ints]:
        """Where a field starts and stops in each row. A row too short for it has an empty one."""
        after = np.searchsorted(self.separators, self.rows.starts) + column
        stops = np.minimum(self.separators.take(after, mode="clip"), self.rows.stops)
        if column == 0:
            return self.rows.starts, stops
        return np.minimum(self.separators.take(after - 1, mode="clip") + 1, stops), stops

    def column(self, column: int) -> pa.Array:
        """One field of every row, without its quotes."""
        starts, stops = self.spans(column)
        marks = self.quotes.marks
        first_mark = np.searchsorted(marks, starts)
        last_mark = np.searchsorted(marks, stops) - 1
        quoted = last_mark >= first_mark
        if not quoted.any():
            return arrays.cut(self.rows.data, starts, stops)
        starts = np.where(quoted, marks.take(first_mark, mode="clip") + 1, starts)
        stops = np.where(quoted, marks[last_mark], stops)
        fields = arrays.cut(self.rows.data, starts, stops)
        return pc.if_else(arrays.to_arrow(quoted), pc.replace_substring(fields, '""', '"'), fields)

    def cells(self, limit: int) -> list[list[str]]:
        """The first rows, trimmed, to learn the layout from."""
        rows = []
        for start, stop in zip(self.rows.starts[:limit], self.rows.stops[:limit], strict=True):
            low, high = np.searchsorted(self.separators, [start, stop])
            edges = [start - 1, *self.separators[low:high][:MAX_COLUMNS].tolist(), stop]
            rows.append(
                [_cell(self.rows.data[left + 1 : right]) for left, right in pairwise(edges)]
            )
        return rows


def _cell(field: bytes) -> str:
    text = field[:_CELL_BYTES].decode(errors="replace").strip()
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def split(data: bytes, line: int, separator: bytes, quoted: bool, final: bool) -> Grid:
    """Cut whole lines, the first of them numbered `line`, into rows and fields."""
    quotes = Quotes(_NOWHERE, _NOWHERE, len(data))
    if quoted and b'"' in data:
        quotes = find_quotes(data, separator, final)
    complete = pa.py_buffer(data)[: quotes.stop]
    breaks = find(complete, b"\n")
    separators = find(complete, separator)
    if len(quotes.marks):
        separators = separators[unquoted(separators, quotes.marks)]
    last_lines = np.flatnonzero(unquoted(breaks, quotes.marks))  # Of each row, counted from 0.
    first_lines = np.concatenate([[0], last_lines + 1])
    return Grid(
        rows=split_lines(data, breaks[last_lines], line + first_lines[:-1]),
        separators=np.append(separators, len(data)),
        quotes=quotes,
        size=int(breaks[last_lines[-1]]) + 1 if len(last_lines) else 0,
        lines=int(first_lines[-1]),
    )


def unquoted(places: Ints, quotes: Ints) -> Mask:
    """Which places have an even number of quotes before them."""
    return np.asarray(np.searchsorted(quotes, places) & 1 == 0)
