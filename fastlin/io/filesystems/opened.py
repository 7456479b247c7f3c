"""Files that the caller has opened. They are read from where they stand, and left open."""

import io
from contextlib import AbstractContextManager
from typing import BinaryIO, cast

from fastlin.io.filesystems.base import Readable, Status, changed_error
from fastlin.io.filesystems.local import file_identity
from fastlin.io.filesystems.paths import OpenFile
from fastlin.io.filesystems.ranges import RandomAccess

# Others, such as gzip's, may have to read everything to find their end.
_SEEK_AT_ONCE = io.BytesIO, io.FileIO, io.BufferedReader, io.BufferedRandom


class Opened(Readable):
    def __init__(self, path: OpenFile) -> None:
        self._path = path

    def status(self, path: str) -> Status:
        can_tell = not self.is_pipe(path) and isinstance(self._path.file, _SEEK_AT_ONCE)
        size = _Window(self._path).size() if can_tell else None
        return Status(is_folder=False, size=size, version=None)

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        return cast(BinaryIO, _Window(self._path))

    def stream(self, path: str) -> AbstractContextManager[BinaryIO]:
        if self.is_pipe(path):
            return cast(BinaryIO, _Pipe(self._path))
        return cast(BinaryIO, _ForwardWindow(self._path, self.status(path).size))

    def is_pipe(self, path: str) -> bool:
        return self._path.start is None

    def identity(self, path: str) -> tuple[int, int] | None:
        try:
            return file_identity(self._path.file.fileno())
        except (OSError, AttributeError):
            return None


class _Window(RandomAccess):
    """The file from where the caller left it, with a position of its own."""

    def __init__(self, path: OpenFile) -> None:
        super().__init__()
        self._path = path
        self._start = path.start or 0

    def size(self) -> int:
        with self._path.lock:
            self._path.file.seek(0, io.SEEK_END)
            return max(0, self._path.file.tell() - self._start)

    def read_at(self, position: int, limit: int) -> bytes:
        with self._path.lock:
            self._path.file.seek(self._start + position)
            data: bytes = self._path.file.read(limit)
            return data


class _ForwardWindow(_Window):
    """It offers no seeking, since a file that decompresses starts over to go back."""

    def __init__(self, path: OpenFile, size: int | None) -> None:
        super().__init__(path)
        self._expected = size or 0

    def seekable(self) -> bool:
        return False

    def read_at(self, position: int, limit: int) -> bytes:
        data = super().read_at(position, limit)
        if not data and position < self._expected:
            raise changed_error(self._path)
        return data


class _Pipe(io.BufferedIOBase):
    """A file that can't go back, or one of text, which is given as UTF-8."""

    def __init__(self, path: OpenFile) -> None:
        self._read = getattr(path.file, "read1", path.file.read)

    def read1(self, size: int = -1, /) -> bytes:
        data: str | bytes = self._read(size)
        return data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data

    def read(self, size: int | None = -1, /) -> bytes:
        return self.read1(-1 if size is None else size)
