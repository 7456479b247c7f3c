"""Progress on a terminal. Long work reports its stages; nothing shows outside `shown`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def shown(verbose: bool) -> Iterator[None]:
    if not verbose or _display.get() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[note]}"),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


@contextmanager
def stage(name: str, total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the work done so far, and a note on it."""
    if (display := _display.get()) is None:
        yield lambda done, note: None
        return
    task = display.add_task(name, total=total, note="")
    try:
        yield lambda done, note: display.update(task, completed=done, note=note)
    finally:
        display.remove_task(task)


@contextmanager
def reading(name: str, size: int | None) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes each batch's rows and bytes."""
    start = time.perf_counter()
    all_rows = all_bytes = 0

    def advance(rows: int, consumed: int) -> None:
        nonlocal all_rows, all_bytes
        all_rows += rows
        all_bytes += consumed
        note = f"{all_rows:,} rows"
        if all_bytes:
            speed = all_bytes / 1e6 / (time.perf_counter() - start)
            note += f", {speed:,.0f} MB/s"
        report(all_bytes, note)

    with stage(name, size) as report:
        yield advance
