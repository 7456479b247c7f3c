"""Scoring a corpus into files that appear whole, in a run that can be resumed.

`score_shards` plans a job for each output, and hands those that aren't done to a runner, which
calls `run_job` for each: here, or on a cluster.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from fastlin.io.batch import Batch
from fastlin.io.corpus import MAX_PROBLEMS, Corpus, disk_size, first_pipe, sources_of
from fastlin.io.filesystems import filesystem_of
from fastlin.io.filesystems.local import status_from
from fastlin.io.filesystems.paths import as_path, is_url, shown
from fastlin.io.jobs.fraction import Cutoff, Quantiles, Remembered
from fastlin.io.jobs.plan import STDOUT, Job, plan_jobs, prepare_outputs
from fastlin.io.jobs.records import record_of_run
from fastlin.io.jobs.scoring import ScoreBatch, rank_job, scored_batches
from fastlin.io.jobs.together import ALONE, OnBatch, Workers, run_together
from fastlin.io.options import WriteOptions
from fastlin.io.writers.formats import write_rows
from fastlin.io.writers.tables import Scored
from fastlin.options import checked
from fastlin.threads import imap, thread_count

__all__ = [
    "Job",
    "OnBatch",
    "ScoreBatch",
    "Scored",
    "Summary",
    "run_here",
    "run_job",
    "score_shards",
]

_REMOTE_LOOKUPS = 16  # At once, since each mostly waits.
_REMEMBERED_ROWS = 2**24  # Of all jobs together, at 8 bytes each.


class Summary(NamedTuple):
    """The rows of all outputs, and how many outputs were `written` now or `reused` from before."""

    rows: int
    kept: int
    skipped: int
    problems: list[str]
    written: int
    reused: int
    threshold: float | None = None  # The one that was found, to keep a fraction.


# It calls `run_job` or `rank_job` on each job, and gives the results in order.
Runner = Callable[[Callable[..., Any], Sequence[Job], ScoreBatch], list[Any]]


def run_here(
    work: Callable[..., Any],
    jobs: Sequence[Job],
    score_batch: ScoreBatch,
    on_batch: OnBatch | None = None,
    n_jobs: int | None = 1,
) -> list[Any]:
    """Up to a job on each thread. A thread that waits on a pipe couldn't be stopped."""
    threads = 1 if any(first_pipe(job.corpus) for job in jobs) else thread_count(n_jobs)

    def run(job: Job, report: OnBatch | None, workers: Workers) -> Any:
        return work(job, score_batch, report, workers)

    return run_together(run, jobs, threads, on_batch)


def score_shards(
    corpus: Corpus,
    output: str | os.PathLike[str],
    score_batch: ScoreBatch,
    options: WriteOptions,
    scoring_key: str,
    on_batch: OnBatch | None = None,
    run: Runner | None = None,
    keep_fraction: float | None = None,
    n_jobs: int | None = 1,
) -> Summary:
    """Write the rows with their scores: to one file, to `"-"`, or to a folder, a shard for each.

    `scoring_key` stands for what `score_batch` does. A folder's shard is left as it is if the same
    input, options and scoring_key made it. To keep a fraction, every row is scored once beforehand.
    """
    output = as_path(output)
    jobs = plan_jobs(corpus, output, checked(options, WriteOptions), scoring_key)
    room = 0 if run else _REMEMBERED_ROWS  # Scores aren't sent to other processes.
    run = run or partial(run_here, on_batch=on_batch, n_jobs=n_jobs)
    cutoff = None
    if keep_fraction is not None:
        _refuse_pipes(corpus)
    prepare_outputs(jobs)
    if keep_fraction is not None:
        cutoff, remembered = _find_cutoff(jobs, output, score_batch, keep_fraction, run, room)
        jobs = [_with_cutoff(job, cutoff, remembered.get(job.number)) for job in jobs]
    reused, to_do = [], []
    earlier = imap(_earlier_summary, jobs, _REMOTE_LOOKUPS if is_url(output) else 1)
    for job, summary in zip(jobs, earlier, strict=True):
        if summary:
            reused.append(summary)
            if on_batch:
                on_batch(summary.rows, disk_size(job.corpus) or 0)
        else:
            to_do.append(job)
    if to_do and output != STDOUT:
        filesystem_of(output).check_writable(to_do[0].path)
    written = run(run_job, to_do, score_batch)
    return _total([*reused, *written])._replace(threshold=cutoff.score if cutoff else None)


