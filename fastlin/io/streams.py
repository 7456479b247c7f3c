"""A file's bytes: decompressed, as UTF-8, in pieces that end where a line does."""

import codecs
import io
import re
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import pyarrow as pa

STDIN = "-"
PIECE_BYTES = 2**22
HEAD_BYTES = 2**18
MAX_ROW_BYTES = 2**27
TOO_LONG = f"the row is over the limit of {MAX_ROW_BYTES // 2**20} MiB"

_CODECS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
}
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


def shown(path: str) -> str:
    """A file's name for a message."""
    return "standard input" if path == STDIN else path if path.isprintable() else ascii(path)


class _Counted(io.RawIOBase):
    """A file that counts the bytes it gives, and whose first can be seen beforehand."""

    def __init__(self, file: Any) -> None:
        self._file, self.count = file, 0
        self.start: bytes = file.read1(HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data, self.start = self.start[:size], self.start[size:]
        data = data or self._file.read1(size)
        self.count += len(data)
        return data

    def available(self) -> bytes:
        """A piece, or as much of one as a pipe has ready."""
        size = PIECE_BYTES + self._rest_of_line(PIECE_BYTES - len(self.start))
        goal, parts = self.count + size, [self.read(size)]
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
        self._file = _Counted(file)
        blocks = self._decompressed()
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            blocks = self._transcoded(blocks, encoding)
        self._blocks = blocks

    @property
    def consumed(self) -> int:
        return self._file.count

    def head(self) -> bytes:
        """The first lines, to learn the format from. They are still to come as pieces."""
        blocks, size, ended = [], 0, True
        for block in self._blocks:
            blocks.append(block)
            size += len(block)
            if size > MAX_ROW_BYTES or (size >= HEAD_BYTES and (b"\n" in block or b"\r" in block)):
                ended = False
                break
        seen = b"".join(blocks)
        self._blocks = chain(blocks, self._blocks)
        self._refuse_foreign(seen)
        if _ends_lines_with_cr(seen, ended):
            self._blocks = (block.replace(b"\r", b"\n") for block in self._blocks)
            seen = seen.replace(b"\r", b"\n")
        whole = seen.rfind(b"\n") + 1
        self._check_size(size - whole, lines_on=seen.count(b"\n") if size > MAX_ROW_BYTES else 0)
        stop = seen.find(b"\n", HEAD_BYTES) + 1 or (size if ended else whole or size)
        return seen[:stop].removeprefix(codecs.BOM_UTF8).removesuffix(b"\n") + b"\n"

    def __iter__(self) -> Iterator[bytes]:
        parts: list[bytes | memoryview] = []
        size, mark = 0, codecs.BOM_UTF8
        for block in self._blocks:
            if mark and not parts:
                self._refuse_foreign(block)
            stop = block.rfind(b"\n") + 1
            self._check_size(size + (block.find(b"\n") if stop else len(block)))
            if stop:
                lines = block if stop == len(block) else memoryview(block)[:stop]
                yield b"".join([*filter(None, parts), lines]).removeprefix(mark)
                parts, size, mark = [], 0, b""
            parts.append(block[stop:])
            size += len(block) - stop
        if rest := b"".join(parts).removeprefix(mark):
            yield rest + b"\n"

    def _check_size(self, size: int, lines_on: int = 0) -> None:
        if size > MAX_ROW_BYTES:
            raise ValueError(f"{self.name}, line {self.line + lines_on}: {TOO_LONG}; split it")

    def _refuse_foreign(self, start: bytes) -> None:
        for what, magic in _FOREIGN.items():
            if re.match(magic, start):
                raise ValueError(f"{self.name}, line 1: the file is {what}")

    def _decompressed(self) -> Iterator[bytes]:
        codec = next((name for name, it in _CODECS.items() if re.match(it, self._file.start)), None)
        if codec is None:
            yield from iter(self._file.available, b"")
            return
        stream = pa.CompressedInputStream(pa.PythonFile(self._file, "r"), codec)
        try:
            yield from iter(lambda: stream.read(PIECE_BYTES), b"")
        except (OSError, pa.ArrowInvalid) as error:
            problem = f"the {codec} data is cut off or damaged ({error}); get the file again"
            raise OSError(f"{self.name}, near byte {self.consumed:,}: {problem}") from None

    def _transcoded(self, blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(blocks, encoding, "fastlin"):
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
    with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        yield Stream(file, path, encoding)
