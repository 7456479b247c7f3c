"""One thread pool for the process. Kernels release the GIL, so Python threads use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import chain, islice
from typing import TypeVar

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


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fastlin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.


def imap(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> Iterator[R]:
    """Yield `function(item)` in order, working a few items ahead on the pool.

    `items` is consumed in the calling thread. `function` must not call `imap` with threads.
    """
    items = iter(items)
    head = list(islice(items, 2))
    threads = thread_count(n_jobs) if len(head) == 2 else 1
    items = chain(iter(head), items)
    del head  # Items can be large: let each go when its work is done.
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def each(function: Callable[[T], object], items: Iterable[T], n_jobs: int | None) -> None:
    """Call `function` on every item, for its effect."""
    deque(imap(function, items, n_jobs), maxlen=0)


def meanwhile(function: Callable[[], R], n_jobs: int | None) -> Callable[[], R]:
    """Start a call on the pool if there is one, and return a function that gives its result."""
    threads = thread_count(n_jobs)
    return function if threads == 1 else _pool(threads).submit(function).result