def _refuse_pipes(corpus: Corpus) -> None:
    if pipe := first_pipe(corpus):
        raise ValueError(
            f"`keep_fraction` reads its input twice, and {shown(pipe.path)} can be read only once; "
            "save it to a file, or find a threshold on a sample and pass `threshold`"
        )


def _find_cutoff(
    jobs: list[Job], output: str, score_batch: ScoreBatch, fraction: float, run: Runner, room: int
) -> tuple[Cutoff, dict[int, Remembered]]:
    """A folder keeps it, so that a rerun needn't score the finished shards again.

    With it come each job's first scores, up to `room` of them in all.
    """
    if output != STDOUT:
        filesystem_of(output).check_writable(jobs[0].path)
    record = record_of_run([job.record for job in jobs], filesystem_of(output).absolute(output))
    record = record and record.also_shaped_by(fraction)
    if record and (saved := record.load(None)):
        return Cutoff(*saved), {}
    ranked = run(partial(rank_job, room=room // len(jobs)), jobs, score_batch)
    cutoff = Quantiles.joined(each.quantiles for each in ranked).cutoff(fraction)
    if record:
        record.save(None, cutoff)
    return cutoff, dict(enumerate(each.remembered for each in ranked))


def _with_cutoff(job: Job, cutoff: Cutoff, remembered: Remembered | None) -> Job:
    record = job.record and job.record.also_shaped_by((cutoff, job.number))
    return job._replace(cutoff=cutoff, record=record, remembered=remembered)


def _earlier_summary(job: Job) -> Summary | None:
    saved = job.record.load(job.path) if job.record else None
    return Summary(*saved)._replace(written=0, reused=1) if saved else None


def _total(summaries: list[Summary]) -> Summary:
    return Summary(
        rows=sum(each.rows for each in summaries),
        kept=sum(each.kept for each in summaries),
        skipped=sum(each.skipped for each in summaries),
        problems=[problem for each in summaries for problem in each.problems][:MAX_PROBLEMS],
        written=sum(each.written for each in summaries),
        reused=sum(each.reused for each in summaries),
    )


def run_job(
    job: Job, score_batch: ScoreBatch, on_batch: OnBatch | None = None, workers: Workers = ALONE
) -> Summary:
    """Write one output."""
    if job.path == STDOUT:
        return _score_into(sys.stdout.buffer, job, score_batch, on_batch, workers)
    filesystem = filesystem_of(job.path)
    with filesystem.writing(job.path) as file:
        summary = _score_into(file, job, score_batch, on_batch, workers)
        # A renamed file keeps its time. So the record can come first, and no shard lacks one.
        if job.record and not is_url(job.path):
            job.record.save(status_from(os.fstat(file.fileno())), summary)
    if job.record and is_url(job.path):
        job.record.save(filesystem.status(job.path), summary)
    return summary


def _score_into(
    file: BinaryIO, job: Job, score_batch: ScoreBatch, on_batch: OnBatch | None, workers: Workers
) -> Summary:
    """Another thread reads, the workers score, and this one writes."""
    corpus = job.corpus
    kept = 0

    def counted(pairs: Iterable[tuple[Batch, Scored]]) -> Iterator[tuple[Batch, Scored]]:
        nonlocal kept
        for batch, scored in pairs:
            kept += batch.rows if scored.keep is None else int(scored.keep.sum())
            yield batch, scored
            if on_batch:
                on_batch(batch.rows, batch.consumed)

    with closing(scored_batches(job, score_batch, workers)) as pairs:
        write_rows(file, counted(pairs), job.format, on_batch and partial(on_batch, 0, 0))
    file.flush()
    for source, size in zip(sources_of(corpus), job.input_sizes, strict=True):
        source.check_size(size)
    return Summary(corpus.rows, kept, corpus.skipped, corpus.problems, written=1, reused=0)
