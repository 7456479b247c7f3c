"""What is particular to object stores, to S3 among them, and to web servers."""

import errno
import io
import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, NoReturn, TypeVar, cast

import fsspec

from fastlin.io.filesystems import ranges
from fastlin.io.filesystems.base import JUNK, Entry, Status
from fastlin.io.filesystems.local import scratch_file
from fastlin.io.filesystems.paths import is_web, shown, without_query
from fastlin.io.filesystems.remote import Remote, retried, root_cause, status_from

T = TypeVar("T")

PART_BYTES = 2**24
_MAX_PARTS = 9000  # S3 allows 10,000.
_SILENCE_SECONDS = 120


def store_of(url: str) -> Remote:
    if is_web(url):
        return Web()
    scheme = url.partition("://")[0].lower()
    if scheme in ("s3", "s3a"):
        return S3()
    return ObjectStore() if scheme in ("gs", "gcs", "az", "abfs", "abfss") else Remote()


class ObjectStore(Remote):
    """One listing gives all keys below a prefix, and an upload shows only once it is complete."""

    def walk(self, folder: str) -> Iterator[tuple[tuple[str, ...], Entry]]:
        def find(filesystem: Any, inner: str) -> Any:
            return filesystem.find(inner, detail=True).values()

        for parts, entry in self.listing(folder, find):
            is_file = entry.status is not None and not entry.status.is_folder
            if is_file and not any(map(JUNK.fullmatch, parts)):
                yield parts, entry

    def upload(self, local_path: str, filesystem: Any, inner: str) -> None:
        filesystem.put_file(local_path, inner)


