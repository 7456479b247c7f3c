"""CSV and TSV."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fastlin.io.arrays import Mask
from fastlin.io.batch import Batch, Faults, Parsed, Request, decodable, joined
from fastlin.io.readers.fields import Grid, regular_quotes, split
from fastlin.io.readers.layout import Layout, find_layout
from fastlin.io.streams import MAX_ROW_BYTES, TOO_LONG, Stream

_OPEN_QUOTE = 'a quoted field isn\'t closed where it ends; close it, and write " inside it as ""'


def read_csv(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    return _read(stream, head, request, tabs=False)


def read_tsv(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    return _read(stream, head, request, tabs=True)


def _read(stream: Stream, head: bytes, request: Request, tabs: bool) -> Iterator[Parsed]:
    options = request.options
    _, faults = decodable(split(head, 1, b"\t", False, True).rows, options.encoding)
    if faults and not options.skip_bad_rows:  # The likely cause of any trouble with the layout.
        raise ValueError(f"{stream.name}, line {min(faults)}: {faults[min(faults)]}")
    if (layout := find_layout(head, tabs, request, stream.name)) is None:
        if any(piece.translate(None, b',;|"').strip() for piece in stream):
            raise ValueError(f"{stream.name} starts with too many empty rows; remove them")
        return
    quoted = not tabs or bool(options.quoted) or layout.separator != b"\t"
    watch = not quoted and options.quoted is None
    header = b""
    for grid in _grids(stream, layout.separator, quoted):
        if watch and b'"' in grid.rows.data:
            watch = _check_literal(grid, stream.name)
        for at in np.flatnonzero(grid.rows.numbers == layout.header_line):
            header = grid.rows.data[grid.rows.starts[at] : grid.rows.stops[at]]
        grid = grid.where(
            (grid.rows.numbers > layout.header_line) & ~_is_no_row(grid, layout, header)
        )
        rows, faults = decodable(grid.rows, options.encoding)
        grid = grid._replace(rows=rows)
        faults |= _misshapen(grid, layout, quoted)
        yield Parsed(_batch(grid, layout, request), rows.numbers, faults, stream.consumed)


def _grids(stream: Stream, separator: bytes, quoted: bool) -> Iterator[Grid]:
    held: list[bytes] = []
    line, size, open_size = 1, 0, 0
    for piece in stream:
        held.append(piece)
        size += len(piece)
        if size < min(
            2 * open_size, MAX_ROW_BYTES
        ):  # Or a long row would be split again and again.
            stream.line += piece.count(b"\n")
            continue
        data = b"".join(held)
        grid = split(data, line, separator, quoted, final=False)
        rest, line = data[grid.size :], line + grid.lines
        held, size, open_size = [rest] if rest else [], len(rest), len(rest)
        stream.line = line + rest.count(b"\n")
        yield grid
        if size > MAX_ROW_BYTES:
            raise ValueError(
                f"{stream.name}, line {line}: {TOO_LONG}; split it, or close its quote"
            )
    if held:
        yield split(b"".join(held), line, separator, quoted, final=True)


def _check_literal(grid: Grid, file: str) -> bool:
    """Refuse TSV that a CSV writer quoted. Return False once a stray quote shows that none did."""
    data = grid.rows.data
    if (marks := regular_quotes(data, b"\t")) is None:
        return False
    opens, closes = marks[:-1:2], marks[1::2]
    signs = closes[:-1][closes[:-1] + 1 == opens[1:]].tolist()  # A doubled quote.
    other = split(data, 1, b"\t", quoted=True, final=False)
    whole = grid.where((grid.rows.stops > grid.rows.starts) & (grid.rows.stops < other.size))
    widths = np.unique(other.widths()[other.rows.stops > other.rows.starts])
    signs += whole.rows.starts[~np.isin(whole.widths(), widths)].tolist()  # A tab or line break.
    if len(whole.rows.starts) > 2 and whole.holding(marks)[1:].all():
        signs.append(marks[0])  # Every row has quotes.
    if signs:
        line = grid.rows.numbers[np.searchsorted(grid.rows.starts, min(signs), "right") - 1]
        raise ValueError(
            f"{file}, line {line}: fields are quoted, as pandas and spreadsheets do it; "
            "pass --quoted, or --no-quoted if the quotes are part of the text"
        )
    return True


def _is_no_row(grid: Grid, layout: Layout, header: bytes) -> Mask:
    """Empty rows, and the header again where files were joined."""
    data, starts, stops, _ = grid.rows
    padding = (
        b" \t" + layout.separator + b'"' * (len(layout.names) > 1 and bool(len(grid.quotes.marks)))
    )
    view, sizes = np.frombuffer(data, np.uint8), stops - starts
    found: Mask = sizes == 0
    for at in np.flatnonzero(
        np.isin(view[starts], list(padding)) & (sizes <= 4 * grid.widths() + 80)
    ):
        row = data[starts[at] : stops[at]]
        found[at] = not row.strip(padding) and b'"""' not in row
    if len(layout.names) > 1:
        for copy in (header, b"\xef\xbb\xbf" + header) if header else ():
            for at in np.flatnonzero((sizes == len(copy)) & (view[starts] == copy[0])):
                found[at] |= data.startswith(copy, starts[at])
    return found


def _misshapen(grid: Grid, layout: Layout, quoted: bool) -> Faults:
    widths, width = grid.widths(), len(layout.names)
    ragged = widths < layout.least_width
    if (widths > width).any():  # Harmless if only separators follow the last column.
        ragged |= grid.rows.stops - grid.spans(width - 1)[1] > np.maximum(widths - width, 0)
    remedy = f"mend or remove it (a field that holds {layout.separator.decode()!r} or a line break "
    remedy += "needs quotes)" if quoted else "needs quotes and --quoted)"
    faults = {
        line: f"the row has {count} field{'s' * int(count > 1)}, not {width}; {remedy}"
        for line, count in zip(grid.rows.numbers[ragged].tolist(), widths[ragged], strict=True)
    }
    broken = grid.rows.numbers[grid.holding(grid.quotes.broken) > 0]
    return faults | dict.fromkeys(broken.tolist(), _OPEN_QUOTE)


def _batch(grid: Grid, layout: Layout, request: Request) -> Batch:
    texts, label = layout.choice
    wanted = range(len(layout.names)) if request.columns else {*texts, label} - {None}
    fields = {i: grid.column(i) for i in wanted if i is not None}
    table = None
    if request.columns:
        numbers = [f"column_{i + 1}" for i in fields]
        table = pa.table(list(fields.values()), layout.names if layout.header_line else numbers)
    labels = None if label is None else fields[label]
    return Batch(joined([fields[i] for i in texts]), labels=labels, columns=table)
