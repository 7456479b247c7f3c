"""Writes chosen rows of a corpus, each with its file, its place there and its text."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.io.arrays import Ints
from fastlin.io.batch import Batch
from fastlin.io.corpus import Corpus, first_pipe, placed_batches, sources_of
from fastlin.io.files import writing
from fastlin.io.filesystems.paths import as_path, shown
from fastlin.io.jobs.plan import named_format, refuse_inside_inputs
from fastlin.io.writers.formats import write_rows
from fastlin.io.writers.tables import Scored

_BATCH_ROWS = 256  # Few enough that even long texts fit an Arrow column.
_BREAKS_TSV = re.compile("[\t\r\n]")


def check_listing(corpus: Corpus, output: str) -> None:
    """Fail before the work, not after it."""
    named_format(output)
    refuse_inside_inputs(sources_of(corpus), [as_path(output)])
    if pipe := first_pipe(corpus):
        raise ValueError(f"`mistakes` reads {shown(pipe.path)} twice; save it to a file first")


def write_listing(
    corpus: Corpus, numbers: Ints, columns: dict[str, list[Any]], output: str, numeric: bool
) -> None:
    """`numbers` count from 0 through the rows of a labelled reading. `columns` go beside them."""
    order = np.argsort(numbers)
    wanted = numbers[order]
    found: list[tuple[str, int, str]] = []
    first = 0
    for batch, files, places in placed_batches(corpus, numeric):
        start, stop = np.searchsorted(wanted, [first, first + batch.rows])
        for row in (wanted[start:stop] - first).tolist():
            text = "" if batch.texts is None else batch.texts[row].as_py()
            found.append((files[row], int(places[row]), text))
        first += batch.rows
    if first != corpus.rows:
        raise ValueError("the input changed during the run; use files that stay as they are")

    listed = [found[at] for at in np.argsort(order)]
    added = {name: pa.array(values) for name, values in columns.items()}
    cells = chain(*listed, *columns.values())
    quoted = any(isinstance(cell, str) and _BREAKS_TSV.search(cell) for cell in cells)
    with writing(output) as file:
        write_rows(file, _as_batches(listed, added), named_format(output, quoted))


def _as_batches(
    rows: list[tuple[str, int, str]], added: dict[str, pa.Array]
) -> Iterator[tuple[Batch, Scored]]:
    schema = pa.schema({"file": pa.string(), "row": pa.int64(), "text": pa.string()})
    for start in range(0, max(len(rows), 1), _BATCH_ROWS):
        part = slice(start, start + _BATCH_ROWS)
        records = [dict(zip(schema.names, row, strict=True)) for row in rows[part]]
        table = pa.Table.from_pylist(records, schema)
        scored = Scored({name: column[part] for name, column in added.items()})
        yield Batch(table["text"].combine_chunks(), columns=table), scored
