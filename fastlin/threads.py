"""One thread pool for the process. Kernels release the GIL, so Python threads use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import chain, islice
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core up to OMP_NUM_THREADS, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(cap))) if cap.isdecimal() else cores


def executor(threads: int, name: str) -> Executor:
    return ThreadPoolExecutor(threads, thread_name_prefix=name)


@cache
def _pool(threads: int) -> Executor:
    return executor(threads, "fastlin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.


class _Job(Generic[T, R]):
    """A call that waits for the pool, unless the caller gets to it first."""

    def __init__(self, pool: Executor, function: Callable[[T], R], item: T) -> None:
        self._call = partial(function, item)
        self.future = pool.submit(self._call)

    def take_over(self) -> None:
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self._call())
            except Exception as error:  # It must wait its turn, so that the first fault is told.
                self.future.set_exception(error)


def _first_result(pending: deque[_Job[T, R]]) -> R:
    for job in pending:
        if not pending[0].future.done():
            job.take_over()
    return pending.popleft().future.result()


def imap(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> Iterator[R]:
    """Yield `function(item)` in order, working a few items ahead.

    The caller is one of the threads: it consumes `items`, and takes a job instead of waiting for
    one. A thread more than there are cores would leave one idle whenever the caller is put aside.
    """
    items = iter(items)
    head = list(islice(items, 2))
    threads = thread_count(n_jobs) if len(head) == 2 else 1
    items = chain(iter(head), items)
    del head  # Items can be large: let each go when its work is done.
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[_Job[T, R]] = deque()
    try:
        for item in items:
            pending.append(_Job(_pool(threads - 1), function, item))
            if len(pending) > 2 * threads + 2:
                yield _first_result(pending)
        while pending:
            yield _first_result(pending)
    finally:
        wait([job.future for job in pending if not job.future.cancel()])


def each(function: Callable[[T], object], items: Iterable[T], n_jobs: int | None) -> None:
    """Call `function` on every item, for its effect."""
    deque(imap(function, items, n_jobs), maxlen=0)
