"""A corpus as runs of files that workers read on their own."""

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa

from fastlin.cluster.tasks import Tasks
from fastlin.io.corpus import MAX_PROBLEMS, Corpus, batches, hear, notes_of, options_of, sources_of
from fastlin.io.filesystems.paths import OpenFile, shown
from fastlin.io.notes import Notes

_BUNDLE_BYTES = 2**25  # Small files share a task up to this size,
_TASKS_PER_THREAD = 8  # as long as each thread gets this many tasks.


@dataclass(frozen=True)
class Counts:
    rows: int
    skipped: int
    problems: list[str]
    notes: Notes = field(compare=False)  # They depend on how far the reading has run ahead.

    @classmethod
    def of(cls, corpus: Corpus) -> "Counts":
        notes = copy.deepcopy(notes_of(corpus))  # The reading may go on.
        return cls(corpus.rows, corpus.skipped, list(corpus.problems), notes)


def record(corpus: Corpus, counts: Sequence[Counts]) -> None:
    """Leave the corpus as if it had been read here."""
    corpus.rows = sum(each.rows for each in counts)
    corpus.skipped = sum(each.skipped for each in counts)
    corpus.problems = [problem for each in counts for problem in each.problems][:MAX_PROBLEMS]
    hear(corpus, (each.notes for each in counts))


def refuse_pipes(corpus: Corpus) -> None:
    for source in sources_of(corpus):
        if source.is_pipe() or isinstance(source.path, OpenFile):
            name = shown(source.path)
            raise ValueError(f"workers can't read {name}; pass a path or a URL that they can open")


def bundles(tasks: Tasks, corpus: Corpus, numeric: bool) -> list[Corpus]:
    """A regressor's targets, which are `numeric`, have no type to settle."""
    refuse_pipes(corpus)
    sources = [source.absolute() for source in sources_of(corpus)]
    options = options_of(corpus)
    peek = partial(_label_type, Corpus(sources, options))
    label_type = None if numeric else tasks.submit("peek", tasks.worker(0), peek).future.result()
    *starts, total = accumulate((source.size() or 0 for source in sources), initial=0)
    size = min(_BUNDLE_BYTES, total // (_TASKS_PER_THREAD * len(tasks.threads)) + 1)
    runs = groupby(zip(starts, sources, strict=True), lambda pair: pair[0] // size)
    return [Corpus([source for _, source in run], options, label_type) for _, run in runs]


def _label_type(corpus: Corpus) -> Any:
    """The first labels settle the type of the rest. Empty lists settle nothing."""
    with closing(batches(corpus, labelled=True)) as found:
        for batch in found:
            labels: Any = batch.labels
            values = labels.flatten() if pa.types.is_list(labels.type) else labels
            if len(values):
                return values.type
    return None
