"""Opening what a command names, and making sure that its output is safe to write."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import fastlin
from fastlin.cli.flags import chosen
from fastlin.cli.output import announce_compiling
from fastlin.cli.stdio import allow_closed_stdout
from fastlin.io.filesystems import filesystem_of, holder_of
from fastlin.io.filesystems.local import file_identity
from fastlin.io.filesystems.paths import as_path, shown
from fastlin.io.options import ReadOptions

if TYPE_CHECKING:
    from fastlin.io.corpus import Corpus


def open_corpus(
    files: list[str] | None,
    given: dict[str, Any],
    *,
    classes: list[str] | None = None,
    model: "fastlin.Model | None" = None,
) -> "Corpus":
    """Files, or the groups of `--class`. For a `model`, they are read by its text columns."""
    if bool(files) == bool(classes):
        raise typer.BadParameter("give either FILE..., or --class LABEL=PATH for each class")
    corpus = fastlin.read(files or _groups(classes or []), **chosen(ReadOptions, given))
    if model is None:
        return corpus
    from fastlin.model.batches import as_trained
    from fastlin.model.model import predictor_of

    return as_trained(predictor_of(model), corpus)


def _groups(classes: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for each in classes:
        label, _, path = each.partition("=")
        if not (label.strip() and path) or "://" in label:
            raise ValueError(f"--class takes LABEL=PATH, such as good=wiki/, not {shown(each)}")
        groups.setdefault(label.strip(), []).append(os.path.expanduser(path))  # No shell has.
    return groups


def open_model(path: str | Path, n_jobs: int | None = None) -> "fastlin.Model":
    announce_compiling()
    return fastlin.load(path, n_jobs=n_jobs)


def open_cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    from fastlin.cluster import connect

    return connect(address)


def check_output(output: str | Path, *inputs: "Corpus | str | Path | None") -> None:
    """Fail before the work, not after it."""
    path = as_path(output)
    if path == "-":
        raise ValueError("this output can't go to stdout; name a file")
    if not path:
        raise ValueError("the output's name is empty; name a file")
    _refuse_inputs(path, *inputs)
    filesystem_of(path).check_writable(path)
    allow_closed_stdout()


def check_rows_output(output: str | None, corpus: "Corpus", model: str | Path) -> None:
    """What the plan of the jobs can't check, since it knows neither the model nor the shell."""
    if output not in (None, "-"):
        _refuse_inputs(as_path(output), model)
        allow_closed_stdout()
    elif (stdout := file_identity(1)) and stdout in _identities(corpus, model):
        raise ValueError("standard output goes to a file that is an input; choose another")


def _refuse_inputs(output: str, *inputs: "Corpus | str | Path | None") -> None:
    identity = filesystem_of(output).identity(output)
    if identity and identity in _identities(*inputs):
        raise ValueError(f"{shown(output)} is also an input; choose another name for the output")


def _identities(*inputs: "Corpus | str | Path | None") -> Iterator[object]:
    from fastlin.io.corpus import sources_of

    for each in filter(None, inputs):
        if isinstance(each, str | Path):
            yield holder_of(as_path(each)).identity(as_path(each))
            continue
        for source in sources_of(each):
            for file in source.documents() if source.is_folder() else [source]:
                yield file.filesystem.identity(file.path)
