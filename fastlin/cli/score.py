"""The command that scores rows."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fastlin import progress
from fastlin.cli.flags import Json, ModelFile, Scheduler, Threads, chosen, flag, with_flags
from fastlin.cli.inputs import check_rows_output, open_cluster, open_corpus, open_model
from fastlin.cli.output import report_skipped, show
from fastlin.cli.wording import options_as_flags
from fastlin.io.files import digest
from fastlin.io.options import ReadOptions, WriteOptions

if TYPE_CHECKING:
    from fastlin.io.corpus import Corpus
    from fastlin.io.jobs.shards import ScoreBatch, Summary
    from fastlin.model.answers import Answers


@with_flags(Input=[ReadOptions], Output=[WriteOptions])
def predict(
    model: ModelFile,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...", help="Files, folders, globs or URLs; - or none is stdin."
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="PATH",
            help="Write whole rows: to a file, a folder/, a URL or -.",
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
    from fastlin.model.answers import Answers

    corpus = _open_rows(files or ["-"], given)
    write_options = chosen(WriteOptions, given)
    answers = Answers(open_model(model, n_jobs), top_k, threshold, keep)
    check_rows_output(output, corpus, model)
    if output is None:
        _refuse_without_output(write_options | {"keep": keep, "scheduler": scheduler or None})
        _print_lines(corpus, answers, as_json)
        return
    summary = _write_rows(
        corpus,
        output,
        answers,
        options=WriteOptions(**write_options),
        fingerprint=repr((digest(model), top_k, threshold, keep)),
        scheduler=scheduler,
    )
    report_skipped(summary)
    if output != "-":
        _show_summary(summary, as_json)


def _refuse_without_output(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{flag(name)} needs -o, with a file or a folder to write rows to")


def _open_rows(files: list[str], given: dict[str, Any]) -> "Corpus":
    try:
        return open_corpus(files, given)
    except FileNotFoundError as error:
        if error.strerror and " " in str(error.filename):
            error.strerror += "; to score a text, pipe it in: echo TEXT | fastlin predict MODEL"
        raise


def _print_lines(corpus: "Corpus", answers: "Answers", as_json: bool) -> None:
    from fastlin.io.corpus import batches, disk_size

    size = disk_size(corpus)
    quiet = sys.stdout.isatty() or size is None
    with progress.shown(not quiet), progress.reading("Scoring", size) as advance:
        for batch in batches(corpus, labelled=False):
            print(answers.lines(batch, as_json), end="", flush=True)
            advance(batch.rows, batch.consumed)
    report_skipped(corpus)


def _write_rows(
    corpus: "Corpus",
    output: str,
    score_batch: "ScoreBatch",
    *,
    options: WriteOptions,
    fingerprint: str,
    scheduler: str | None,
) -> "Summary":
    from fastlin.cluster import runner
    from fastlin.io.corpus import disk_size
    from fastlin.io.jobs.shards import score_shards

    with (
        open_cluster(scheduler) as client,
        progress.shown(output != "-"),
        progress.reading("Scoring", disk_size(corpus)) as advance,
    ):
        run = runner(client, advance) if client else None
        return score_shards(
            corpus, output, score_batch, options, fingerprint, on_batch=advance, run=run
        )


def _show_summary(summary: "Summary", as_json: bool) -> None:
    text = (
        f"Scored {summary.rows:,} rows and kept {summary.kept:,}. "
        f"Files written: {summary.written:,}; already done: {summary.reused:,}."
    )
    problems = [options_as_flags(problem) for problem in summary.problems]
    show(summary._asdict() | {"problems": problems}, as_json, text)
