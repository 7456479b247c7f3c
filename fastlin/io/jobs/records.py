"""The records by which a rerun knows the shards that an earlier run finished."""

import hashlib
import json
from contextlib import suppress
from typing import Any, NamedTuple

from fastlin import __version__
from fastlin.io.filesystems import filesystem_of
from fastlin.io.filesystems.base import Status
from fastlin.io.filesystems.paths import without_login
from fastlin.io.sources import Source

_MAX_BYTES = 2**20


class Record(NamedTuple):
    """A small JSON file for one shard: its key, the shard's size and version, and its summary."""

    path: str
    key: str  # A digest of all that shapes the shard.

    def save(self, shard: Status | None, summary: Any) -> None:
        with filesystem_of(self.path).writing(self.path) as file:
            file.write(json.dumps([self.key, _stamp(shard), summary]).encode())

    def load(self, shard_path: str | None) -> Any:
        """The saved summary, or None if there is none, or the key or the shard has changed."""
        filesystem = filesystem_of(self.path)
        with suppress(OSError, ValueError, TypeError):
            with filesystem.stream(self.path) as file:
                key, stamp, summary = json.loads(file.read(_MAX_BYTES))
            shard = filesystem.status(shard_path) if shard_path else None
            if key == self.key and stamp == _stamp(shard):
                return summary
        return None

    def also_shaped_by(self, settings: object) -> "Record":
        return self._replace(key=_digest((self.key, settings)))


def _stamp(shard: Status | None) -> list[Any] | None:
    return [shard.size, shard.version] if shard else None


def record_of_run(records: list[Record | None], folder: str) -> Record | None:
    """One for what follows from all the inputs together, if each has a record."""
    keys = [record.key for record in records if record]
    if len(keys) < len(records):
        return None
    return Record(filesystem_of(folder).join(folder, ".fastlin/run"), _digest(keys))


def record_for(source: Source, folder: str, shard_name: str, settings: object) -> Record | None:
    """None for an input, such as a pipe, of which nothing would tell that it has changed."""
    files = source.documents() if source.is_folder() else [source]
    inputs = [(without_login(file.path), file.status()) for file in files]
    if any(status.version is None for _, status in inputs):
        return None
    key = _digest((__version__, settings, inputs, source.label))
    return Record(filesystem_of(folder).join(folder, f".fastlin/{_digest(shard_name)}"), key)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
