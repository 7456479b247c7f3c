"""The files that paths, globs and folders stand for, and what their names say about them."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

from fastlin.io.streams import STDIN, open_stream, shown

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    ".csv": "csv",
}
_JUNK = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|~\$.*")
_NOT_SHARD = re.compile(
    r"_(SUCCESS|(common_)?metadata|started_.*|committed_.*)|(README|LICEN[CS]E)(\.(txt|rst))?"
    r"|dataset_infos?\.json|.*\.(md|crc|md5|sha256|fastlin)",
    re.IGNORECASE,
)


class Source(NamedTuple):
    """A file, standard input, or a folder with a folder for each class."""

    path: str
    relative: str  # Its path below the folder or glob that it was found by.
    root: str | None = None  # That folder.
    label: str | None = None  # The label of all its rows, if it was named as part of a class.

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A seekable file, for formats that can't be read as a stream."""
        if self.is_pipe():
            raise ValueError(f"{shown(self.path)}: this format can't be read from a pipe")
        with open(self.path, "rb") as file:
            yield file

    def size(self) -> int | None:
        """None for a pipe."""
        if self.path != STDIN and os.path.isdir(self.path):
            return sum(path.stat().st_size for path in documents(self.path))
        return None if self.is_pipe() else os.path.getsize(self.path)

    def is_pipe(self) -> bool:
        path = Path(self.path)
        return self.path == STDIN or path.is_fifo() or path.is_char_device() or path.is_socket()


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
    stem, compression = os.path.splitext(path)
    if compression.lower() not in CODECS:
        stem, compression = path, ""
    stem, extension = os.path.splitext(stem)
    return Name(stem, _FORMATS.get(extension.lower()), extension, compression)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:  # A link back to a folder that holds it.
        return
    for path in sorted(folder.iterdir()):
        if not _JUNK.fullmatch(path.name):
            yield from _walk(path, (*above, folder.resolve())) if path.is_dir() else [path]


def documents(folder: str) -> Iterator[Path]:
    """The files in the classes' folders."""
    return (path for path in _walk(Path(folder)) if path.parent != Path(folder))


def _holds_classes(folder: str, files: list[Path]) -> bool:
    below = [path for path in files if path.parent != Path(folder)]
    if not below or any(parse_name(path.name).format for path in files):
        return False
    with open_stream(str(below[0]), "latin-1") as stream:
        if re.search(rb'\A\s*\{"|__label__', next(iter(stream), b"")):
            return False
    if loose := next((path for path in files if path.parent == Path(folder)), None):
        raise ValueError(
            f"{shown(str(loose))} is in no class's folder; pass `format='folders'` to leave "
            "such files out, or `format='lines'` to read every file's lines"
        )
    return True


def _in_folder(folder: str, format: str | None) -> list[Source]:
    files = [path for path in _walk(Path(folder)) if not _NOT_SHARD.fullmatch(path.name)]
    if format == "folders" or (format is None and _holds_classes(folder, files)):
        if any(documents(folder)):
            return [Source(folder, Path(folder).resolve().name, folder)]
    elif files:
        return [Source(str(file), str(file.relative_to(folder)), folder) for file in files]
    problem = f"{shown(folder)}: the folder holds no files to read"
    if any(documents(folder)):
        problem += "; if its folders are classes, pass `format='folders'`"
    raise FileNotFoundError(problem)


def _expand(path: str, format: str | None) -> list[Source]:
    if path == STDIN:
        return [Source(STDIN, "stdin")]
    if os.path.isdir(path):
        return _in_folder(path, format)
    if os.path.exists(path):
        return [Source(path, os.path.basename(path))]
    matches = sorted(glob.glob(os.path.expanduser(path), recursive=True))
    if "**" in path:  # The files of the folders that match are matches too.
        matches = [it for it in matches if not os.path.isdir(it)]
    if not matches:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return [source for match in matches for source in _expand(match, format)]


def find_sources(paths: Paths, format: str | None) -> list[Source]:
    """Expand folders and globs, in sorted order."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(given, Iterable) or isinstance(given, bytes) or hasattr(given, "read"):
        raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
    sources = [source for path in given for source in _expand(os.fspath(path), format)]
    if not sources:
        raise ValueError("there are no files to read: the list of paths is empty")
    # Names are relative to the deepest folder that holds everything, so that none collide.
    files = [it for it in sources if it.path != STDIN]
    homes = {os.path.abspath(it.root or os.path.dirname(it.path)) for it in files}
    if len(homes) < 2:
        return sources
    top = os.path.commonpath(list(homes))
    return [
        it._replace(relative=str(PurePath(os.path.abspath(it.path)).relative_to(top)))
        if it.path != STDIN
        else it
        for it in sources
    ]
