"""CSV and TSV: which separator and quotes a file uses, and which rows are empty or misshapen.

The first lines are split at each likely separator, and the most regular result wins. Quotes in TSV
enclose fields only where a program plainly wrote them, since most TSV files hold quotes as text.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastlin.io.arrays import Mask, find
from fastlin.io.batch import Faults, Parsed, Request, decodable, numbered_lines
from fastlin.io.options import either
from fastlin.io.readers.column_names import known_names
from fastlin.io.readers.fields import Grid, regular_quotes, split
from fastlin.io.readers.header import SAMPLE_ROWS, TOP_ROWS, Layout, Sample, find_layout
from fastlin.io.streams import MAX_ROW_BYTES, Stream
from fastlin.messages import Option

_SEPARATORS = (b",", b";", b"\t", b"|")
_ONE_COLUMN_MERIT = 0.6  # The score of a separator that splits nothing; see `_merit`.
_SINGLE_QUOTES = "pass " + Option("quote", "'")


def read_delimited(stream: Stream, head: bytes, request: Request, tabs: bool) -> Iterator[Parsed]:
    options = request.options
    _, faults = decodable(numbered_lines(head, 1), options.encoding)
    if faults and not options.skip_bad_rows:  # Report bad bytes before they confuse the layout.
        raise ValueError(f"{stream.name}, line {min(faults)}: " + faults[min(faults)])
    quote = (options.quote or '"').encode()
    if quote in _SEPARATORS:
        raise ValueError(f"{options.quote!r} separates fields; pass another " + Option("quote"))
    usual = b"\t" if tabs else b","
    others = [] if tabs and usual in head else [it for it in _SEPARATORS if it in head]
    quotes: dict[bytes, bytes | None] = dict.fromkeys([usual, *others], quote)
    if tabs and options.quoted is False:
        quotes[usual] = b""
    elif tabs and not options.quoted and not options.quote:
        quotes[usual] = _tsv_quote(head, stream.name)
    samples = {it: _sample(head, it, quotes[it] or b"") for it in quotes}
    if not all(samples.values()):
        if any(piece.translate(None, b',;|"').strip() for piece in stream):
            raise ValueError(f"{stream.name} starts with too many empty rows; remove them")
        return
    merits = {separator: _merit(sample, request) for separator, sample in samples.items()}
    if tabs and not request.labelled:  # It may be a single column of texts, commas and all.
        tables = [
            it for it, (known, share) in merits.items() if known and share > _ONE_COLUMN_MERIT
        ]
        merits = {it: merits[it] for it in (usual, *tables)}
    separator = max(merits, key=lambda key: merits[key])
    if not options.quote and options.quoted is not False and _has_single_quotes(head, separator):
        as_text = Option("quoted", False) if tabs else Option("quote", '"')
        remedy = _SINGLE_QUOTES + ", or " + as_text + " if the quotes are part of the text"
        raise ValueError(f"{stream.name}: fields are quoted with '; " + remedy)
    layout = find_layout(samples[separator], request, stream.name)
    stream.allow_scattering(b"" if quotes[separator] == b"" else quote)
    header = b""
    for grid in _grids(stream, separator, quotes[separator]):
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
        faults |= _misshapen(grid, layout, separator)
        yield Parsed(layout.batch(grid.column, request), rows.numbers, faults, stream.consumed)


def _sample(head: bytes, separator: bytes, quote: bytes) -> Sample:
    grid = split(head, 1, separator, quote, final=True)
    rows = zip(grid.rows.numbers.tolist(), grid.cells(SAMPLE_ROWS), strict=False)
    return {line: row for line, row in rows if any(row)}


def _merit(sample: Sample, request: Request) -> tuple[int, float]:
    """How well a separator fits: the names that it finds, and the share of rows of one width."""
    rows = list(sample.values())
    [(width, count)] = Counter(map(len, rows)).most_common(1)
    most_known = 0
    for row in rows[: TOP_ROWS if width > 1 else 1]:
        known = len(known_names(row, request))
        if known > 1 or len(row) == width:  # One name may be a title, or a word of a text.
            most_known = max(most_known, known)
    return most_known, count / len(rows) if width > 1 else _ONE_COLUMN_MERIT


def _grids(stream: Stream, separator: bytes, quote: bytes | None) -> Iterator[Grid]:
    """Split each piece. A row whose quotes run past the end of one waits for the next.

    With None for the `quote`, the first piece that holds quotes tells what they are.
    """
    for data in stream:
        if quote is None:
            quote = _tsv_quote(data, stream.name) if len(data) < MAX_ROW_BYTES else b""
        is_undecided = quote is None and b'"' in data and not stream.has_ended
        lines = b"" if is_undecided else data
        grid = split(lines, stream.line, separator, quote or b"", final=stream.has_ended)
        stream.line += grid.lines
        stream.put_back(data[grid.size :])
        yield grid
        if len(data) - grid.size > MAX_ROW_BYTES:
            raise ValueError(f"{stream.too_long()}, or close its quote")


def _is_empty(grid: Grid, layout: Layout, separator: bytes) -> Mask:
    """Rows of nothing but spaces, separators and empty quotes."""
    data, starts, stops, _ = grid.rows
    quote = grid.quotes.character
    padding = b" \t" + separator
    if len(layout.names) > 1 and len(grid.quotes.marks):  # In a lone column, "" is a text.
        padding += quote
    sizes = stops - starts
    empty: Mask = sizes == 0
    view = np.frombuffer(data, np.uint8)
    is_padding = np.isin(np.arange(256), list(padding))
    is_short = sizes <= 4 * grid.widths + 80
    for row in np.flatnonzero(is_padding[view[starts]] & is_padding[view[stops - 1]] & is_short):
        content = data[starts[row] : stops[row]]
        empty[row] = not content.strip(padding) and not (quote and 3 * quote in content)
    return empty


def _repeats_header(grid: Grid, header: bytes) -> Mask:
    """The header comes again where files were joined."""
    data, starts, stops, _ = grid.rows
    repeats: Mask = stops - starts == len(header)
    repeats &= np.frombuffer(data, np.uint8)[starts] == header[0]
    repeats[repeats] = [data.startswith(header, start) for start in starts[repeats]]
    return repeats


def _misshapen(grid: Grid, layout: Layout, separator: bytes) -> Faults:
    """Rows with too few fields or too many, and rows with a quote that isn't closed."""
    widths = grid.widths
    expected = len(layout.names)
    ragged = widths < layout.least_width
    if (widths > expected).any():  # Harmless if only separators follow the last column.
        _, last_stops = grid.spans(expected - 1)
        ragged |= grid.rows.stops - last_stops > np.maximum(widths - expected, 0)
    quote = grid.quotes.character.decode()
    needs = "quotes" if quote else "quotes and " + Option("quoted", True)
    holds = f"{separator.decode()!r} or a line break"
    faults = {}
    for row in np.flatnonzero(ragged):
        fields = grid.rows.data[grid.rows.starts[row] : grid.rows.stops[row]].split(separator)
        remedy = f"mend or remove it (a field that holds {holds} needs " + needs + ")"
        if quote != "'" and any(b"'" in (it.lstrip()[:1], it[-1:]) for it in fields):
            remedy = "if fields are quoted with ', " + _SINGLE_QUOTES + "; otherwise mend it"
        found = "1 field" if widths[row] == 1 else f"{widths[row]} fields"
        faults[int(grid.rows.numbers[row])] = f"the row has {found}, not {expected}; " + remedy
    unclosed = grid.rows.numbers[grid.count_in_rows(grid.quotes.broken) > 0]
    remedy = f"close it, and write {quote} inside it as {2 * quote}"
    if separator == b"\t":
        remedy += " (if a TSV file's quotes are text, pass " + Option("quoted", False) + ")"
    problem = "a quoted field isn't closed where it ends; " + remedy
    return faults | dict.fromkeys(unclosed.tolist(), problem)


