"""One thread pool for the process. Kernels release the GIL, so Python threads use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from fastlin.machine import usable_cores

T = TypeVar("T")
R = TypeVar("R")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core up to OMP_NUM_THREADS, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = usable_cores()
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(cap))) if cap.isdecimal() else cores


def _run_now(call: Callable[[], R]) -> Future[R]:
    """Run on this thread. An error waits in the future, so that the first fault is the one told."""
    future: Future[R] = Future()
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)
    return future


class _Pool(Executor):
    """A thread pool that leaves the work to its callers once the main thread has returned.

    From then on Python's own pool takes no work, and can't even be imported, though other threads
    and `atexit` functions still run.
    """

    def __init__(self, threads: int, name: str) -> None:
        self._threads: Executor | None = None
        with suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            self._threads = ThreadPoolExecutor(threads, thread_name_prefix=name)

    def submit(self, function: Callable[..., R], /, *arguments: Any, **options: Any) -> Future[R]:
        call = partial(function, *arguments, **options)
        if self._threads is not None:
            try:
                return self._threads.submit(call)
            except RuntimeError as error:
                # With any other error, such as a thread that can't start, the call is in the queue.
                if not str(error).startswith("cannot schedule new futures"):
                    raise
            self._threads.shutdown()  # Earlier calls finish first: one thread promises their order.
        return _run_now(call)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._threads is not None:
            self._threads.shutdown(wait, cancel_futures=cancel_futures)


def executor(threads: int, name: str) -> Executor:
    return _Pool(threads, name)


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
            self.future = _run_now(self._call)


def _first_result(pending: deque[_Job[T, R]]) -> R:
    for job in pending:
        if not pending[0].future.done():
            job.take_over()
    return pending.popleft().future.result()


def threads_within(results: int) -> int:
    """The most threads on which `imap` works ahead by no more than so many results."""
    return max(1, (results - 2) // 2)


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
