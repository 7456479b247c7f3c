"""A file's bytes: decompressed, as UTF-8, in pieces that end where a line does."""

import codecs
import io
import os
import re
import select
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from fastlin.io import arrays
from fastlin.io.compression import CODECS, codec_of, decompressing, is_stump
from fastlin.io.filesystems import holder_of
from fastlin.io.filesystems.base import changed_error
from fastlin.io.filesystems.paths import STDIN, OpenFile, shown, without_query

__all__ = [
    "MAX_ROW_BYTES",
    "PIECE_BYTES",
    "STDIN",
    "TOO_LONG",
    "LongRowError",
    "Stream",
    "open_stream",
    "shown",
]

PIECE_BYTES = 2**22
HEAD_BYTES = 2**18
MAX_ROW_BYTES = 2**27
_SEARCH_BYTES = 2**13
TOO_LONG = f"the row is over the limit of {MAX_ROW_BYTES // 2**20} MiB"

_FOREIGN = {
    "a zip archive or a workbook; unpack it, or save it as CSV": rb"PK\x03\x04",
    "an Excel workbook; save it as CSV": rb"\xd0\xcf\x11\xe0",
    "compressed with xz or lz4; use gzip, zstd or bzip2": rb"\xfd7zXZ|\x04\x22\x4d\x18",
    "a tar archive; unpack it": rb"(?s).{257}ustar(\x0000|  \x00)",
    "Parquet, which can't be read from a pipe, compressed whole or as text": rb"PAR1\x15",
    "not UTF-8; if it is UTF-16, pass `encoding='utf-16'`": rb"\xff\xfe|\xfe\xff|\0?([^\0]\0){4}",
}

# What doesn't decode becomes invalid UTF-8, so that one check finds its row in every encoding.
codecs.register_error("fastlin", lambda error: ("\udcff", error.end))


class LongRowError(ValueError):
    """It names the right line only if the reader has counted those of every piece so far."""


def _new_piece(size: int) -> memoryview:
    """A new `bytes` this large would take fresh pages, which cost more than reading into them."""
    return memoryview(arrays.pooled(size, np.uint8).data)


def _joined(parts: list[memoryview]) -> memoryview:
    if len(parts) == 1:
        return parts[0]
    whole = _new_piece(sum(map(len, parts)))
    np.concatenate([np.frombuffer(part, np.uint8) for part in parts], out=np.asarray(whole))
    return whole


def _end_of_lines(chunk: memoryview) -> int:
    """The place after the last line break, or 0."""
    for stop in range(len(chunk), 0, -_SEARCH_BYTES):
        start = max(0, stop - _SEARCH_BYTES)
        if end := bytes(chunk[start:stop]).rfind(b"\n") + 1:
            return start + end
    return 0


def _read_lines(content: Any) -> memoryview:
    """A piece, and the rest of its last line if that is short, so that it needn't be copied."""
    piece = _new_piece(PIECE_BYTES + HEAD_BYTES)
    size = content.readinto(piece[:PIECE_BYTES])
    rest = content.readline(HEAD_BYTES)
    piece[size : size + len(rest)] = rest
    return piece[: size + len(rest)]


class _Stored(io.RawIOBase):
    """A file's bytes as they are stored. It counts them, and its first can be seen beforehand."""

    def __init__(self, file: Any, path: str) -> None:
        self._file = file
        self._path = path
        self._size_at_start = self._size_on_disk()
        self.count = 0
        self.start: bytes = file.read1(HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = PIECE_BYTES) -> bytes:
        data = self.start[:size] or self._file.read1(size)
        self.start = self.start[size:]
        self._note(len(data), size)
        return data

    def readinto(self, buffer: Any) -> int:
        if not self.start and self._size_at_start:  # A local file, whose bytes come straight in.
            size: int = self._file.readinto(buffer)
            self._note(size, len(buffer))
            return size
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _note(self, given: int, asked: int) -> None:
        self.count += given
        if asked and not given and self._size_on_disk() < self._size_at_start:
            raise changed_error(self._path)

    def _size_on_disk(self) -> int:
        """0 for what isn't a local file. Those check their own length."""
        try:
            status = os.fstat(self._file.fileno())
        except OSError:
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else 0

    def read_piece(self) -> memoryview:
        """A piece, or as much of one as a pipe has ready."""
        piece = _new_piece(PIECE_BYTES + self._rest_of_line(PIECE_BYTES - len(self.start)))
        size = added = self.readinto(piece)
        while added and size < len(piece) and self._is_ready():
            added = self.readinto(piece[size:])
            size += added
        return piece[:size]

    def _rest_of_line(self, ahead: int) -> int:
        """A piece that ends with its last line need not be copied to join the two."""
        if not self._file.seekable():
            return 0
        here = self._file.tell()
        self._file.seek(here + ahead)
        rest = len(self._file.readline(HEAD_BYTES))
        self._file.seek(here)
        return rest

    def _is_ready(self) -> bool:
        try:
            return bool(select.select([self._file], [], [], 0.002)[0])
        except (OSError, ValueError):
            return False


