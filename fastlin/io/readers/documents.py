"""Files that are one text each."""

import os
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch, Faults, Parsed, Request, undecodable
from fastlin.io.sources import Source
from fastlin.io.streams import MAX_ROW_BYTES, PIECE_BYTES, TOO_LONG, open_stream, shown

_ROW_BYTES = 100  # About what a row takes beside its text, so that empty files fill a batch too.


def read_folders(folder: Source, request: Request) -> Iterator[Parsed]:
    """Each file is a row, and its top folder is its label."""
    return read_documents(folder.documents(), request)


def read_documents(files: Iterable[Source], request: Request) -> Iterator[Parsed]:
    names: list[str] = []
    texts: list[bytes] = []
    size = position = 0
    for file in files:
        text, size_on_disk = _document(file, request.options.encoding)
        names.append(file.relative)
        texts.append(text)
        size += len(text) + _ROW_BYTES
        position += size_on_disk
        if size >= PIECE_BYTES:
            yield _parsed(names, texts, request, position)
            names = []
            texts = []
            size = 0
    yield _parsed(names, texts, request, position)


def _document(file: Source, encoding: str) -> tuple[bytes, int]:
    """The text, and its bytes on disk."""
    text = bytearray()
    with open_stream(file.path, encoding) as stream:
        for piece in stream:
            text += piece
            if len(text) > MAX_ROW_BYTES + 1:
                raise ValueError(f"{stream.name}: {TOO_LONG}; split it")
    return bytes(text).removesuffix(b"\n").removesuffix(b"\r"), stream.consumed


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or arrays.is_utf8(arrays.from_bytes([data]))


def _parsed(names: list[str], texts: list[bytes], request: Request, position: int) -> Parsed:
    faults: Faults = {}
    files = list(map(os.fsencode, names))
    for row, (file, text) in enumerate(zip(files, texts, strict=True)):
        if not _is_utf8(file):
            faults[row] = "the file's name is not UTF-8; rename it"
            files[row] = b"?"
        if not _is_utf8(text):
            faults[row] = undecodable(text, request.options.encoding)
            texts[row] = b""
    columns = {
        "file": arrays.from_bytes(files),
        "label": arrays.from_bytes([file.partition(b"/")[0] for file in files]),
        "text": arrays.from_bytes(texts),
    }
    batch = Batch(
        texts=columns["text"],
        labels=None if request.labelled is False else columns["label"],
        columns=pa.table(list(columns.values()), list(columns)) if request.columns else None,
    )
    return Parsed(batch, np.arange(len(names)), faults, position, list(map(shown, names)))
