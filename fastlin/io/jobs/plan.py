"""Which outputs a corpus gets, and which of them an earlier run has finished."""

import hashlib
import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastlin import __version__
from fastlin.atomic import replacing
from fastlin.io.batch import Request
from fastlin.io.corpus import Corpus, shards
from fastlin.io.options import OUTPUT_FORMATS, WriteOptions
from fastlin.io.readers.formats import format_of
from fastlin.io.sources import CODECS, Source, documents, parse_name
from fastlin.io.streams import STDIN, shown
from fastlin.io.writers.formats import Target

STDOUT = "-"
_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{8}\.partial", re.DOTALL)
_UNWRITABLE = re.compile(r"\.(xlsx?|ods|arrow|feather|orc|avro|xml|html|pkl|xz|lz4|zip|tar)")


class Job(NamedTuple):
    """One output to write. It can be sent to another process."""

    corpus: Corpus
    path: str
    target: Target
    options: WriteOptions
    record: Path | None = None  # Where a folder's shard is noted as done.
    key: str = ""  # A digest of all that shapes the output.


def _is_file(output: str) -> bool:
    if output == STDOUT or os.path.exists(output):
        return not os.path.isdir(output) or output == STDOUT
    if not output:  # An unset shell variable must not mean the current folder.
        raise ValueError("the output's name is empty; give a file, a folder or -")
    name = parse_name(output)
    if _UNWRITABLE.fullmatch(name.extension.lower()):
        raise ValueError(
            f"{shown(output)}: fastlin can't write {name.extension}; end the name in .csv, .tsv, "
            ".jsonl or .parquet, or in / for a folder"
        )
    return bool(name.format or name.compression or name.is_txt)


def _target(corpus: Corpus, path: str, format: str | None) -> Target:
    source, *others = corpus._sources
    given = format_of(source, Request(corpus._options, False, True))
    format = format or (given if given in OUTPUT_FORMATS else "jsonl")
    name = "the input" if others else shown(source.path)
    codec = CODECS.get(parse_name(path).compression.lower())
    steady = not others and given not in ("jsonl", None)
    folder = None if path == STDOUT or Source(path, "").is_pipe() else os.path.dirname(path)
    return Target(name, format or "jsonl", codec, bool(corpus._options.quoted), steady, folder)


def _file_job(corpus: Corpus, output: str, options: WriteOptions) -> Job:
    name = parse_name(output)
    format = options.output_format or name.format or ("tsv" if name.is_txt else None)
    if name.format not in (None, format) or format == "libsvm":
        raise ValueError(f"{shown(output)}: end the name in .{options.output_format or 'jsonl'}")
    path = output if output == STDOUT else os.path.abspath(output)
    target = _target(corpus, path, format)
    if target.format == "parquet" and target.codec:
        raise ValueError(f"{shown(output)}: Parquet compresses itself; end the name in .parquet")
    sources = [shard._sources[0] for shard in shards(corpus)]
    return Job(Corpus(sources, corpus._options), path, target, options)


def _shard_job(shard: Corpus, folder: Path, options: WriteOptions, fingerprint: str) -> Job:
    source = shard._sources[0]
    format = _target(shard, str(folder), options.output_format).format
    name, relative = parse_name(source.relative), source.relative
    if name.format != format or (format == "parquet" and name.compression):
        stem = name.stem if name.format or name.is_txt else name.stem + name.extension
        relative = f"{stem}.{format}{name.compression * (format != 'parquet')}"
    path = str(folder / relative)
    job = Job(shard, path, _target(shard, path, format), options)
    if source.is_pipe():
        return job
    files = list(documents(source.path)) if os.path.isdir(source.path) else [Path(source.path)]
    inputs = [(str(it), _stamp(it.stat())) for it in files]
    key = _digest(ascii((__version__, fingerprint, shard._options, options, inputs, source.label)))
    return job._replace(record=folder / ".fastlin" / _digest(ascii(relative)), key=key)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def plan(corpus: Corpus, output: str, options: WriteOptions, fingerprint: str) -> list[Job]:
    if _is_file(output):
        jobs = [_file_job(corpus, output, options)]
    else:
        folder = Path(os.path.abspath(output))
        jobs = [_shard_job(shard, folder, options, fingerprint) for shard in shards(corpus)]
    if output != STDOUT:
        _refuse_overlap(corpus._sources, jobs)
    return jobs


def _identity(path: str) -> tuple[int, int] | None:
    """The same for every name of one file."""
    with suppress(OSError):
        status = os.fstat(0) if path == STDIN else os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _refuse_overlap(sources: list[Source], jobs: list[Job]) -> None:
    inputs = {_identity(source.path) for source in sources} - {None}
    roots = {Path(os.path.realpath(source.root)) for source in sources if source.root}
    owners: dict[str, Job] = {}
    for job in jobs:
        real = Path(os.path.realpath(job.path))
        if real.is_file() and _identity(job.path) in inputs:
            raise ValueError(f"{shown(job.path)} is an input; choose another output")
        if roots.intersection(real.parents):
            raise ValueError(
                f"{shown(job.path)} is inside an input folder, where the next run would read it; "
                "choose an output outside it"
            )
        if (other := owners.setdefault(str(real), job)) is not job:
            names = f"{other.target.name} and {job.target.name}"
            raise ValueError(f"{names} would both be written to {shown(job.path)}; pass only one")


def prepare(jobs: list[Job]) -> None:
    """Make the folders, and clear the partial files that a killed run left for these outputs."""
    names = defaultdict(set)
    for path in (it for job in jobs for it in (job.path, job.record) if it and it != STDOUT):
        real = Path(os.path.realpath(path))
        names[real.parent].add(real.name[:100])
    for folder, ours in names.items():
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.glob(".*.partial"):
            if (match := _PARTIAL.fullmatch(path.name)) and match[1] in ours:
                path.unlink(missing_ok=True)


def note_done(job: Job, output: os.stat_result, result: Any) -> None:
    """Called before the shard takes its name, so that no finished shard lacks its record."""
    if job.record:
        with replacing(job.record) as file:
            file.write(json.dumps([job.key, _stamp(output), result]).encode())


def earlier_result(job: Job) -> Any:
    """What `note_done` was given, if neither the job nor its output has changed since."""
    with suppress(OSError, ValueError, TypeError):
        key, stamp, result = json.loads(job.record.read_bytes()) if job.record else (None,) * 3
        if key == job.key and stamp == _stamp(os.stat(job.path)):
            return result
    return None