class S3(ObjectStore):
    def public_error(self, error: BaseException, url: str) -> Exception:
        if isinstance(error, ImportError):
            return ImportError(
                f"{shown(url)}: S3 needs fastlin's s3 extra; in fastlin's checkout, "
                "run: pip install '.[s3]'"
            )
        return super().public_error(error, url)

    def upload(self, local_path: str, filesystem: Any, inner: str) -> None:
        """s3fs would hold ten parts of 50 MB in memory."""
        part_bytes = max(PART_BYTES, os.path.getsize(local_path) // _MAX_PARTS)
        filesystem.put_file(local_path, inner, chunksize=part_bytes, max_concurrency=4)

    def check_writable(self, path: str) -> None:
        """Begin an upload and give it up. That needs the right to write, and writes nothing."""

        def request(filesystem: Any, inner: str) -> None:
            bucket, key, _ = filesystem.split_path(inner)
            upload = filesystem.call_s3("create_multipart_upload", Bucket=bucket, Key=key)
            _abort(filesystem, bucket, key, upload["UploadId"])

        is_bucket = len(self.resolve(path)) < 3
        super().check_writable(path + "/" if is_bucket else path)
        self.call(path, request)

    def prepare(self, paths: Sequence[str]) -> None:
        """The parts of an upload that was killed can't be seen, but are kept and paid for."""

        def request(filesystem: Any, inner: str) -> None:
            bucket = filesystem.split_path(inner)[0]
            keys = {filesystem.split_path(path)[1] for path in paths}
            prefix = min(keys) if len(keys) == 1 else posixpath.commonpath(keys)
            found = filesystem.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
            for upload in found.get("Uploads", []):
                if upload["Key"] in keys:
                    _abort(filesystem, bucket, upload["Key"], upload["UploadId"])

        with suppress(OSError):  # One who may write need not have the right to list uploads.
            self.call(paths[0], request)


def _abort(filesystem: Any, bucket: str, key: str, upload: str) -> None:
    with suppress(OSError):
        filesystem.call_s3("abort_multipart_upload", Bucket=bucket, Key=key, UploadId=upload)


class Web(Remote):
    """A folder is a page of links whose URL ends in a slash. Nothing can be written."""

    def connect(self, url: str, **options: Any) -> tuple[Any, str]:
        try:
            from aiohttp import ClientTimeout
        except ImportError:
            raise ImportError("web servers need aiohttp; run: pip install 'fsspec[http]'") from None
        settings = fsspec.config.conf.get("http", {}) | fsspec.config.conf.get("https", {})
        # aiohttp's own limit is on a whole transfer, however well it is going.
        timeout = ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        options = {
            # A range must count the file's bytes, not those of a compressed response.
            "headers": settings.get("headers", {}) | {"Accept-Encoding": "identity"},
            "client_kwargs": {"timeout": timeout} | settings.get("client_kwargs", {}),
            # Spelling its escapes anew could break a URL's signature.
            "encoded": "%" in url and url.isascii() and " " not in url,
        }
        scheme = "https" if "https://" in url.partition("?")[0] else "http"
        return super().connect(url, **{scheme: options})

    def call(self, url: str, request: Callable[[Any, str], T]) -> T:
        """The stores' packages try again by themselves, but aiohttp doesn't."""
        with self.explained(url):
            return retried(partial(request, *self.connect(url)))

    def public_error(self, error: BaseException, url: str) -> Exception:
        error = root_cause(error)
        if (status := getattr(error, "status", None)) == 404:
            error = FileNotFoundError()
        elif status in (401, 403):
            error = PermissionError(f"HTTP {status}")
        return super().public_error(error, url)

    def status(self, path: str) -> Status:
        info = self.call(path, lambda filesystem, inner: filesystem.info(inner))
        # A server redirects a folder's name to the same with a slash.
        is_index = without_query(info.get("url", path)).endswith("/")
        return status_from(info)._replace(
            is_folder=is_index and info.get("mimetype") == "text/html"
        )

    def children(self, folder: str) -> list[tuple[str, Entry]]:
        """Links with a query, such as those that sort the page, are no files."""
        found = super().children(self.join(folder, ""))
        return [(name, entry) for name, entry in found if not {"?", "#"}.intersection(name)]

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        status = self.status(path)
        if self._serves_ranges(path, status):
            return self.by_ranges(path, status, whole=False)
        return self._downloaded(path)

    def stream(self, path: str) -> AbstractContextManager[BinaryIO]:
        status = self.status(path)
        is_one_request = status.size is not None and status.size <= ranges.CHUNK_BYTES // 8
        if is_one_request or self._serves_ranges(path, status):
            return self.by_ranges(path, status, whole=True)
        return self._response(path)

    def _serves_ranges(self, url: str, status: Status) -> bool:
        def request(filesystem: Any, inner: str) -> bool:
            with filesystem.open(inner, size=status.size, cache_type="none") as file:
                try:
                    file.seek(1)
                    return len(file.read(1)) == 1
                except ValueError:
                    return False

        return status.size is not None and status.size > 1 and self.call(url, request)

    @contextmanager
    def _response(self, url: str) -> Iterator[BinaryIO]:
        with self.call(url, lambda filesystem, inner: filesystem.open(inner, block_size=0)) as body:
            yield cast(BinaryIO, _Response(body, partial(self.explained, url)))

    @contextmanager
    def _downloaded(self, url: str) -> Iterator[BinaryIO]:
        with scratch_file() as (file, _):
            with self._response(url) as response:
                shutil.copyfileobj(response, file, ranges.CHUNK_BYTES)
            file.seek(0)
            yield file

    def writing(self, path: str) -> NoReturn:
        raise _read_only(path)

    def check_writable(self, path: str) -> None:
        raise _read_only(path)


def _read_only(url: str) -> OSError:
    problem = "a web server can only be read; write to a store such as s3://, or to a local file"
    return OSError(errno.EROFS, problem, shown(url))


class _Response(io.BufferedIOBase):
    """The one answer of a server that gives no ranges, which comes in small parts."""

    def __init__(self, body: Any, explained: Callable[[], AbstractContextManager[None]]) -> None:
        self._body = body
        self._explained = explained

    def read(self, size: int | None = -1, /) -> bytes:
        with self._explained():
            if size is None or size < 0:
                return bytes(self._body.read())
            data = bytearray()
            while len(data) < size and (part := self._body.read(size - len(data))):
                data += part
            return bytes(data)

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size)
