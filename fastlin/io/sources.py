"""The files that paths, URLs, globs and folders stand for."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from typing import IO, Any, BinaryIO, NamedTuple

from fastlin.io.compression import CODECS
from fastlin.io.filesystems import filesystem_of, holder_of
from fastlin.io.filesystems.base import Entry, Readable, Status, changed_error
from fastlin.io.filesystems.paths import (
    STDIN,
    OpenFile,
    as_path,
    base_name,
    is_url,
    shown,
    without_query,
    without_secrets,
)
from fastlin.io.filesystems.ranges import RandomAccess
from fastlin.io.streams import open_stream

_Input = str | os.PathLike[str] | IO[Any]
Paths = _Input | Iterable[_Input]

_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], "excel"),
    ".csv": "csv",
    ".arff": "arff",
}
_NOT_SHARD = re.compile(
    r"_(SUCCESS|(common_)?metadata|started_.*|committed_.*)|(README|LICEN[CS]E)(\.(txt|rst))?"
    r"|dataset_infos?\.json|.*\.(md|crc|md5|sha256|fastlin)|.*_\$folder\$",
    re.IGNORECASE,
)
_MARKDOWN = re.compile(r"(?!(README|LICEN[CS]E)\.md$).*\.md", re.IGNORECASE)


class Source(NamedTuple):
    """A file, standard input, or a folder with a folder for each class."""

    path: str  # On this machine, a URL, or an `OpenFile`. It tells the filesystem.
    relative: str  # Its path below the folder or glob that it was found by.
    root: str | None = None  # That folder.
    label: str | None = None  # The label of all its rows, if it was named as part of a class.
    listed: Status | None = None  # What a remote listing said of it.

    @property
    def filesystem(self) -> Readable:
        return holder_of(self.path)

    def status(self) -> Status:
        if self.listed and (self.listed.is_folder or self.listed.size is not None):
            return self.listed
        return self.filesystem.status(self.path)

    def is_pipe(self) -> bool:
        return self.filesystem.is_pipe(self.path)

    def is_folder(self) -> bool:
        return (self.listed or self.status()).is_folder

    def size(self) -> int | None:
        """Its bytes as stored, or None if only reading would tell, as for a pipe."""
        status = self.status()
        if status.is_folder:
            return sum(document.size() or 0 for document in self.documents())
        return status.size

    def check_size(self, earlier: int | None) -> None:
        """Raise if it has lost some of the bytes that it had earlier in the run."""
        now = self._replace(listed=None).size() if earlier else None
        if earlier and now is not None and now < earlier:
            raise changed_error(self.path)

    def absolute(self) -> "Source":
        """The same, for a process in another working folder."""
        return self._replace(path=self.filesystem.absolute(self.path))

    def first_bytes(self, count: int) -> bytes:
        with self.filesystem.stream(self.path) as file:
            return file.read(count)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A seekable file, for formats that can't be read as a stream."""
        if self.is_pipe():
            raise ValueError(
                f"{shown(self.path)}: this format can't be read from a pipe or from a file that "
                "is open as text; pass its path"
            )
        with self.filesystem.open(self.path) as file:
            unbuffered: Any = file
            yield io.BufferedReader(unbuffered, 2**18) if isinstance(file, RandomAccess) else file

    def files(self) -> Iterator["Source"]:
        """A folder's files, and those of its subfolders."""
        for parts, entry in filesystem_of(self.path).walk(self.path):
            yield Source(entry.path, "/".join(parts), self.path, self.label, entry.status)

    def documents(self) -> Iterator["Source"]:
        """The files in the classes' folders."""
        return (file for file in self.files() if "/" in file.relative)


_InFolder = Callable[[Source], list[Source]]


class Name(NamedTuple):
    stem: str
    format: str | None
    extension: str
    compression: str  # Its extension.

    @property
    def is_txt(self) -> bool:
        return self.extension.lower() == ".txt"


def parse_name(path: str) -> Name:
    """
    >>> parse_name("web/part.0.JSONL.zst")
    Name(stem='web/part.0', format='jsonl', extension='.JSONL', compression='.zst')
    """
    path = without_query(path)
    stem, compression = os.path.splitext(path)
    if compression.lower() not in CODECS:
        stem, compression = path, ""
    stem, extension = os.path.splitext(stem)
    return Name(stem, _FORMATS.get(extension.lower()), extension, compression)


