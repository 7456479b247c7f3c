"""Any filesystem that fsspec knows. Its errors are passed on without credentials."""

import errno
import glob
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

import fsspec

from fastlin.atomic import partial_name
from fastlin.io.filesystems.base import JUNK, Entry, FileSystem, Status, changed_error
from fastlin.io.filesystems.local import scratch_file
from fastlin.io.filesystems.paths import scrubbed, shown, without_login, without_query
from fastlin.io.filesystems.ranges import RangeReader

T = TypeVar("T")

RETRY_SECONDS = 0.2, 1, 4
_SAME_STORE = {"s3a": "s3", "gcs": "gs", "abfs": "az"}
# What the filesystems call the fact that tells two versions of a file apart, the surest first.
_VERSION_KEYS = "ETag", "etag", "blob_id", "Last-Modified", "mtime", "modify", "created"


class Remote(FileSystem):
    """A path here is a whole URL, which alone says to another process where a file is."""

    def connect(self, url: str, **options: Any) -> tuple[Any, str]:
        """fsspec's filesystem, which it keeps for the next call, and the URL's path in it."""
        filesystem, path = fsspec.core.url_to_fs(url, **options)
        return filesystem, path

    def call(self, url: str, request: Callable[[Any, str], T]) -> T:
        with self.explained(url):
            return request(*self.connect(url))

    @contextmanager
    def explained(self, url: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # Each filesystem's package has its own kinds.
            raise self.public_error(error, url) from None

    def public_error(self, error: BaseException, url: str) -> Exception:
        message = scrubbed(getattr(error, "strerror", None) or str(error), url)
        if isinstance(error, ImportError):
            return ImportError(f"{shown(url)}: {message}")
        if isinstance(error, FileNotFoundError):
            return OSError(errno.ENOENT, os.strerror(errno.ENOENT), shown(url))
        if isinstance(error, PermissionError):
            problem = f"access was denied ({message}); check the credentials and what they allow"
            return OSError(errno.EACCES, problem, shown(url))
        return OSError(errno.EIO, f"{type(error).__name__}: {message}".rstrip(": "), shown(url))

    def status(self, path: str) -> Status:
        def request(filesystem: Any, inner: str) -> Any:
            filesystem.invalidate_cache(inner)
            return filesystem.info(inner)

        return status_from(self.call(path, request))

    def identity(self, path: str) -> tuple[str, ...]:
        return self.resolve(path)

    def resolve(self, path: str) -> tuple[str, ...]:
        scheme, _, rest = without_login(path).partition("://")
        scheme = scheme.rpartition("::")[2].lower()
        return _SAME_STORE.get(scheme, scheme), *filter(None, rest.split("/"))

    def join(self, folder: str, relative: str) -> str:
        bare = without_query(folder)
        return f"{bare.removesuffix('/')}/{relative.replace(os.sep, '/')}{folder[len(bare) :]}"

    # Listing. fsspec's own glob and walk pass over the folders that they are denied.

    def match(self, pattern: str) -> list[Entry]:
        bare = without_query(pattern)
        scheme, separator, rest = bare.partition("://")
        parts = rest.split("/")
        first = next((i for i in range(1, len(parts)) if glob.has_magic(parts[i])), None)
        try:
            status = self.status(pattern)
            if bare.endswith("/"):  # A store can have a file and a folder of one name.
                status = status._replace(is_folder=True)
            return [Entry(pattern, status)]
        except OSError as error:
            if first is None or error.errno not in (errno.ENOENT, errno.EACCES):
                raise
        folder = scheme + separator + "/".join(parts[:first]) + pattern[len(bare) :]
        with suppress(FileNotFoundError):
            matches = set(self._glob(folder, [part for part in parts[first:] if part]))
            # As on a disk, the files of the folders that ** matches are matches themselves.
            return sorted(it for it in matches if "**" not in rest or not _is_folder(it))
        return []

    def _glob(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        part, *below = parts
        if part == "**":
            yield from self._glob(folder, below or ["*"])
            below = parts
        for name, entry in self.children(folder):
            is_hidden = name.startswith(".") and not part.startswith(".")
            if is_hidden or not fnmatchcase(name, part):
                continue
            if not below:
                yield entry
            elif _is_folder(entry):
                yield from self._glob(entry.path, below)

    def children(self, folder: str) -> list[tuple[str, Entry]]:
        found = self.listing(folder, lambda filesystem, inner: filesystem.ls(inner, detail=True))
        return [(parts[0], entry) for parts, entry in found if len(parts) == 1]

    def walk(self, folder: str) -> Iterator[tuple[tuple[str, ...], Entry]]:
        for name, entry in self.children(folder):
            if JUNK.fullmatch(name):
                continue
            if _is_folder(entry):
                yield from (((name, *parts), below) for parts, below in self.walk(entry.path))
            else:
                yield (name,), entry

    def listing(
        self, folder: str, list_folder: Callable[[Any, str], Any]
    ) -> list[tuple[tuple[str, ...], Entry]]:
        """What one of fsspec's listings holds, in order, with the parts of each relative path."""

        def request(filesystem: Any, inner: str) -> list[tuple[str, Any]]:
            filesystem.invalidate_cache()
            prefix = inner.rstrip("/") + "/"
            below = (it for it in list_folder(filesystem, inner) if it["name"].startswith(prefix))
            return [(info["name"].removeprefix(prefix), info) for info in below]

        found = []
        for relative, info in self.call(folder, request):
            parts = tuple(filter(None, relative.split("/")))
            # Consoles mark a folder with an empty file whose name ends in a slash.
            is_marker = relative.endswith("/") and info["type"] != "directory"
            if parts and not is_marker and not {".", ".."}.intersection(parts):
                found.append((parts, Entry(self.join(folder, relative), status_from(info))))
        return sorted(found, key=lambda pair: (pair[0], pair[1].path))

    # Reading.

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        return self.by_ranges(path, self.status(path), whole=False)

    def stream(self, path: str) -> AbstractContextManager[BinaryIO]:
        return self.by_ranges(path, self.status(path), whole=True)

    @contextmanager
    def by_ranges(self, url: str, status: Status, *, whole: bool) -> Iterator[BinaryIO]:
        if status.is_folder:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), shown(url))
        size = status.size or 0
        cat_file = self.call(url, lambda filesystem, inner: partial(filesystem.cat_file, inner))

        def fetch(start: int, stop: int) -> bytes:
            end = stop + 1 if stop == size else stop  # A byte past the end shows a longer file.
            try:
                with self.explained(url):
                    data: bytes = retried(partial(cat_file, start=start, end=end))
            except OSError:
                self._refuse_changed(url, status)
                raise
            if len(data) != stop - start:
                raise changed_error(url, "changed")
            return data

        with (_Streamed if whole else RangeReader)(fetch, size) as file:
            yield cast(BinaryIO, file)
        if file.requests > 1:  # They might have got parts of different versions.
            self._refuse_changed(url, status)

    def _refuse_changed(self, url: str, status: Status) -> None:
        if self.status(url) != status:
            raise changed_error(url, "changed") from None

    # Writing.

    @contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """It is written to this machine first, so that a failed run sends nothing."""
        with scratch_file() as (file, local_path):
            yield file
            file.flush()
            self.call(path, partial(self.upload, local_path))

    def upload(self, local_path: str, filesystem: Any, inner: str) -> None:
        folder, slash, name = inner.rpartition("/")
        hidden = folder + slash + partial_name(name)
        filesystem.makedirs(folder, exist_ok=True)
        try:
            filesystem.put_file(local_path, hidden)
            filesystem.mv(hidden, inner)
        except BaseException:
            with suppress(Exception):
                filesystem.rm_file(hidden)
            raise

    def check_writable(self, path: str) -> None:
        if path.endswith("/"):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), shown(path))
        with self.explained(path):
            self.connect(path)

    def prepare(self, paths: Sequence[str]) -> None:
        """An upload makes its own folder."""


