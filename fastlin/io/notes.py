"""What a reading has to say beside its rows: the columns that it took, and its warnings."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

from fastlin.io.options import Column

_MOST = 8  # Of each kind. Thousands of shards may all have the same to say.


class ColumnsRead(NamedTuple):
    """Columns by name or, where they have none, by number from 1. `_asdict()` is fit for JSON."""

    text: list[Column]
    label: list[Column]


class Notes:
    """They can be sent to another process, so that a cluster's user hears what its workers read."""

    def __init__(self) -> None:
        self.columns: list[ColumnsRead] = []  # The different choices, in the order of the files.
        self.warnings: list[str] = []

    def add_columns(self, columns: ColumnsRead) -> None:
        if columns not in self.columns and len(self.columns) < _MOST:
            self.columns.append(columns)

    def warn(self, message: str) -> None:
        if message not in self.warnings and len(self.warnings) < _MOST:
            self.warnings.append(message)
        warnings.warn(message, stacklevel=1)

    @classmethod
    def heard(cls, parts: Iterable["Notes"]) -> "Notes":
        """Join those of readings elsewhere, and give their first warnings again here."""
        notes = cls()
        for part in parts:
            for columns in part.columns:
                notes.add_columns(columns)
            for message in part.warnings:
                if message not in notes.warnings and len(notes.warnings) < _MOST:
                    notes.warn(message)
        return notes
