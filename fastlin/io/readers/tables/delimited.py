"""CSV and TSV."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastlin.io.arrays import Ints, Mask
from fastlin.io.batch import Faults, Parsed, Request, decodable, pieces_of
from fastlin.io.readers.fields import Grid, regular_quotes, split
from fastlin.io.readers.tables.header import SAMPLE_ROWS, Sample, sample_of
from fastlin.io.readers.tables.layout import Layout, find_layout
from fastlin.io.streams import MAX_ROW_BYTES, TOO_LONG, Stream

_SEPARATORS = (b",", b";", b"\t", b"|")
_ONE_COLUMN_MERIT = 0.6  # Every row agrees on one column, which proves less than on several.
_OPEN_QUOTE = 'a quoted field isn\'t closed where it ends; close it, and write " inside it as ""'


def read_csv(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    return _read(stream, head, request, tabs=False)


def read_tsv(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    return _read(stream, head, request, tabs=True)


def _read(stream: Stream, head: bytes, request: Request, tabs: bool) -> Iterator[Parsed]:
    options = request.options
    if not options.skip_bad_rows:
        _check_encoding(head, options.encoding, stream.name)
    samples = _samples(head, tabs, request)
    if not all(sample.rows for sample in samples.values()):
        if any(piece.translate(None, b',;|"').strip() for piece in stream):
            raise ValueError(f"{stream.name} starts with too many empty rows; remove them")
        return
    if tabs and not request.labelled:  # It may be a single column of texts, commas and all.
        samples = {key: it for key, it in samples.items() if key == b"\t" or it.known}
    separator = max(samples, key=lambda key: _merit(samples[key]))
    layout = find_layout(samples[separator], request, stream.name)
    quoted = not tabs or bool(options.quoted) or separator != b"\t"
    may_be_quoted = not quoted and options.quoted is None
    header = b""
    for grid in _grids(stream, separator, quoted):
        if may_be_quoted and b'"' in grid.rows.data:
            may_be_quoted = _refuse_if_quoted(grid, stream.name)
        for row in np.flatnonzero(grid.rows.numbers == layout.header_line):
            header = grid.rows.data[grid.rows.starts[row] : grid.rows.stops[row]]
        is_data = grid.rows.numbers > layout.header_line
        is_data &= ~_is_empty(grid, layout, separator)
        if header and len(layout.names) > 1:
            is_data &= ~_repeats_header(grid, header)
        grid = grid.where(is_data)
        rows, faults = decodable(grid.rows, options.encoding)
        if faults:
            grid = grid.where(np.isin(grid.rows.numbers, rows.numbers))
        faults |= _misshapen(grid, layout, separator, quoted)
        yield Parsed(layout.batch(grid.column, request), rows.numbers, faults, stream.consumed)


def _samples(head: bytes, tabs: bool, request: Request) -> dict[bytes, Sample]:
    """The first rows, cut at each separator. A TSV file has another only if it has no tab."""
    usual = b"\t" if tabs else b","
    quoted = not tabs or bool(request.options.quoted)
    others = [] if tabs and usual in head else [it for it in _SEPARATORS if it in head]
    samples = {}
    for separator in dict.fromkeys([usual, *others]):
        grid = split(head, 1, separator, quoted, final=True)
        samples[separator] = sample_of(grid.cells(SAMPLE_ROWS), grid.rows.numbers.tolist(), request)
    return samples


def _merit(sample: Sample) -> tuple[int, float]:
    """Known names count most, and then the share of rows that agree on a width."""
    [(width, count)] = Counter(map(len, sample.rows)).most_common(1)
    return sample.known, count / len(sample.rows) if width > 1 else _ONE_COLUMN_MERIT


def _check_encoding(head: bytes, encoding: str, file: str) -> None:
    """A wrong encoding would otherwise show as trouble with the layout."""
    lines = split(head, 1, b"\t", quoted=False, final=True).rows
    _, faults = decodable(lines, encoding)
    if faults:
        raise ValueError(f"{file}, line {min(faults)}: {faults[min(faults)]}")


def _grids(stream: Stream, separator: bytes, quoted: bool) -> Iterator[Grid]:
    """Split each piece. A row whose quotes run past the end of one waits for the next."""
    waiting: list[bytes] = []
    line = 1  # Where the waiting bytes start.
    open_row = b""
    for piece in pieces_of(stream):
        waiting.append(piece)
        # Waiting for twice the bytes keeps a long row from being split again and again.
        if open_row and sum(map(len, waiting)) < min(2 * len(open_row), MAX_ROW_BYTES):
            stream.line += piece.count(b"\n")
            continue
        data = b"".join(waiting)
        grid = split(data, line, separator, quoted, final=False)
        open_row = data[grid.size :]
        waiting = [open_row] if open_row else []
        line += grid.lines
        stream.line = line + open_row.count(b"\n")
        yield grid
        if len(open_row) > MAX_ROW_BYTES:
            remedy = "split it, or close its quote"
            raise ValueError(f"{stream.name}, line {line}: {TOO_LONG}; {remedy}")
    if waiting:
        yield split(b"".join(waiting), line, separator, quoted, final=True)


def _refuse_if_quoted(grid: Grid, file: str) -> bool:
    """Refuse TSV that a CSV writer quoted. Return False once a stray quote shows that none did."""
    marks = regular_quotes(grid.rows.data, b"\t")
    if marks is None:
        return False
    if signs := _signs_of_quoting(grid, marks):
        line = grid.rows.numbers[np.searchsorted(grid.rows.starts, min(signs), "right") - 1]
        raise ValueError(
            f"{file}, line {line}: fields are quoted, as pandas and spreadsheets do it; "
            "pass `quoted=True`, or `quoted=False` if the quotes are part of the text"
        )
    return True


def _signs_of_quoting(grid: Grid, marks: Ints) -> list[int]:
    """Where a quote is doubled, quotes hold a tab or a line break, or every row has quotes."""
    opens, closes = marks[:-1:2], marks[1::2]
    signs: list[int] = closes[:-1][closes[:-1] + 1 == opens[1:]].tolist()
    if_quoted = split(grid.rows.data, 1, b"\t", quoted=True, final=False)
    widths_if_quoted = np.unique(if_quoted.widths[if_quoted.rows.stops > if_quoted.rows.starts])
    lines = grid.where((grid.rows.stops > grid.rows.starts) & (grid.rows.stops < if_quoted.size))
    signs += lines.rows.starts[~np.isin(lines.widths, widths_if_quoted)].tolist()
    if len(lines.rows.starts) > 2 and lines.count_in_rows(marks)[1:].all():
        signs.append(int(marks[0]))
    return signs


def _is_empty(grid: Grid, layout: Layout, separator: bytes) -> Mask:
    """Rows of nothing but spaces, separators and empty quotes."""
    data, starts, stops, _ = grid.rows
    padding = b" \t" + separator
    if len(layout.names) > 1 and len(grid.quotes.marks):  # In a lone column, "" is a text.
        padding += b'"'
    sizes = stops - starts
    empty: Mask = sizes == 0
    view = np.frombuffer(data, np.uint8)
    is_padding = np.isin(np.arange(256), list(padding))
    starts_with_padding = is_padding[view[starts]]
    ends_with_padding = is_padding[view[stops - 1]]
    is_short = sizes <= 4 * grid.widths + 80
    for row in np.flatnonzero(starts_with_padding & ends_with_padding & is_short):
        content = data[starts[row] : stops[row]]
        empty[row] = not content.strip(padding) and b'"""' not in content
    return empty


