"""What commands print. Results go to stdout and everything else to stderr, with no escapes."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from fastlin.cli.stdio import discard
from fastlin.cli.wording import options_as_flags
from fastlin.escapes import printable


def say(message: str) -> None:
    try:
        print(printable(options_as_flags(message)), file=sys.stderr, flush=True)
    except OSError:  # A warning that nobody can hear must not end the work.
        discard(2)


def show(result: Any, as_json: bool, text: str) -> None:
    print(json.dumps(result) if as_json else text)


def table(rows: Sequence[Sequence[Any]], numbers: bool = True) -> str:
    """Align columns: the first to the left, and the others to the right if they are `numbers`."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if column and numbers else cell + space

    return "\n".join("  ".join(map(pad, range(len(row)), row)).rstrip() for row in cells)


def report_skipped(source: Any) -> None:
    if source.skipped:
        rows = "row" if source.skipped == 1 else "rows"
        say(f"warning: skipped {source.skipped:,} bad {rows}:")
        for problem in source.problems:
            say(f"  {problem}")


def announce_compiling() -> None:
    """Say why the first run is slow, if a kernel turns out not to be in the cache."""
    from fastlin.kernels.compile import on_first_compile

    message = "Compiling kernels for this CPU. They are cached, so later runs start at once."
    on_first_compile(lambda: say(message))
