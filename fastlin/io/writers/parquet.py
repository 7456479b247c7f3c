"""Scored rows as Parquet."""

import io
from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from fastlin.io.writers.tables import OutputBatch

_ROW_GROUP_BYTES = 2**25


class KeptOpen(io.RawIOBase):
    """Arrow closes the file that it writes to; this one is its owner's to close."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


def write_parquet(file: BinaryIO, batches: Iterable[OutputBatch]) -> None:
    import pyarrow.parquet as pq  # It is slow to import.

    tables = map(_table, batches)
    first = next(tables)
    row_group: list[pa.Table] = []
    size = 0
    with pq.ParquetWriter(KeptOpen(file), first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            row_group.append(table.cast(first.schema))
            size += row_group[-1].nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(row_group))
                row_group.clear()
                size = 0
        if any(table.num_rows for table in row_group):
            writer.write_table(pa.concat_tables(row_group))


def _table(batch: OutputBatch) -> pa.Table:
    return pa.table({name: values.array for name, values in batch.columns().items()})
