"""Working ahead of whoever takes the results, who still meets them and any error in order."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Generic, TypeVar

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
    made = UntilError(items)
    yield from imap(function, made, n_jobs)
    made.raise_any()


class UntilError(Generic[T]):
    """Items that end at an error, which waits to be raised."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items
        self._errors: list[Exception] = []

    def __iter__(self) -> Iterator[T]:
        try:
            yield from self._items
        except Exception as error:
            self._errors.append(error)

    def raise_any(self) -> None:
        if self._errors:
            raise self._errors.pop()
