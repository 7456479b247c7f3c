"""The command that scores rows."""

import hashlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fastlin import progress
from fastlin.cli.flags import Json, ModelFile, Scheduler, Threads, chosen, flag, with_flags
from fastlin.cli.inputs import check_output, open_cluster, open_corpus, open_model
from fastlin.cli.output import report_skipped, show
from fastlin.cli.wording import options_as_flags
from fastlin.io.options import ReadOptions, WriteOptions


@with_flags(Input=[ReadOptions], Output=[WriteOptions])
def predict(
    model: ModelFile,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Files, folders or globs; - or none is stdin."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="PATH", help="Write whole rows: to a file, a folder/ or -."
        ),
    ] = None,
    top_k: Annotated[int | None, typer.Option(min=1, help="Give this many labels.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Leave out what is less probable.")
    ] = None,
    keep: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Write only rows where this label reaches --threshold."),
    ] = None,
    scheduler: Scheduler = None,
    n_jobs: Threads = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Print each row's label and probability, or write the rows with them."""
    from fastlin.model.predictions import Predictor

    corpus, writing = _open_rows(files or ["-"], given), chosen(WriteOptions, given)
    predictor = Predictor(open_model(model, n_jobs), top_k, threshold, keep)
    if output is None:
        if stray := [*writing, *["keep"] * (keep is not None), *["scheduler"] * bool(scheduler)]:
            raise ValueError(f"{flag(stray[0])} needs -o, with a file or a folder to write rows to")
        return _print_lines(corpus, predictor, as_json)
    if Path(output).is_file():
        check_output(Path(output), model)
    with open(model, "rb") as file:
        mark = repr((hashlib.file_digest(file, "sha256").hexdigest(), top_k, threshold, keep))
    summary = _write_rows(corpus, output, predictor, WriteOptions(**writing), mark, scheduler)
    report_skipped(summary)
    if output != "-":
        text = f"Scored {summary.rows:,} rows and kept {summary.kept:,}."
        text += f" Files written: {summary.written:,}; already done: {summary.reused:,}."
        problems = [options_as_flags(problem) for problem in summary.problems]
        show(summary._asdict() | {"problems": problems}, as_json, text)


def _open_rows(files: list[str], given: dict[str, Any]) -> Any:
    try:
        return open_corpus(files, given)
    except FileNotFoundError as error:
        if error.strerror and " " in str(error.filename):
            error.strerror += "; to score a text, pipe it in: echo TEXT | fastlin predict MODEL"
        raise


def _print_lines(corpus: Any, predictor: Any, as_json: bool) -> None:
    from fastlin.io.corpus import batches, disk_size

    size = disk_size(corpus)
    quiet = sys.stdout.isatty() or size is None
    with progress.shown(not quiet), progress.reading("Scoring", size) as advance:
        for batch in batches(corpus, labelled=False):
            print(predictor.lines(batch, as_json), end="", flush=True)
            advance(batch.rows, batch.consumed)
    report_skipped(corpus)


def _write_rows(
    corpus: Any, output: str, scorer: Any, options: WriteOptions, mark: str, scheduler: str | None
) -> Any:
    from fastlin.cluster import runner
    from fastlin.io.corpus import disk_size
    from fastlin.io.jobs.shards import run_here, score_shards

    with (
        open_cluster(scheduler) as client,
        progress.shown(output != "-"),
        progress.reading("Scoring", disk_size(corpus)) as advance,
    ):
        run = runner(client, advance) if client else run_here
        return score_shards(corpus, output, scorer, options, mark, advance, run)
