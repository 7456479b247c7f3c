"""Standard input, output and error, any of which the shell may have closed."""

import errno
import io
import os
import sys
from typing import Any, NoReturn


class _Closed(io.RawIOBase):
    """Stands for a closed stream, so that using it gives a message and not using it is fine."""

    def __init__(self, name: str) -> None:
        self._name = name

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def _fail(self, data: Any = None, /) -> NoReturn:
        raise OSError(errno.EBADF, f"{self._name} is closed")

    readinto = read1 = write = _fail


def set_up_stdio() -> None:
    """Python leaves None for a closed stream."""
    if sys.stdin is None:
        sys.stdin = _closed("standard input")
    if sys.stdout is None:
        sys.stdout = _closed("standard output")
    else:  # Under PYTHONUNBUFFERED, Python's own ignores a write that a full disk cuts short.
        sys.stdout = open(1, "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", errors="backslashreplace")  # noqa: SIM115


def _closed(name: str) -> Any:
    import socket

    # The next file to be opened would get the free descriptor, and with it whatever is meant for
    # the stream. An unconnected socket holds the place, and can't be opened as /dev/stdout either.
    socket.socket().detach()
    raw: Any = _Closed(name)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def allow_closed_stdout() -> None:
    """For a command whose result is a file, and which prints only a summary."""
    if isinstance(getattr(sys.stdout, "buffer", None), _Closed):
        sys.stdout = open(os.devnull, "w", errors="backslashreplace")  # noqa: SIM115


def discard(descriptor: int) -> None:
    """Send the rest of a stream that has failed nowhere. Python flushes it again as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
