"""Where the rows and fields of CSV and TSV lie.

Arrow's own parser lets a quote that is never closed swallow the rows after it, and can't say on
which line a row is. Finding the separators with NumPy knows both.
"""

import re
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
    marks, view = find(data, b'"'), np.frombuffer(data, np.uint8)
    before, after = view[marks[::2] - 1], view[marks[1::2] + 1]  # The data ends in a line feed.
    beside = np.zeros(256, bool)
    beside[list(separator + b'"\r\n')] = True
    returns = marks[1::2][after == ord("\r")]
    if not (beside[before].all() and beside[after].all()) or (before == ord("\r")).any():
        return None
    return marks if np.isin(view[returns + 2], list(b"\r\n")).all() else None


def find_quotes(data: bytes, separator: bytes, final: bool) -> Quotes:
    regular = regular_quotes(data, separator)
    if regular is not None and len(regular) % 2 == 0:
        return Quotes(regular, _NOWHERE, len(data))
    if regular is not None and not final:
        return Quotes(regular, _NOWHERE, int(regular[-1]))
    ending = re.compile(rb" *+(?:%b|\r{0,2}\n)" % re.escape(separator))
    marks, broken, at, stop = [], [], 0, len(data)
    while (start := data.find(b'"', at)) >= 0:
        lead = data[max(at - 1, 0) : start] if at else b"\n" + data[:start]
        at = start + 1
        if not lead.rstrip(b" ").endswith((separator, b"\n")):
            continue  # A quote inside a field is just a character.
        field = _QUOTED.match(data, start)
        if field and ending.match(data, field.end()):
            marks += [start, field.end() - 1]
            at = field.end()
        elif not field and not final:
            stop = start
            break
        elif not lead.endswith(b" "):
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

    def holding(self, places: Ints) -> Ints:
        """How many of some sorted places are in each row."""
        return np.searchsorted(places, self.rows.stops) - np.searchsorted(places, self.rows.starts)

    def widths(self) -> Ints:
        return self.holding(self.separators) + 1

    def spans(self, column: int) -> tuple[Ints, Ints]:
        """Where a field starts and stops in each row. A row too short for it has an empty one."""
        after = np.searchsorted(self.separators, self.rows.starts) + column
        stops = np.minimum(self.separators.take(after, mode="clip"), self.rows.stops)
        if column == 0:
            return self.rows.starts, stops
        return np.minimum(self.separators.take(after - 1, mode="clip") + 1, stops), stops

    def column(self, column: int) -> pa.Array:
        starts, stops = self.spans(column)
        marks = self.quotes.marks
        first, last = np.searchsorted(marks, starts), np.searchsorted(marks, stops)
        if not (quoted := last > first).any():
            return arrays.cut(self.rows.data, starts, stops)
        starts = np.where(quoted, marks.take(first, mode="clip") + 1, starts)
        fields = arrays.cut(self.rows.data, starts, np.where(quoted, marks[last - 1], stops))
        return pc.if_else(arrays.to_arrow(quoted), pc.replace_substring(fields, '""', '"'), fields)

    def cells(self, limit: int) -> list[list[str]]:
        """The first rows, trimmed, to learn the layout from."""
        data, rows = self.rows.data, []
        for start, stop in zip(self.rows.starts[:limit], self.rows.stops[:limit], strict=True):
            low, high = np.searchsorted(self.separators, [start, stop])
            edges = [start - 1, *self.separators[low:high][:MAX_COLUMNS].tolist(), stop]
            rows.append([_cell(data[edges[i] + 1 : edges[i + 1]]) for i in range(len(edges) - 1)])
        return rows


def _cell(field: bytes) -> str:
    text = field[:_CELL_BYTES].decode(errors="replace").strip()
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def split(data: bytes, line: int, separator: bytes, quoted: bool, final: bool) -> Grid:
    """Cut whole lines, the first of them numbered `line`, into rows and fields."""
    quotes = Quotes(_NOWHERE, _NOWHERE, len(data))
    if quoted and b'"' in data:
        quotes = find_quotes(data, separator, final)
    settled = pa.py_buffer(data)[: quotes.stop]
    breaks, separators = find(settled, b"\n"), find(settled, separator)
    ends = np.flatnonzero(np.searchsorted(quotes.marks, breaks) % 2 == 0)
    if len(quotes.marks):
        separators = separators[np.searchsorted(quotes.marks, separators) % 2 == 0]
    firsts = np.concatenate([[0], ends + 1])
    rows = split_lines(data, breaks[ends], line + firsts[:-1])
    size = int(breaks[ends[-1]]) + 1 if len(ends) else 0
    return Grid(rows, np.append(separators, len(data)), quotes, size, int(firsts[-1]))
