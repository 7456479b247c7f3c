"""Files that appear whole or not at all."""

import os
import re
import secrets
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME_LENGTH = 100  # Of a file's name, this much goes into that of its partial file.
_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{8}\.partial", re.DOTALL)


def partial_name(name: str) -> str:
    """A hidden name for a file while it is being written."""
    return f".{name[:_NAME_LENGTH]}.{secrets.token_hex(4)}.partial"


def remove_partials(paths: Iterable[str]) -> None:
    """Clear what a killed process left of these files."""
    names = defaultdict(set)
    for path in paths:
        target = Path(os.path.realpath(path))
        names[target.parent].add(target.name[:_NAME_LENGTH])
    for folder, ours in names.items():
        for partial in folder.glob(".*.partial"):
            if (match := _PARTIAL.fullmatch(partial.name)) and match[1] in ours:
                partial.unlink(missing_ok=True)


def _is_special(target: Path) -> bool:
    """A device or a pipe, which must not be renamed over."""
    return target.exists() and not target.is_file()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `replacing` would, if the folder is read-only or its disk is full."""
    target = Path(os.path.realpath(path))
    if _is_special(Path(path)):
        return
    try:
        with tempfile.TemporaryFile(dir=target.parent, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        error.filename = os.fspath(path)
        raise


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends without an error."""
    target = Path(os.path.realpath(path))
    if _is_special(Path(path)):
        with open(path, "wb") as file:
            yield file
        return
    partial = target.with_name(partial_name(target.name))
    try:
        with open(partial, "xb") as file:
            with suppress(OSError):  # There may be no earlier file, or no modes on this disk.
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
