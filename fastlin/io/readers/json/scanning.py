"""The usual JSON lines, read by a kernel in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.kernels.json.lines import SPARE_BYTES, TOP, Found, Wanted, copy_values, scan_lines
from fastlin.kernels.json.values import QUOTE, UNUSUAL

Keys = tuple[str, ...]

_FIELD_BYTES = len('"":0,')  # The least that a field takes beside its name.


class Scanned(NamedTuple):
    columns: dict[Keys, pa.Array]
    objects: pa.Array  # They lie in the piece, each with the white space that follows it.
    row_lines: Ints  # Counted from 0.
    lines: int


class Scanner:
    """Takes texts that are strings, and labels that are all strings, numbers or booleans."""

    def __init__(self, texts: Sequence[Keys], labels: Sequence[Keys], numeric: bool) -> None:
        self._texts = texts
        self._labels = labels
        self._numeric = numeric
        ways = (keys[:depth] for keys in (*texts, *labels) for depth in range(1, len(keys) + 1))
        self._fields = {keys: number for number, keys in enumerate(dict.fromkeys(ways))}
        names = [keys[-1].encode(errors="surrogatepass") for keys in self._fields]
        self._wanted = Wanted(
            names=np.frombuffer(b"".join(names), np.uint8),
            offsets=np.cumsum([0, *map(len, names)], dtype=np.int64),
            parents=np.array([self._fields.get(keys[:-1], TOP) for keys in self._fields], np.int64),
            text=self._fields[texts[0]],
        )
        self._least_row_bytes = sum(len(name) + _FIELD_BYTES for name in names)

    def scan(self, piece: memoryview) -> Scanned | None:
        """None if any line is unusual, as every bad one is."""
        data = np.frombuffer(piece.toreadonly(), np.uint8)
        room = len(piece) // self._least_row_bytes + 1
        places = arrays.pooled(room * len(self._fields), np.int32).reshape(room, -1)
        found = Found(places, *arrays.pooled(3 * room, np.int32).reshape(3, room))
        texts = arrays.pooled(len(piece) + SPARE_BYTES, np.uint8)
        rows, lines = scan_lines(data, self._wanted, found, texts)
        if rows in (UNUSUAL, 0):
            return None
        offsets = found.text_offsets[: rows + 1]
        columns = {self._texts[0]: arrays.strings(texts[: offsets[-1]], offsets)}
        for keys in (*self._texts[1:], *self._labels):
            column = self._column(data, places[:rows], keys)
            if column is None:
                return None
            columns[keys] = column
        objects = arrays.strings(piece, found.starts[: rows + 1])
        return Scanned(columns, objects, found.lines[:rows].astype(np.int64), lines)

    def _column(self, data: arrays.Bytes, places: Ints, keys: Keys) -> pa.Array | None:
        field = self._fields[keys]
        offsets = np.empty(len(places) + 1, np.int32)
        content = arrays.pooled(len(data) + SPARE_BYTES, np.uint8)
        if not copy_values(data, places, field, offsets, content):
            return None
        values = arrays.strings(content[: offsets[-1]].tobytes(), offsets)
        first = data[places[0, field]]
        if first == QUOTE:
            return values
        if keys in self._texts:
            return None
        return self._typed(values, are_words=first > ord("9"))

    def _typed(self, labels: pa.Array, are_words: bool) -> pa.Array | None:
        if are_words and arrays.lengths(labels).min() < len("true"):
            return None  # Arrow would take 0 and 1 for booleans too.
        kind = pa.float64() if self._numeric else pa.bool_() if are_words else pa.int64()
        try:
            return labels.cast(kind)
        except pa.ArrowInvalid:
            return None


scanner = lru_cache(Scanner)
