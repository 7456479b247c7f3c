"""Running several jobs at once, so that a failure is told as if they had run in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, wait
from math import ceil
from threading import Lock
from typing import TypeVar

from fastlin.io.ahead import UntilError
from fastlin.threads import executor

T = TypeVar("T")
R = TypeVar("R")

# It is told how many rows were scored, and their bytes on disk.
OnBatch = Callable[[int, int], object]

_MOST_AT_ONCE = 128  # Each job has up to four files open, and a process may often have 1,024.


class Workers:
    """Threads that the running jobs share equally, so the last job to run has them all."""

    def __init__(self, threads: int, jobs: int = 1) -> None:
        self.threads = threads
        self.unfinished_jobs = jobs
        self.pool = executor(threads, "fastlin-worker")

    @property
    def share(self) -> int:
        running = min(self.unfinished_jobs, _MOST_AT_ONCE)
        return ceil(self.threads / max(1, running))

    @property
    def parsers(self) -> int:
        """For one job. Parsing takes less time than scoring, and each parser holds pieces."""
        return max(1, self.share // 2)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """Like `in_order`, but all jobs together hold only about two items for each thread."""
        if self.threads == 1:
            yield from map(function, items)
            return
        pending: deque[Future[R]] = deque()
        made = UntilError(items)
        try:
            for item in made:
                pending.append(self.pool.submit(function, item))
                while len(pending) > self.share:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])
        made.raise_any()


ALONE = Workers(threads=1)  # The job's own thread does the work.


def run_together(
    work: Callable[[T, OnBatch | None, Workers], R],
    jobs: Sequence[T],
    threads: int,
    on_batch: OnBatch | None,
) -> list[R]:
    """Each job's result. `work` must report every batch, which is where a job can be stopped.

    When a job fails, those after it stop and those before it finish, so the error that is raised is
    always that of the first bad job. Ctrl-C stops them all.
    """
    workers = Workers(threads, len(jobs))
    if threads == 1 or len(jobs) <= 1:
        with workers.pool:
            return [work(job, on_batch, workers) for job in jobs]
    lock = Lock()
    wanted = len(jobs)  # The jobs from this one on are to stop.

    def stop_from(number: int) -> None:
        nonlocal wanted
        with lock:
            wanted = min(wanted, number)

    def run(number: int, job: T) -> R:
        def report(rows: int, consumed: int) -> None:
            if number >= wanted:
                raise CancelledError
            if on_batch:
                with lock:
                    on_batch(rows, consumed)

        if number >= wanted:
            raise CancelledError
        try:
            return work(job, report, workers)
        except BaseException:
            stop_from(number)
            raise
        finally:
            with lock:
                workers.unfinished_jobs -= 1

    with workers.pool, executor(min(threads, _MOST_AT_ONCE), "fastlin-job") as pool:
        try:
            futures = [pool.submit(run, number, job) for number, job in enumerate(jobs)]
            return [future.result() for future in futures]
        finally:
            stop_from(0)
