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

from fastlin.io.compression import CODECS, codec_of, decompressing, is_stump
from fastlin.io.filesystems import holder_of
from fastlin.io.filesystems.base import changed_error
from fastlin.io.filesystems.paths import STDIN, OpenFile, shown, without_query

__all__ = ["MAX_ROW_BYTES", "PIECE_BYTES", "STDIN", "TOO_LONG", "Stream", "open_stream", "shown"]

PIECE_BYTES = 2**22
HEAD_BYTES = 2**18
MAX_ROW_BYTES = 2**27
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
        self.count += len(data)
        if size and not data and self._size_on_disk() < self._size_at_start:
            raise changed_error(self._path)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _size_on_disk(self) -> int:
        """0 for what isn't a local file. Those check their own length."""
        try:
            status = os.fstat(self._file.fileno())
        except OSError:
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else 0

    def read_piece(self) -> bytes:
        """A piece, or as much of one as a pipe has ready."""
        size = PIECE_BYTES + self._rest_of_line(PIECE_BYTES - len(self.start))
        goal = self.count + size
        parts = [self.read(size)]
        while parts[-1] and self.count < goal and self._is_ready():
            parts.append(self.read(goal - self.count))
        return b"".join(parts)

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
            self._chunks = (chunk.replace(b"\r", b"\n") for chunk in self._chunks)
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
        return self._chunks

    def _peek(self) -> tuple[bytes, bool]:
        """`HEAD_BYTES` and on to a line break, and whether the file ended before that."""
        chunks = []
        size = 0
        is_whole_file = True
        for chunk in self._chunks:
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_ROW_BYTES or (size >= HEAD_BYTES and (b"\n" in chunk or b"\r" in chunk)):
                is_whole_file = False
                break
        self._chunks = chain(chunks, self._chunks)
        return b"".join(chunks), is_whole_file

    def __iter__(self) -> Iterator[bytes]:
        unfinished: list[bytes] = []  # The line that has begun.
        unfinished_size = 0
        mark = codecs.BOM_UTF8  # Only the first piece can start with one.
        for chunk in self._chunks:
            if mark and not unfinished:
                self._refuse_foreign(chunk)
            stop = chunk.rfind(b"\n") + 1
            self._check_size(unfinished_size + (chunk.find(b"\n") if stop else len(chunk)))
            if stop:
                lines = chunk if stop == len(chunk) else memoryview(chunk)[:stop]
                yield b"".join([*filter(None, unfinished), lines]).removeprefix(mark)
                unfinished, unfinished_size = [], 0
                mark = b""
            unfinished.append(chunk[stop:])
            unfinished_size += len(chunk) - stop
        if rest := b"".join(unfinished).removeprefix(mark):
            yield rest + b"\n"

    def _check_size(self, size: int, lines_on: int = 0) -> None:
        if size > MAX_ROW_BYTES:
            raise ValueError(f"{self.name}, line {self.line + lines_on}: {TOO_LONG}; split it")

    def _refuse_foreign(self, start: bytes) -> None:
        for what, magic in _FOREIGN.items():
            if re.match(magic, start):
                raise ValueError(f"{self.name}, line 1: the file is {what}")

    def _decompressed(self) -> Iterator[bytes]:
        codec = codec_of(self._file.start)
        if codec is None:
            if (named := self._named_codec()) and is_stump(self._file.start):
                raise self._damaged(named, "it has no header" if self._file.start else "0 bytes")
            yield from iter(self._file.read_piece, b"")
            return
        content, damage = decompressing(self._file, codec)
        try:
            yield from iter(lambda: content.read(PIECE_BYTES), b"")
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

    def _transcoded(self, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(chunks, encoding, "fastlin"):
                yield text.encode("utf-8", "surrogatepass")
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