class _Streamed(RangeReader):
    """All of it is expected, in order."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        super().__init__(fetch, size)
        self.expect([(0, size)])

    def seekable(self) -> bool:
        return False


def _is_folder(entry: Entry) -> bool:
    return entry.status is not None and entry.status.is_folder


def status_from(info: dict[str, Any]) -> Status:
    version = next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)
    return Status(info["type"] == "directory", info.get("size"), version)


def root_cause(error: BaseException) -> BaseException:
    """fsspec reports any failure to reach a web server as a missing file."""
    is_disguised = isinstance(error, FileNotFoundError) and error.__cause__ is not None
    is_web_error = type(error.__cause__).__module__.startswith(("aiohttp", "builtins"))
    return cast(BaseException, error.__cause__) if is_disguised and is_web_error else error


def retried(request: Callable[[], T]) -> T:
    """Try again after a dropped connection or a busy server, but not after a refusal."""
    for seconds in RETRY_SECONDS:
        try:
            return request()
        except Exception as error:
            cause = root_cause(error)
            status = getattr(cause, "status", None) or 500
            is_refusal = 400 <= status < 500 and status not in (408, 429)
            if is_refusal or isinstance(cause, FileNotFoundError | PermissionError | ImportError):
                raise
        time.sleep(seconds)
    return request()
