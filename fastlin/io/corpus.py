"""A corpus on disk, read in batches."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch, Request
from fastlin.io.options import Column, ReadOptions
from fastlin.io.readers.cleaning import Cleaner
from fastlin.io.readers.formats import named_format, parse
from fastlin.io.sources import Paths, Source, find_sources
from fastlin.io.streams import STDIN, shown
from fastlin.options import checked
from fastlin.threads import executor

__all__ = ["Batch", "Corpus", "batches", "disk_size", "options_of", "read", "shards", "sources_of"]

T = TypeVar("T")
MAX_PROBLEMS = 5
_AHEAD = 3


class Corpus:
    """Files to train on or to score. Iterating yields `(texts, labels)`, a batch at a time.

    `rows`, `skipped` and `problems` (the first few skipped rows) describe the latest iteration.
    """

    def __init__(
        self, sources: Sequence[Source], options: ReadOptions, label_type: Any = None
    ) -> None:
        self._sources = list(sources)
        self._options = options
        self._label_type = label_type  # Settled by earlier files, if these are part of a corpus.
        self._drained = False
        self.rows = self.skipped = 0
        self.problems: list[str] = []

    def __repr__(self) -> str:
        more = f" and {len(self._sources) - 1:,} more" if len(self._sources) > 1 else ""
        return f"<Corpus of {shown(self._sources[0].path)}{more}>"

    def __iter__(self) -> Iterator[tuple[Any, list[Any] | None]]:
        single = self._options.label_separator is None
        for batch in batches(self, labelled=None):
            labels = batch.labels
            if labels is not None and pa.types.is_list(labels.type):
                single = single and bool((np.diff(arrays.offsets(labels)) == 1).all())
                labels = labels.flatten() if single else labels
            if batch.rows:
                yield _inputs(batch), None if labels is None else labels.to_pylist()


def _inputs(batch: Batch) -> Any:
    if batch.matrix is None:
        return batch.texts and batch.texts.to_pylist()
    from scipy.sparse import csr_matrix

    indptr, indices, values = batch.matrix
    return csr_matrix((values, indices, indptr), (batch.rows, int(indices.max(initial=0)) + 1))


def read(
    paths: Paths,
    *,
    text: Column | Sequence[Column] | None = None,
    label: Column | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    header: bool | None = None,
    label_separator: str | None = None,
    skip_bad_rows: bool = False,
) -> Corpus:
    """Open files, folders or globs as one corpus, which is read only as it is used.

    `text` and `label` are columns, by name or by number from 1; by default they are found by their
    usual names. `format` is csv, tsv, jsonl, parquet, fasttext, lines, folders or libsvm; by
    default the files tell. `"-"` is standard input. A bad row raises `ValueError`, unless
    `skip_bad_rows` is set.
    """
    options = ReadOptions(
        text=text,
        label=label,
        format=format,
        encoding=encoding,
        quoted=quoted,
        header=header,
        label_separator=label_separator,
        skip_bad_rows=skip_bad_rows,
    )
    options = checked(options, ReadOptions)
    return Corpus(find_sources(paths, format), options)


def sources_of(corpus: Corpus) -> list[Source]:
    return corpus._sources


def options_of(corpus: Corpus) -> ReadOptions:
    return corpus._options


def shards(corpus: Corpus) -> list[Corpus]:
    """A corpus for each file, which another process can read wherever it runs."""
    return [
        Corpus(
            [it if it.path == STDIN else it._replace(path=os.path.abspath(it.path))],
            corpus._options,
        )
        for it in corpus._sources
    ]


def disk_size(corpus: Corpus) -> int | None:
    """What the batches' `consumed` will add up to, or None if a pipe hides it."""
    sizes = [source.size() for source in corpus._sources]
    return None if None in sizes else sum(filter(None, sizes))


def ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make the next few items on another thread while the caller works on this one."""
    with closing(items):
        thread = executor(1, "fastlin-io")
        try:
            coming = [thread.submit(next, items, None) for _ in range(_AHEAD)]
            while (item := coming.pop(0).result()) is not None:
                coming.append(thread.submit(next, items, None))
                yield item
        finally:
            thread.shutdown(cancel_futures=True)


def batches(
    corpus: Corpus, *, labelled: bool | None, columns: bool = False
) -> Generator[Batch, None, None]:
    """Read every file. A batch is never empty, except to show the `columns` of an empty file."""
    pipes = [it for it in corpus._sources if it.is_pipe()]
    if pipes and corpus._drained:
        raise ValueError(f"{shown(pipes[0].path)} can be read only once; save it to a file first")
    corpus._drained = True
    corpus.rows = corpus.skipped = 0
    corpus.problems = []
    found = _read(corpus._sources, Request(corpus._options, labelled, columns), corpus._label_type)
    consumed = 0
    # A thread that waits on a pipe can't be stopped, and would keep the process from ending.
    with closing(found if pipes else ahead(found)) as found:
        for batch, skipped, problems in found:
            corpus.rows += batch.rows
            corpus.skipped += skipped
            corpus.problems += problems[: MAX_PROBLEMS - len(corpus.problems)]
            consumed += batch.consumed
            if batch.rows or columns:
                yield batch._replace(consumed=consumed)
                consumed = 0


def _read(
    sources: list[Source], request: Request, label_type: Any
) -> Generator[tuple[Batch, int, list[str]], None, None]:
    cleaner = Cleaner(request.options.label_separator, label_type)
    for source in sources:
        unit = "row" if named_format(source, request) == "parquet" else "line"
        position = 0
        for parsed in parse(source, request):
            batch, faults = cleaner.clean(parsed)
            problems = [
                f"{shown(source.path)}, {parsed.names[at] if parsed.names else f'{unit} {at}'}: "
                + faults[at]
                for at in sorted(faults)[:MAX_PROBLEMS]
            ]
            if problems and not request.options.skip_bad_rows:
                raise ValueError(f"{problems[0]}, or pass `skip_bad_rows=True`")
            yield batch._replace(consumed=parsed.position - position), len(faults), problems
            position = parsed.position
