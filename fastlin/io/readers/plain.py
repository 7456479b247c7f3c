"""Formats without columns: plain lines, fastText's lines, and a folder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.io.batch import Batch, Faults, Parsed, Request, lines_of, nonblank, undecodable
from fastlin.io.sources import documents
from fastlin.io.streams import MAX_ROW_BYTES, PIECE_BYTES, TOO_LONG, Stream, open_stream, shown

PREFIX = b"__label__"
_SPACES = ("\u00a0".encode(), "\u3000".encode())  # Those that keyboards type, beyond ASCII.


def read_lines(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    if request.labelled:
        raise ValueError(f"{stream.name}: plain lines have no labels; pass another `format`")
    for lines, faults in lines_of(stream, request.options.encoding):
        texts = lines.strings()
        batch = Batch(texts, columns=pa.table([texts], ["text"]) if request.columns else None)
        yield Parsed(batch, lines.numbers, faults, stream.consumed)


def read_fasttext(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    for lines, faults in lines_of(stream, request.options.encoding):
        rows, numbers = nonblank(lines)
        texts, labels = _take_labels(rows)
        if request.labelled is not False:
            bare = numbers[np.diff(arrays.offsets(labels)) == 0].tolist()
            faults |= dict.fromkeys(bare, "the label is missing; start the line with __label__NAME")
        table = pa.table([labels, texts], ["label", "text"]) if request.columns else None
        batch = Batch(texts, None, None if request.labelled is False else labels, table)
        yield Parsed(batch, numbers, faults, stream.consumed)


def _label_spans(data: bytes, edges: Ints) -> tuple[Ints, Ints]:
    """As in fastText, any word with the prefix is a label, wherever in the line it stands."""
    view, starts = np.frombuffer(data, np.uint8), arrays.find(data, PREFIX)
    after = np.searchsorted(edges, starts, "right")
    word = (view[starts - 1] <= ord(" ")) | (edges[after - 1] == starts)
    word &= starts + len(PREFIX) <= edges[after]
    starts, stops = starts[word], edges[after[word]]
    wide = [] if data.isascii() else [arrays.find(data, space) for space in _SPACES]
    for spaces in (arrays.search(data, lambda it: it <= ord(" ")), *wide):
        stops = np.minimum(stops, np.append(spaces, len(data))[np.searchsorted(spaces, starts)])
    return starts, stops


def _take_labels(rows: pa.Array) -> tuple[pa.Array, pa.Array]:
    data, edges = arrays.content(rows).to_pybytes(), arrays.offsets(rows)
    starts, stops = _label_spans(data, edges)
    before = np.searchsorted(starts, edges)
    labels = arrays.lists(arrays.cut(data, starts + len(PREFIX), stops), np.diff(before))
    between = arrays.cut(data, np.append(0, stops), np.append(starts, len(data)))
    texts = arrays.strings(
        arrays.content(between), edges - arrays.starts_of(stops - starts)[before]
    )
    return pc.utf8_trim_whitespace(texts), labels


def _document(path: Path, encoding: str) -> bytes:
    text = bytearray()
    with open_stream(str(path), encoding) as stream:
        for piece in stream:
            text += piece
            if len(text) > MAX_ROW_BYTES + 1:
                raise ValueError(f"{stream.name}: {TOO_LONG}; split it")
    return bytes(text).removesuffix(b"\n").removesuffix(b"\r")


def read_folders(folder: str, request: Request) -> Iterator[Parsed]:
    """Each file is a row, and the folder that holds it is its label."""
    paths: list[Path] = []
    texts: list[bytes] = []
    size = position = 0
    for path in documents(folder):
        paths.append(path.relative_to(folder))
        texts.append(_document(path, request.options.encoding))
        size, position = size + len(texts[-1]) + 100, position + path.stat().st_size
        if size >= PIECE_BYTES:
            yield _documents(paths, texts, request, position)
            paths, texts, size = [], [], 0
    yield _documents(paths, texts, request, position)


def _documents(paths: list[Path], texts: list[bytes], request: Request, position: int) -> Parsed:
    faults: Faults = {}
    names = [os.fsencode(path.as_posix()) for path in paths]
    for i, name in enumerate(names):
        if not arrays.is_utf8(arrays.from_bytes([name])):
            faults[i], names[i] = "the file's name is not UTF-8; rename it", b"?"
        if not arrays.is_utf8(arrays.from_bytes([texts[i]])):
            faults[i], texts[i] = undecodable(request.options.encoding), b""
    labels = [name.partition(b"/")[0] for name in names]
    table = pa.table(
        list(map(arrays.from_bytes, (names, labels, texts))), ["file", "label", "text"]
    )
    batch = Batch(
        table["text"].chunk(0),
        labels=None if request.labelled is False else table["label"].chunk(0),
        columns=table if request.columns else None,
    )
    places = [shown(str(path)) for path in paths]
    return Parsed(batch, np.arange(len(paths)), faults, position, places)
