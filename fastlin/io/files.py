"""Whole files that are not corpora, such as models and reports. Nothing here imports pyarrow."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, NamedTuple

from fastlin.atomic import replacing

Location = str | os.PathLike[str]


class LocalFile(NamedTuple):
    path: str  # A regular file, which can be mapped.
    name: str  # What to call it in a message.


@contextmanager
def local_file(location: Location) -> Iterator[LocalFile]:
    """A model's file, on this machine until the block ends."""
    name = os.fsdecode(location)
    if os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
        # safetensors maps the file, and would wait for ever to open a named pipe again.
        raise ValueError(f"{name}: a model can't be read from a pipe or a device; pass its file")
    open(name, "rb").close()  # Python's own errors name the path.
    yield LocalFile(name, name)


def writing(location: Location) -> AbstractContextManager[BinaryIO]:
    """A file that appears whole when the block ends, or not at all."""
    return replacing(location)


def digest(location: Location) -> str:
    with open(location, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
