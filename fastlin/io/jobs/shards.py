"""Scoring a corpus into files that appear whole, in a run that can be resumed."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import BinaryIO, NamedTuple

from fastlin.atomic import replacing
from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.corpus import MAX_PROBLEMS, Corpus, ahead, batches, disk_size
from fastlin.io.jobs.plan import STDOUT, Job, earlier_result, note_done, plan, prepare
from fastlin.io.options import WriteOptions
from fastlin.io.writers.formats import write
from fastlin.io.writers.tables import Scored
from fastlin.options import checked

__all__ = ["Job", "Scored", "Summary", "run_here", "score_shards", "work"]

Scorer = Callable[[Batch], Scored]  # It may have `row_bytes`, the most that it adds to a row.
OnBatch = Callable[[int, int], object]  # Rows, and bytes on disk.

_ADDED_BYTES = 2**27  # Even when escaped, far below the 2 GiB of an Arrow column.


class Summary(NamedTuple):
    """The rows of all outputs, and how many outputs were `written` now or `reused` from before."""

    rows: int
    kept: int
    skipped: int
    problems: list[str]
    written: int
    reused: int


Work = Callable[[Job, Scorer], Summary]
Runner = Callable[[Work, Sequence[Job], Scorer], Iterable[Summary]]


def run_here(work: Work, jobs: Sequence[Job], scorer: Scorer) -> Iterator[Summary]:
    return (work(job, scorer) for job in jobs)


def _rows_at_once(batch: Batch, scorer: Scorer) -> int:
    """Scores, and in JSON the columns' names, can make short rows thousands of times longer."""
    names = [] if batch.columns is None else batch.columns.column_names
    added: int = getattr(scorer, "row_bytes", 1) + sum(len(name) + 8 for name in names)
    return max(1, _ADDED_BYTES // added)


def _scored(corpus: Corpus, scorer: Scorer) -> Generator[tuple[Batch, Scored], None, None]:
    """An input with no rows gives one empty batch, so that its output has the usual columns."""
    empty, consumed = Batch(arrays.from_bytes([])), 0
    with closing(batches(corpus, labelled=False, columns=True)) as found:
        for batch in found:
            consumed += batch.consumed
            if batch.rows:
                for part in batch._replace(consumed=consumed).parts(_rows_at_once(batch, scorer)):
                    yield part, scorer(part)
                consumed = 0
            else:
                empty = batch
    if corpus.rows == 0:
        yield empty._replace(consumed=consumed), scorer(empty)


def _fill(file: BinaryIO, job: Job, scorer: Scorer, on_batch: OnBatch | None) -> Summary:
    corpus, kept = job.corpus, 0

    def counted(rows: Iterable[tuple[Batch, Scored]]) -> Iterator[tuple[Batch, Scored]]:
        nonlocal kept
        for batch, scored in rows:
            kept += batch.rows if scored.keep is None else int(scored.keep.sum())
            yield batch, scored
            if on_batch:
                on_batch(batch.rows, batch.consumed)

    scored = _scored(corpus, scorer)
    with closing(scored if disk_size(corpus) is None else ahead(scored)) as rows:
        write(file, counted(rows), job.target, job.options)
    file.flush()
    return Summary(corpus.rows, kept, corpus.skipped, corpus.problems, 1, 0)


def work(job: Job, scorer: Scorer, on_batch: OnBatch | None = None) -> Summary:
    """Write one output. Reading, scoring and writing each have a thread."""
    if job.path == STDOUT:
        return _fill(sys.stdout.buffer, job, scorer, on_batch)
    with replacing(job.path) as file:
        summary = _fill(file, job, scorer, on_batch)
        note_done(job, os.fstat(file.fileno()), summary)
    return summary


def score_shards(
    corpus: Corpus,
    output: str | os.PathLike[str],
    scorer: Scorer,
    options: WriteOptions,
    fingerprint: str,
    on_batch: OnBatch | None = None,
    run: Runner = run_here,
) -> Summary:
    """Write the rows with their scores: to one file, to `"-"`, or to a folder, a shard for each.

    A folder's shard is left as it is if the same input, options and `fingerprint` made it.
    """
    jobs = plan(corpus, os.fspath(output), checked(options, WriteOptions), fingerprint)
    prepare(jobs)
    results, missing = [], []
    for job in jobs:
        if earlier := earlier_result(job):
            results.append(Summary(*earlier)._replace(written=0, reused=1))
            if on_batch:
                on_batch(results[-1].rows, disk_size(job.corpus) or 0)
        else:
            missing.append(job)
    results += run(partial(work, on_batch=on_batch) if run is run_here else work, missing, scorer)
    rows, kept, skipped, problems, written, reused = zip(*results, strict=True)
    first = [problem for some in problems for problem in some][:MAX_PROBLEMS]
    return Summary(sum(rows), sum(kept), sum(skipped), first, sum(written), sum(reused))
