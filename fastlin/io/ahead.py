"""Working ahead of whoever takes the results, who still meets them and any error in order."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from fastlin.threads import executor, imap, thread_count

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 3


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


def in_order(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> Iterator[R]:
    """Like `imap`, but an error in making an item waits for the results of those before it.

    One thread takes no item early, so it suits a pipe.
    """
    if thread_count(n_jobs) == 1:
        yield from map(function, items)
        return
    errors: list[Exception] = []

    def until_error() -> Iterator[T]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    yield from imap(function, until_error(), n_jobs)
    if errors:
        raise errors.pop()
