"""Opening what a command names, and making sure that its output is safe to write."""

import errno
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastlin
from fastlin.atomic import check_writable
from fastlin.cli.flags import chosen
from fastlin.cli.output import announce_compiling
from fastlin.io.options import ReadOptions

if TYPE_CHECKING:
    from fastlin.io.corpus import Corpus


def open_corpus(files: list[str], given: dict[str, Any]) -> "Corpus":
    return fastlin.read(files, **chosen(ReadOptions, given))


def open_model(path: Path, n_jobs: int | None = None) -> "fastlin.Model":
    announce_compiling()
    return fastlin.load(path, n_jobs=n_jobs)


def open_cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    from fastlin.cluster import connect

    return connect(address)


def check_output(output: Path, *inputs: "Corpus | Path | None") -> None:
    """Fail before the work, not after it."""
    from fastlin.io.corpus import sources_of

    if str(output) == "-":
        raise ValueError("this output can't go to stdout; name a file")
    if output.is_dir() or not output.absolute().parent.is_dir():
        code = errno.EISDIR if output.is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), str(output if output.is_dir() else output.parent))
    for each in filter(None, inputs) if output.exists() else ():
        paths = [each] if isinstance(each, Path) else [Path(it.path) for it in sources_of(each)]
        if any(path.exists() and output.samefile(path) for path in paths):
            raise ValueError(f"{output} is also an input; choose another name for the output")
    check_writable(output)


def check_rows_output(output: str, model: Path) -> None:
    """The plan of the jobs checks the rest, since it knows the shards."""
    if Path(output).is_file():
        check_output(Path(output), model)
