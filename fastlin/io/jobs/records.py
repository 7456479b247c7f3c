"""The records by which a rerun knows the shards that an earlier run finished."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastlin import __version__
from fastlin.atomic import replacing
from fastlin.io.sources import Source, documents


class Record(NamedTuple):
    """A small JSON file for one shard: its key, the shard's size and time, and its summary."""

    path: str
    key: str  # A digest of all that shapes the shard.

    def save(self, shard: os.stat_result, summary: Any) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps([self.key, _stamp(shard), summary]).encode())

    def load(self, shard_path: str) -> Any:
        """The saved summary, or None if there is none, or the key or the shard has changed."""
        with suppress(OSError, ValueError, TypeError):
            key, stamp, summary = json.loads(Path(self.path).read_bytes())
            if key == self.key and stamp == _stamp(os.stat(shard_path)):
                return summary
        return None


def record_for(source: Source, folder: str, shard_name: str, settings: object) -> Record | None:
    """None for a pipe, which may hold something else next time."""
    if source.is_pipe():
        return None
    files = list(documents(source.path)) if os.path.isdir(source.path) else [Path(source.path)]
    inputs = [(str(file), _stamp(file.stat())) for file in files]
    key = _digest((__version__, settings, inputs, source.label))
    return Record(os.path.join(folder, ".fastlin", _digest(shard_name)), key)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]
