"""Has the workers hash the examples, and merges what they found. No text comes this way."""

import copy
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed

from fastlin import progress
from fastlin.cluster import parts
from fastlin.cluster.bundles import bundles, record
from fastlin.cluster.dealing import Pack, deal
from fastlin.cluster.frames import partitions
from fastlin.cluster.rows import ClusterRows, OnWorkers
from fastlin.cluster.tasks import Future, Held, Tasks
from fastlin.dataset.dataset import Rows
from fastlin.features.vocabulary import Vocabulary
from fastlin.io.corpus import Corpus, disk_size
from fastlin.kernels.numbers import Array
from fastlin.options import parse_size
from fastlin.training.intake import Examples, Intake

_BLOCK_BYTES = 2**28
_BLOCKS_IN_MEMORY = 16  # A task holds a few copies of its block, beside what Dask keeps.
_LANE_ROWS = 100  # With fewer rows for each, more lanes only add passes.


class _Hashed(NamedTuple):
    part: Held
    report: parts.Report


def read(tasks: Tasks, intake: Intake, examples: Examples, seed: int) -> Rows | None:
    options = intake.options
    memory = parse_size(options.memory) if options.memory else tasks.thread_memory()
    size = min(_BLOCK_BYTES, (memory or parts.UNLIMITED) // _BLOCKS_IN_MEMORY)
    blank = copy.deepcopy(intake)
    blank.options = replace(options, n_jobs=1, memory=parts.UNLIMITED, spill_folder=None)
    if not isinstance(examples.data, Corpus):
        hashed = _hash_columns(tasks, blank, examples)
    elif examples.labels is None and examples.weights is None:
        hashed = _hash_corpus(tasks, blank, examples.data, size)
    else:
        raise TypeError("a corpus brings its own labels, and takes no sample_weight")
    if not (hashed := [it for it in hashed if it.report.rows]):
        return None
    packs = _unite(tasks, intake, hashed)
    del hashed  # So that Dask drops each part as soon as it is dealt.
    rows = sum(pack.rows for pack in packs)
    lanes = min(len(tasks.threads), max(1, rows // _LANE_ROWS))
    shelf = OnWorkers.of(tasks, deal(tasks, packs, len(intake.sizes), size, lanes, seed))
    return replace(ClusterRows.of(shelf, seed, options.n_jobs), lanes=lanes)


def _report(tasks: Tasks, part: Held) -> Future:
    return tasks.submit("report", part.worker, attrgetter("report"), part.future).future


def _hash_corpus(tasks: Tasks, blank: Intake, corpus: Corpus, size: int) -> list[_Hashed]:
    """How much a file holds is unknown until it is read, so each part leads to the next."""
    steps = [partial(parts.hash_files, blank, it, size) for it in bundles(tasks, corpus)]
    latest = [tasks.submit("hash", tasks.worker(k), step) for k, step in enumerate(steps)]
    found: list[list[_Hashed]] = [[] for _ in steps]

    def take(k: int, report: Any) -> Future | None:
        part = _located(tasks, latest[k])
        found[k].append(_Hashed(part, report))
        advance(report.rows, report.place.consumed)
        if not report.place.more:
            return None
        latest[k] = tasks.submit("hash", part.worker, steps[k], part.future)
        return _report(tasks, latest[k])

    with progress.reading("Reading", disk_size(corpus)) as advance:
        tasks.follow([_report(tasks, part) for part in latest], take)
    record(corpus, [place.counts for some in found if (place := some[-1].report.place)])
    return [it for some in found for it in some]


def _located(tasks: Tasks, part: Held) -> Held:
    """Dask may have given the task to a worker with less to do."""
    workers = tasks.client.who_has([part.future])[part.future.key]
    return part._replace(worker=workers[0]) if workers else part


def _hash_columns(tasks: Tasks, blank: Intake, examples: Examples) -> list[_Hashed]:
    step = delayed(parts.hash_partition)
    steps = [step(blank, k, columns) for k, columns in enumerate(partitions(examples))]
    held = [Held(tasks.own(future), None) for future in tasks.client.compute(steps)]
    with progress.reading("Reading", None) as advance:
        reports = tasks.collect(
            [_report(tasks, part) for part in held], lambda _, report: advance(report.rows, 0)
        )
    return [_Hashed(_located(tasks, part), it) for part, it in zip(held, reports, strict=True)]


def _unite(tasks: Tasks, intake: Intake, hashed: list[_Hashed]) -> list[Pack]:
    """Fill the intake as one reading would have, and give every part its numbers."""
    labels = [_add_labels(intake, it.report) for it in hashed]
    intake.matrix = hashed[0].report.matrix
    if any(it.report.matrix != intake.matrix for it in hashed):
        raise ValueError("LIBSVM files and files of text can't be trained on together")
    width = max(it.report.width for it in hashed)
    buckets = [
        tasks.submit("buckets", part.worker, attrgetter("buckets"), part.future)
        for part, _ in hashed
    ]
    joined = tasks.merge("vocabulary", partial(parts.join_buckets, width), buckets)
    intake.vocabulary = Vocabulary(width, joined.future.result())
    shared, packs = tasks.share(intake.vocabulary), []
    for ((part, worker), report), numbers in zip(hashed, labels, strict=True):
        step = partial(parts.renumber, report, numbers)
        block = tasks.submit("renumber", worker, step, part, shared)
        packs.append(Pack(block, report.rows, report.entries))
    return packs


def _add_labels(intake: Intake, report: parts.Report) -> Array:
    numbers = intake.classes.number(report.classes)
    intake.sizes = np.pad(intake.sizes, (0, len(intake.classes.names) - len(intake.sizes)))
    np.add.at(intake.sizes, numbers, report.sizes)
    intake.weight += report.weight
    intake.multilabel |= report.multilabel
    return numbers
