"""The rows that a student learns from, hashed once for all its fits.

Each row carries the labels of every head of the teacher, or its true ones. With `K` classes, label
`s * K + k` is class `k` according to source `s`. Source 0 is the truth, and the heads follow.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.dataset.dataset import Dataset
from fastlin.features.numbering import numbered_texts
from fastlin.features.texts import chunks
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.options import TextOptions
from fastlin.training.builder import check_room, new_collector
from fastlin.training.distilling.teacher import Teacher
from fastlin.training.sparse.choice import DENSE
from fastlin.training.state import TrainingSet


class Labelled(NamedTuple):
    """The labelled rows, in the order of the input."""

    texts: list[str]
    truth: Array  # bool, rows x classes
    fingerprints: Array


class Lessons:
    def __init__(
        self,
        labelled: Labelled,
        unlabelled: Iterable[list[str]],
        teacher: Teacher,
        data: TrainingSet,
        options: TextOptions,
    ) -> None:
        """Label and hash the `unlabelled` batches. `data` is the labelled rows' own reading."""
        self._labelled = labelled
        vocabulary = Vocabulary(options.n_features)
        collector = new_collector(options, data.vectors)
        classes = len(data.classes)

        def add(texts: list[str], chosen: Array, first_source: int) -> None:
            rows, labels = np.nonzero(chosen.reshape(len(texts), -1))
            label_ptr = pointers(np.bincount(rows, minlength=len(texts)))
            labels = (labels + first_source * classes).astype(np.uint32)
            collector.add_labels(label_ptr, labels, np.ones(len(texts), np.float32), classes)
            collector.add_rows(numbered_texts(chunks(texts), options, vocabulary, data.salt))
            if options.min_count == 1:  # Otherwise many of these features may yet be dropped.
                check_room(options, vocabulary.size, data.layout, DENSE)

        add(labelled.texts, labelled.truth, first_source=0)
        for texts in unlabelled:
            add(texts, teacher.label(texts), first_source=1)
        self.unlabelled_rows = collector.rows - len(labelled.texts)
        if not self.unlabelled_rows:
            raise ValueError("there are no unlabelled texts for the teacher to label")
        dataset = Dataset.of(collector.finish(), data.dataset.seed, options.n_jobs)
        self._data = replace(data, dataset=dataset, vocabulary=vocabulary)

    def taught(self, head: int, weight: float, hidden: Array) -> TrainingSet:
        """The labelled rows but the `hidden` ones, and the others with a head's labels."""
        choose = _Choose(self._labelled, len(self._data.classes), head + 1, weight, hidden)
        return replace(self._data, dataset=self._data.dataset.mapped(choose, consume=True))


class _Choose(NamedTuple):
    """The transform to one source's labels. Rows that must not teach get no weight."""

    labelled: Labelled
    classes: int
    source: int
    weight: float  # Of a row that the teacher labelled.
    hidden: Array  # The numbers of some labelled rows.

    def __call__(self, block: Block) -> Block:
        sources, labels = np.divmod(block.labels, np.uint32(self.classes))
        kept = (sources == 0) | (sources == self.source)
        is_guess = block.numbers >= len(self.labelled.texts)
        weights = np.where(is_guess, np.float32(self.weight), block.weights)
        weights[is_guess & np.isin(block.fingerprints, self.labelled.fingerprints)] = 0
        weights[np.isin(block.numbers, self.hidden)] = 0
        label_ptr = pointers(kept)[block.label_ptr]
        return block._replace(label_ptr=label_ptr, labels=labels[kept], weights=weights)
