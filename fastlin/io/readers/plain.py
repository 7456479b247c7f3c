"""Formats with a text on each line: plain lines, and fastText's."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.io.batch import Batch, Parsed, Request, blame, lines_of, nonblank
from fastlin.io.options import listed
from fastlin.io.readers.labels.cells import split_labels
from fastlin.io.streams import Stream

_SPACES = b" \t\n\v\f\r\0"  # Where fastText's words end.
_SPACE = re.compile(b"[%b]" % _SPACES)
_IS_SPACE = np.isin(np.arange(256), list(_SPACES))
_WINDOW = 32
_FEW_LABELS = 32  # A search for the end of each is faster than a step for all.


def read_lines(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    if request.labelled:
        raise ValueError(f"{stream.name}: plain lines have no labels; pass another `format`")
    if listed(request.options.text) not in ([], ["text"], [1], ["1"]):
        raise ValueError(f"{stream.name}: plain lines have no columns; pass a `format`")
    for lines, faults in lines_of(stream, request.options.encoding):
        texts = lines.strings()
        batch = Batch(texts, columns=pa.table([texts], ["text"]) if request.columns else None)
        yield Parsed(batch, lines.numbers, faults, stream.consumed)


def read_fasttext(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    options = request.options
    missing = (
        f"the label is missing; start the line with {options.label_prefix}NAME, or pass "
        "`allow_empty_labels=True` if a row may have any number of labels"
    )
    for lines, faults in lines_of(stream, options.encoding):
        rows, numbers = nonblank(lines)
        texts, labels = _take_labels(rows, options.label_prefix.encode())
        if options.label_separator:
            labels = _split_each(labels, options.label_separator)
        table = pa.table([labels, texts], ["label", "text"]) if request.columns else None
        if request.labelled is False:
            labels = None
        elif not options.allow_empty_labels:
            blame(faults, numbers[arrays.lengths(labels) == 0], missing)
        batch = Batch(texts, labels=labels, columns=table)
        yield Parsed(batch, numbers, faults, stream.consumed, prefixed=True)


def _label_spans(data: bytes, edges: Ints, prefix: bytes) -> tuple[Ints, Ints]:
    """As in fastText, any word with the prefix is a label, wherever in the line it stands.

    The `data` is lines end to end, which start at the `edges`.
    """
    view = np.frombuffer(data, np.uint8)
    starts = arrays.find(data, prefix)
    next_line = np.searchsorted(edges, starts, "right")
    starts_word = _IS_SPACE[view[starts - 1]] | (edges[next_line - 1] == starts)
    is_label = starts_word & (starts + len(prefix) <= edges[next_line])
    starts = starts[is_label]
    line_stops = edges[next_line[is_label]]
    # A label ends at the next space, so only the bytes just after each prefix are looked at.
    windows = sliding_window_view(np.frombuffer(data + bytes(_WINDOW), np.uint8), _WINDOW)
    stops = starts + len(prefix)
    going = np.arange(len(stops))
    while len(going) > _FEW_LABELS:
        may_stop = windows[stops[going]] <= ord(" ")
        may_stop[:, -1] = True
        found = np.minimum(stops[going] + may_stop.argmax(axis=1), line_stops[going])
        goes_on = (found < line_stops[going]) & ~_IS_SPACE[windows[found, 0]]
        stops[going] = np.where(goes_on, found + 1, found)
        going = going[goes_on]
    for label in going:
        space = _SPACE.search(data, stops[label], line_stops[label])
        stops[label] = space.start() if space else line_stops[label]
    return starts, stops


def _take_labels(rows: pa.Array, prefix: bytes) -> tuple[pa.Array, pa.Array]:
    """Each row's text without its labels, and a list of those."""
    data = arrays.content(rows).to_pybytes()
    edges = arrays.offsets(rows)
    starts, stops = _label_spans(data, edges, prefix)
    labels_before = np.searchsorted(starts, edges)
    labels = arrays.lists(arrays.cut(data, starts + len(prefix), stops), np.diff(labels_before))
    between_labels = arrays.cut(data, np.append(0, stops), np.append(starts, len(data)))
    bytes_removed = arrays.starts_of(stops - starts)[labels_before]
    texts = arrays.strings(arrays.content(between_labels), edges - bytes_removed)
    return pc.ascii_trim_whitespace(texts), labels  # To fastText, other spaces are parts of words.


def _split_each(labels: pa.Array, separator: str) -> pa.Array:
    """Read `__label__a,b` as two labels."""
    parts = split_labels(labels.flatten(), separator)
    counts = np.diff(arrays.offsets(parts)[arrays.offsets(labels)])
    return arrays.lists(parts.flatten(), counts)