class Stream:
    """Pieces of whole lines. The last line gets a line break if it has none."""

    def __init__(self, file: Any, path: str, encoding: str) -> None:
        self.name = shown(path)
        self.line = 1  # Where the next piece starts. Its reader, who finds the lines, keeps count.
        self._path = path
        self._file = _Stored(file, path)
        self._chunks = self._decompressed()  # They end anywhere.
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._chunks = self._transcoded(self._chunks, encoding)

    @property
    def consumed(self) -> int:
        return self._file.count

    def head(self) -> bytes:
        """The first lines, to learn the format from. They are still to come as pieces."""
        seen, is_whole_file = self._peek()
        self._refuse_foreign(seen)
        if _ends_lines_with_cr(seen, is_whole_file):
            self._chunks = (memoryview(bytes(it).replace(b"\r", b"\n")) for it in self._chunks)
            seen = seen.replace(b"\r", b"\n")
        end_of_lines = seen.rfind(b"\n") + 1
        if len(seen) > MAX_ROW_BYTES:
            self._check_size(len(seen) - end_of_lines, lines_on=seen.count(b"\n"))
        stop = seen.find(b"\n", HEAD_BYTES) + 1
        if not stop:
            stop = end_of_lines if end_of_lines and not is_whole_file else len(seen)
        return seen[:stop].removeprefix(codecs.BOM_UTF8).removesuffix(b"\n") + b"\n"

    def peek(self) -> bytes:
        """The first bytes, for a format that may not be text. They are still to come."""
        return self._peek()[0]

    def chunks(self) -> Iterator[bytes]:
        """The bytes as they are, in place of pieces."""
        return map(bytes, self._chunks)

    def _peek(self) -> tuple[bytes, bool]:
        """`HEAD_BYTES` and on to a line break, and whether the file ended before that."""
        chunks = []
        seen = []
        size = 0
        is_whole_file = True
        for chunk in self._chunks:
            chunks.append(chunk)
            part = bytes(chunk[: 2 * HEAD_BYTES])
            if part.find(b"\n", HEAD_BYTES) < 0:
                part = bytes(chunk)
            seen.append(part)
            size += len(part)
            if size > MAX_ROW_BYTES or (size >= HEAD_BYTES and (b"\n" in part or b"\r" in part)):
                is_whole_file = False
                break
        self._chunks = chain(iter(chunks), self._chunks)
        return b"".join(seen), is_whole_file

    def __iter__(self) -> Iterator[bytes]:
        return map(bytes, self.views())

    def views(self) -> Iterator[memoryview]:
        """The pieces where they lie, in memory that is reused once nothing refers to it."""
        unfinished: list[memoryview] = []  # The line that has begun.
        unfinished_size = 0
        mark = codecs.BOM_UTF8  # Only the first piece can start with one.
        for chunk in self._chunks:
            if mark and not unfinished:
                self._refuse_foreign(chunk)
            stop = _end_of_lines(chunk)
            if unfinished_size + len(chunk) > MAX_ROW_BYTES:
                self._check_size(unfinished_size + len(bytes(chunk).partition(b"\n")[0]))
            if stop:
                piece = _joined([*filter(None, unfinished), chunk[:stop]])
                yield piece[len(mark) :] if piece[: len(mark)] == mark else piece
                unfinished, unfinished_size = [], 0
                mark = b""
            unfinished.append(memoryview(bytes(chunk[stop:])))
            unfinished_size += len(chunk) - stop
        if rest := b"".join(unfinished).removeprefix(mark):
            yield memoryview(rest + b"\n")

    def _check_size(self, size: int, lines_on: int = 0) -> None:
        if size > MAX_ROW_BYTES:
            raise self.too_long(lines_on)

    def too_long(self, lines_on: int = 0) -> "LongRowError":
        return LongRowError(f"{self.name}, line {self.line + lines_on}: {TOO_LONG}; split it")

    def _refuse_foreign(self, start: bytes | memoryview) -> None:
        for what, magic in _FOREIGN.items():
            if re.match(magic, start):
                raise ValueError(f"{self.name}, line 1: the file is {what}")

    def _decompressed(self) -> Iterator[memoryview]:
        codec = codec_of(self._file.start)
        if codec is None:
            if (named := self._named_codec()) and is_stump(self._file.start):
                raise self._damaged(named, "it has no header" if self._file.start else "0 bytes")
            while piece := self._file.read_piece():
                yield piece
            return
        content, damage = decompressing(self._file, codec)
        try:
            while piece := _read_lines(content):
                yield piece
        except damage as error:
            if getattr(error, "errno", None):  # The disk or the network failed, not the data.
                raise
            raise self._damaged(codec, str(error)) from None

    def _named_codec(self) -> str | None:
        path = self._path
        if isinstance(path, OpenFile) and holder_of(path).status(path).size is None:
            return None  # What `gzip.open` gives keeps the name, though it is decompressed.
        return CODECS.get(os.path.splitext(without_query(path))[1].lower())

    def _damaged(self, codec: str, cause: str) -> OSError:
        problem = f"the {codec} data is cut off or damaged ({cause}); get the file again"
        return OSError(f"{self.name}, near byte {self.consumed:,}: {problem}")

    def _transcoded(self, chunks: Iterator[memoryview], encoding: str) -> Iterator[memoryview]:
        try:
            for text in codecs.iterdecode(map(bytes, chunks), encoding, "fastlin"):
                yield memoryview(text.encode("utf-8", "surrogatepass"))
        except UnicodeError as error:
            problem = f"{self.name} is not {encoding} ({error})"
            raise ValueError(f"{problem}; check `encoding`") from None


def _ends_lines_with_cr(head: bytes, whole: bool) -> bool:
    """As spreadsheets on a Mac save them. Their cells may still hold line feeds, in quotes."""
    if b"\r" not in head or b"\r\n" in head or (whole and head.endswith(b"\n")):
        return False
    outside = re.sub(rb'"[^"]*("|\Z)', b"", head)
    return b"\n" not in head or (b"\n" not in outside and outside.count(b"\r") > 1)


@contextmanager
def open_stream(path: str, encoding: str) -> Iterator[Stream]:
    if isinstance(path, OpenFile) and path.is_text:
        encoding = "utf-8"  # It was decoded as it was read.
    with holder_of(path).stream(path) as file:
        yield Stream(file, path, encoding)
