"""Which outputs a corpus gets: one file for all its inputs, or a shard for each."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from fastlin.io.batch import Request
from fastlin.io.compression import CODECS
from fastlin.io.corpus import Corpus, options_of, shards, sources_of
from fastlin.io.filesystems import filesystem_of
from fastlin.io.filesystems.paths import is_url, shown
from fastlin.io.jobs.fraction import Cutoff, Remembered
from fastlin.io.jobs.records import Record, record_for
from fastlin.io.notes import Notes
from fastlin.io.options import OUTPUT_FORMATS, WriteOptions
from fastlin.io.readers.formats import format_of
from fastlin.io.sources import Source, parse_name
from fastlin.io.writers.tables import OutputFormat

STDOUT = "-"
_UNWRITABLE = re.compile(r"\.(xlsx?|ods|arrow|feather|orc|avro|xml|html|pkl|xz|lz4|zip|tar)")


class Job(NamedTuple):
    """One output to write. It can be sent to another process."""

    corpus: Corpus
    path: str
    format: OutputFormat
    input_sizes: list[int | None]  # As the run began.
    record: Record | None = None  # Only a folder's shards have one.
    number: int = 0  # Its place among the run's jobs.
    cutoff: Cutoff | None = None  # If the run keeps a fraction of the rows.
    remembered: Remembered | None = None  # From finding the cutoff.


def plan_jobs(corpus: Corpus, output: str, options: WriteOptions, scoring_key: str) -> list[Job]:
    if _names_one_file(output):
        sources = [source.absolute() for source in sources_of(corpus)]
        jobs = [_file_job(Corpus(sources, options_of(corpus)), output, options)]
    else:
        folder = filesystem_of(output).absolute(output)
        jobs = [_shard_job(shard, folder, options, scoring_key) for shard in shards(corpus)]
    if output != STDOUT:
        _refuse_overlap(sources_of(corpus), jobs)
    return [job._replace(number=number) for number, job in enumerate(jobs)]


def _names_one_file(output: str) -> bool:
    """Whether the output is a file, and not a folder."""
    if output == STDOUT:
        return True
    if not output:  # An unset shell variable must not mean the current folder.
        raise ValueError("the output's name is empty; give a file, a folder or -")
    if not is_url(output) and os.path.exists(output):
        return not os.path.isdir(output)
    name = parse_name(output)
    if _UNWRITABLE.fullmatch(name.extension.lower()):
        raise ValueError(
            f"{shown(output)}: fastlin can't write {name.extension}; end the name in .csv, .tsv, "
            ".jsonl or .parquet, or in / for a folder"
        )
    return bool(name.format or name.compression or name.is_txt)


def _file_job(corpus: Corpus, output: str, options: WriteOptions) -> Job:
    name = parse_name(output)
    wanted = options.output_format or name.format or ("tsv" if name.is_txt else None)
    if name.format not in (None, wanted) or wanted not in (None, *OUTPUT_FORMATS):
        raise ValueError(f"{shown(output)}: end the name in .{options.output_format or 'jsonl'}")
    path = filesystem_of(output).absolute(output)
    input_format = _input_format(corpus)
    format = wanted or _closest_writable(input_format)
    if format == "parquet" and name.compression:
        raise ValueError(f"{shown(output)}: Parquet compresses itself; end the name in .parquet")
    output_format = _output_format(corpus, input_format, path, format, options)
    return Job(corpus, path, output_format, [source.size() for source in sources_of(corpus)])


def named_format(output: str, quoted: bool = False) -> OutputFormat:
    """How to write a table that has no input to take after, by its name alone."""
    name = parse_name(output)
    if name.format not in OUTPUT_FORMATS or (name.format == "parquet" and name.compression):
        raise ValueError(f"{shown(output)}: end the name in .csv, .tsv, .jsonl or .parquet")
    return OutputFormat(
        name=str(name.format),
        codec=CODECS.get(name.compression.lower()),
        options=WriteOptions(),
        quoted=quoted,
        fixed_columns=True,
        spill_folder=None,
        input_name="the input",
    )


def _shard_job(shard: Corpus, folder: str, options: WriteOptions, scoring_key: str) -> Job:
    [source] = sources_of(shard)
    input_format = _input_format(shard)
    format = options.output_format or _closest_writable(input_format)
    name = _shard_name(source.relative, format)
    path = filesystem_of(folder).join(folder, name)
    record = record_for(source, folder, name, settings=(scoring_key, options_of(shard), options))
    output_format = _output_format(shard, input_format, path, format, options)
    return Job(shard, path, output_format, [source.size()], record)


def _shard_name(input_name: str, format: str) -> str:
    """
    >>> _shard_name("web/0.ndjson.gz", "jsonl"), _shard_name("web/0.ndjson.gz", "parquet")
    ('web/0.ndjson.gz', 'web/0.parquet')
    """
    name = parse_name(input_name)
    compression = "" if format == "parquet" else name.compression
    if name.format == format and name.compression == compression:
        return input_name
    stem = name.stem if name.format or name.is_txt else name.stem + name.extension
    return f"{stem}.{format}{compression}"


def _input_format(corpus: Corpus) -> str | None:
    request = Request(options_of(corpus), labelled=False, columns=True, notes=Notes())
    return format_of(sources_of(corpus)[0], request)


def _closest_writable(input_format: str | None) -> str:
    return input_format if input_format and input_format in OUTPUT_FORMATS else "jsonl"


def _output_format(
    corpus: Corpus, input_format: str | None, path: str, format: str, options: WriteOptions
) -> OutputFormat:
    first, *others = sources_of(corpus)
    is_on_disk = not is_url(path) and not filesystem_of(path).is_pipe(path)
    return OutputFormat(
        name=format,
        codec=CODECS.get(parse_name(path).compression.lower()),
        options=options,
        quoted=bool(options_of(corpus).quoted),
        fixed_columns=not others and input_format not in ("jsonl", None),
        spill_folder=os.path.dirname(path) if is_on_disk else None,
        input_name="the input" if others else shown(first.path),
    )


def _refuse_overlap(sources: list[Source], jobs: list[Job]) -> None:
    inputs = {source.filesystem.identity(source.path) for source in sources} - {None}
    writers: dict[tuple[str, ...], Job] = {}
    for job in jobs:
        filesystem = filesystem_of(job.path)
        parts = filesystem.resolve(job.path)
        if filesystem.identity(job.path) in inputs:
            raise ValueError(f"{shown(job.path)} is an input; choose another output")
        if parts in writers:
            names = f"{writers[parts].format.input_name} and {job.format.input_name}"
            raise ValueError(f"{names} would both be written to {shown(job.path)}; pass only one")
        writers[parts] = job
    refuse_inside_inputs(sources, [job.path for job in jobs])


def refuse_inside_inputs(sources: list[Source], outputs: list[str]) -> None:
    roots = {source.root for source in sources if source.root}
    input_folders = {filesystem_of(root).resolve(root) for root in roots}
    for output in outputs:
        parts = filesystem_of(output).resolve(output)
        if any(parts[:depth] in input_folders for depth in range(len(parts))):
            raise ValueError(
                f"{shown(output)} is inside an input folder, where the next run would read it; "
                "choose an output outside it"
            )


def prepare_outputs(jobs: Sequence[Job]) -> None:
    """Make the folders, and clear what a killed run left of these outputs."""
    paths = [job.path for job in jobs if job.path != STDOUT]
    paths += [job.record.path for job in jobs if job.record]
    if paths:
        filesystem_of(paths[0]).prepare(paths)