def _repeats_header(grid: Grid, header: bytes) -> Mask:
    """The header comes again where files were joined."""
    data, starts, stops, _ = grid.rows
    first_bytes = np.frombuffer(data, np.uint8)[starts]
    repeats = np.zeros(len(starts), bool)
    for row in np.flatnonzero((stops - starts == len(header)) & (first_bytes == header[0])):
        repeats[row] = data.startswith(header, starts[row])
    return repeats


def _misshapen(grid: Grid, layout: Layout, separator: bytes, quoted: bool) -> Faults:
    """Rows with too few fields or too many, and rows with a quote that isn't closed."""
    widths = grid.widths
    expected = len(layout.names)
    ragged = widths < layout.least_width
    if (widths > expected).any():  # Harmless if only separators follow the last column.
        _, last_stops = grid.spans(expected - 1)
        ragged |= grid.rows.stops - last_stops > np.maximum(widths - expected, 0)
    needs = "quotes" if quoted else "quotes and `quoted=True`"
    holds = f"{separator.decode()!r} or a line break"
    remedy = f"mend or remove it (a field that holds {holds} needs {needs})"
    faults = {}
    for line, width in zip(grid.rows.numbers[ragged].tolist(), widths[ragged], strict=True):
        fields = "1 field" if width == 1 else f"{width} fields"
        faults[line] = f"the row has {fields}, not {expected}; {remedy}"
    unclosed = grid.rows.numbers[grid.count_in_rows(grid.quotes.broken) > 0]
    return faults | dict.fromkeys(unclosed.tolist(), _OPEN_QUOTE)