def find_sources(paths: Paths, format: str | None) -> list[Source]:
    """Expand folders and globs, in sorted order."""
    return _named_apart(_expanded(paths, partial(_in_folder, format=format)))


def find_class_files(paths: Paths, format: str | None) -> list[Source]:
    """Subfolders hold more files of the one class. Each file is named from its own `root`."""
    in_folder = partial(_in_folder, format=format) if format == "folders" else _in_class_folder
    return _expanded(paths, in_folder)


def _expanded(paths: Paths, in_folder: _InFolder) -> list[Source]:
    is_single = isinstance(paths, str | os.PathLike) or hasattr(paths, "read")
    given = [paths] if is_single else paths
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
    sources = [source for path in given for source in _expand(as_path(path), in_folder)]
    if not sources:
        raise ValueError("there are no files to read: the list of paths is empty")
    return sources


def _expand(path: str, in_folder: _InFolder) -> Iterator[Source]:
    if path == STDIN or isinstance(path, OpenFile):
        yield Source(path, "stdin" if path == STDIN else base_name(path))
        return
    matches: list[Entry] = filesystem_of(path).match(path)
    if not matches:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), without_secrets(path))
    for match in matches:
        source = Source(match.path, base_name(match.path), listed=match.status)
        yield from in_folder(source) if source.is_folder() else [source]


def _in_folder(folder: Source, format: str | None) -> list[Source]:
    files = list(folder.files())
    shards = [file for file in files if not _NOT_SHARD.fullmatch(base_name(file.relative))]
    has_documents = any("/" in file.relative for file in files)
    if format == "folders" or (format is None and _holds_classes(shards)):
        if has_documents:
            name = filesystem_of(folder.path).resolve(without_secrets(folder.path))[-1]
            return [folder._replace(relative=name, root=folder.path)]
    elif shards:
        return shards
    problem = f"{shown(folder.path)}: the folder holds no files to read"
    if has_documents:
        problem += "; if its folders are classes, pass `format='folders'`"
    raise FileNotFoundError(problem)


def _in_class_folder(folder: Source) -> list[Source]:
    """Beside shards, Markdown describes them. Among texts, it is one more."""
    files = list(folder.files())
    found = [file for file in files if not _NOT_SHARD.fullmatch(base_name(file.relative))]
    if not any(parse_name(file.relative).format for file in found):
        left_in = set(found)
        found = [it for it in files if it in left_in or _MARKDOWN.fullmatch(base_name(it.relative))]
    if not found:
        raise FileNotFoundError(f"{shown(folder.path)}: the folder holds no files to read")
    return found


def _holds_classes(files: list[Source]) -> bool:
    """Whether a folder's files are texts in subfolders, and not shards of rows."""
    below = [file for file in files if "/" in file.relative]
    if not below or any(parse_name(file.relative).format for file in files):
        return False
    with open_stream(below[0].path, "latin-1") as stream:
        if re.search(rb'\A\s*\{"|__label__', next(iter(stream), b"")):
            return False
    if loose := next((file for file in files if "/" not in file.relative), None):
        raise ValueError(
            f"{shown(loose.path)} is in no class's folder; pass `format='folders'` to leave "
            "such files out, or `format='lines'` to read every file's lines"
        )
    return True


def _named_apart(sources: list[Source]) -> list[Source]:
    """Make names relative to the deepest folder that holds everything, so that none collide."""
    files = [source for source in sources if _has_folder(source)]
    folders = {_parts(file.root) if file.root else _parts(file.path)[:-1] for file in files}
    if len(folders) < 2:
        return sources
    levels = zip(*folders, strict=False)
    # It is 0 for two drives, or for a disk and a store.
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        source._replace(relative="/".join(filter(None, _parts(source.path)[depth:])))
        if _has_folder(source)
        else source
        for source in sources
    ]


def _has_folder(source: Source) -> bool:
    return source.path != STDIN and not isinstance(source.path, OpenFile)


def _parts(path: str) -> tuple[str, ...]:
    """The parts of an absolute path, with its drive or host as a name that a folder can have."""
    if is_url(path):
        scheme, *rest = filesystem_of(path).resolve(without_secrets(path))
        names = [name for name in rest if name not in (".", "..")]
        return scheme, *(host.replace(":", "_") for host in names[:1]), *names[1:]
    anchor, *rest = PurePath(os.path.abspath(path)).parts
    return re.sub(r"\W+", "_", anchor).strip("_"), *rest