def _tsv_quote(data: bytes, file: str) -> bytes | None:
    """The quote character if a program quoted these lines, else b"". None if more lines must tell.

    The first quotes of a file decide: a program uses none that it needn't, or some in every row.
    """
    if b'"' not in data:
        return None
    marks = regular_quotes(data, b"\t", b'"')
    if marks is None:
        return b""
    grid = _filled_rows(data, b"\t", b'"')
    lines = _filled_rows(data[: grid.size], b"\t", b"")
    commas = find(data, b",")  # Excel quotes just the fields that hold one, even in TSV.
    holds_commas = np.array_equal(np.unique(marks.searchsorted(commas)), range(1, len(marks), 2))
    # A stray quote in each of two whole rows would join them, and all the rows between.
    firsts = lines.rows.starts.searchsorted(grid.rows.starts)
    lasts = lines.rows.stops.searchsorted(grid.rows.stops)
    has_breaks = firsts < lasts
    ends_are_rows = np.minimum(lines.widths[firsts], lines.widths[lasts]) >= grid.widths
    joins_rows = has_breaks.any() and ends_are_rows[has_breaks].all()
    is_table = lines.widths.max(initial=0) > 1
    # The quotes of rows that may have been joined by mistake prove nothing.
    if _is_written(grid.where(~has_breaks) if joins_rows and is_table else grid, len(lines.widths)):
        return b'"'
    mends_rows = not np.isin(lines.widths, grid.widths).all()
    has_doubled = len(grid.quotes.doubled) > 0
    if joins_rows and (mends_rows or has_doubled or not is_table):
        raise ValueError(
            f"{file}: can't tell whether quotes join several lines into one text; "
            + either("quoted", True, False)
        )
    if not joins_rows and (mends_rows or (holds_commas and len(marks) > 3)):
        return b'"'
    return None if len(marks) % 2 else b""


def _has_single_quotes(head: bytes, separator: bytes) -> bool:
    """Whether ' encloses fields, in a file where " doesn't."""
    start = b"(?m)(?:^|%b) ?" % re.escape(separator)
    if b"'" not in head or not re.search(start + b"'", head) or re.search(start + b'"', head):
        return False
    grid = _filled_rows(head, separator, b"'")
    on_one_line = grid.count_in_rows(find(head, b"\n")) == 0  # Apostrophes may join others.
    return _is_written(grid.where(on_one_line), int(on_one_line.sum()))


def _is_written(grid: Grid, rows: int) -> bool:
    """Whether a program wrote the quotes: it doubles those inside a field, or quotes every row."""
    _, marks, doubled, broken, _ = grid.quotes
    counts = grid.count_in_rows(np.union1d(marks, broken))
    below_header = np.count_nonzero(counts[1:]) == rows - 1 > 1
    in_every_row = below_header or (counts.all() and counts[:1].sum() >= 4)  # Two fields' quotes.
    return bool(in_every_row or (grid.count_in_rows(doubled).any() and not len(broken)))


def _filled_rows(data: bytes, separator: bytes, quote: bytes) -> Grid:
    grid = split(data, 1, separator, quote, final=False)
    return grid.where(grid.rows.stops > grid.rows.starts)
