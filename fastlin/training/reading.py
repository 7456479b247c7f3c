"""Reads a batch and checks it against what a trainer knows. Nothing here changes the trainer."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.dataset.dataset import Rows
from fastlin.dataset.labels import Classes, code_labels, find_labels
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.features.weighting import Statistics
from fastlin.io.corpus import Corpus
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.model.contents import Contents
from fastlin.options import LearnerOptions, LinearOptions, TextOptions
from fastlin.solvers import learners
from fastlin.training.intake import Examples, Intake, check_room

_USUAL_ROWS = 5  # Beside classes of at least this size, a class of one row stands out.

Reader = Callable[[Intake, Examples, int], Rows | None]


def read_here(intake: Intake, examples: Examples, seed: int) -> Rows | None:
    shelf = intake.take(examples)
    return None if shelf is None else Rows.of(shelf, seed, intake.options.n_jobs)


class Reading(NamedTuple):
    """A batch's counts, numbered by its own vocabulary and by all the classes so far."""

    rows: Rows
    vocabulary: Vocabulary
    classes: list[Any]
    sizes: Array
    multilabel: bool
    matrix: bool

    @property
    def shape(self) -> tuple[int, int, bool]:
        return self.vocabulary.size, len(self.classes), self.multilabel


def _seed(learner: LearnerOptions) -> int:
    state = getattr(learner, "random_state", 0)
    state = np.random.mtrand._rand if state is None else state
    return int(state.randint(2**31) if hasattr(state, "randint") else state)


def read_batch(
    text: TextOptions,
    learner: LearnerOptions,
    examples: Examples,
    read: Reader = read_here,
    earlier: Contents | None = None,
    coming: Any = None,
) -> Reading:
    """Read rows to add to an `earlier` model, if any. Some classes may be named as `coming`."""
    linear = isinstance(learner, LinearOptions)
    intake = Intake(text, nonnegative=not linear, in_order=not getattr(learner, "shuffle", True))
    if (rows := read(intake, examples, _seed(learner))) is None:
        raise ValueError("there are no rows to train on")
    _check(intake, examples, earlier)
    known = Classes(earlier.classes if earlier else [])
    known.number([] if coming is None else code_labels(coming).names)
    numbers = known.number(intake.classes.names)
    names, places = known.sort()
    rows, vocabulary = rows.mapped(Renumber(labels=places[numbers]), True), intake.vocabulary
    old = earlier.vocabulary if earlier else Vocabulary(1)
    if text.min_count > 1:
        keep = Statistics.of(rows, vocabulary.size, 0, False, "idf").frequency >= text.min_count
        keep[1:] |= old.find(vocabulary.buckets) > 0
        vocabulary, features = vocabulary.only(keep)
        rows = rows.mapped(Renumber(features), consume=True)
    shared = int(np.count_nonzero(old.find(vocabulary.buckets))) if earlier else 0
    multilabel = earlier.multilabel if earlier else intake.multilabel
    shape = old.size - 1 + vocabulary.size - shared, len(names), multilabel
    check_room(text, *shape)
    learners.check_problem(learner, rows, *shape)
    if text.weighting == "delta_idf" and (len(names) != 2 or multilabel):
        raise ValueError(f"delta_idf needs two classes, not {len(names)}; use class or idf")
    if not earlier or len(names) > len(earlier.classes):
        _warn_of_twins(names)
    if isinstance(examples.data, Corpus) and not (earlier or multilabel or intake.matrix):
        _warn_of_strays(intake.classes.names, intake.sizes)
    if shape[0] == 1 and not intake.matrix:
        warnings.warn("no features: the texts are empty, or min_count is too high", stacklevel=5)
    sizes = np.zeros(len(names) + 1)
    np.add.at(sizes, [*places[numbers], -1], [*intake.sizes, intake.weight])
    return Reading(rows, vocabulary, names, sizes, multilabel, intake.matrix)


def _check(intake: Intake, examples: Examples, earlier: Contents | None) -> None:
    text = intake.options
    if intake.matrix and {text.tf, text.weighting, text.norm} != {"auto"}:
        raise ValueError("tf, weighting and norm are for text; a matrix's values stay as given")
    if examples.matrix and not intake.matrix:
        raise ValueError("these files hold text, not LIBSVM's numbers; use TextClassifier")
    if earlier is None:
        if not intake.classes.names:
            raise ValueError("no row has a label")
        if not intake.weight:
            raise ValueError("sample_weight is zero for every row")
    elif intake.matrix != earlier.matrix:
        raise ValueError(f"this model learned from {'matrices' if earlier.matrix else 'text'}")
    elif intake.multilabel and not earlier.multilabel:
        raise ValueError("this model has one label for each row; for several, fit a new one")


def _warn_of_twins(names: list[Any]) -> None:
    """Labels keep their spelling, so a slip in one makes a class of its own."""
    seen: dict[str, Any] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", str(name)).casefold().strip().lstrip("+")
        key = re.sub(r"^(-?\d+)\.0+$", r"\1", key).rstrip(".")
        if key and seen.setdefault(key, name) != name:
            message = f"{seen[key]!a} and {name!a} count as different labels; is one misspelled?"
            return warnings.warn(message, stacklevel=6)


def _warn_of_strays(names: list[Any], sizes: Array) -> None:
    """A table's row of units or of totals reads like any other, and makes a class of its own."""
    lone = [name for name, size in zip(names, sizes, strict=True) if size == 1]
    if 0 < len(lone) <= 2 <= len(names) - len(lone) and sizes[sizes != 1].min() >= _USUAL_ROWS:
        for name in lone:
            message = f"only one row has the label {name!r}; if it holds totals or units, remove it"
            warnings.warn(message, stacklevel=6)


def read_development(examples: Examples, contents: Contents, seed: int) -> Rows:
    """Counts to score a model on, numbered as it numbers its features and classes."""
    if not isinstance(contents.learner, LinearOptions):
        raise ValueError("only the linear learner scores a development set; drop it")
    options = replace(contents.text, min_count=2)  # These features will take no weights.
    intake = Intake(options, nonnegative=False)
    if (rows := read_here(intake, examples, seed)) is None or intake.matrix != contents.matrix:
        raise ValueError("the development set needs rows, of the same kind as for training")
    features = np.append(np.uint32(0), contents.vocabulary.find(intake.vocabulary.buckets))
    places = find_labels(intake.classes.names, contents.classes)
    if (places < 0).any():
        label = intake.classes.names[places.argmin()]
        warnings.warn(
            f"unknown development labels count as misses, such as {label!r}", stacklevel=5
        )

    def relabel(block: Block) -> Block:
        known = places[block.labels] >= 0
        labels = places[block.labels[known]].astype(np.uint32)
        return block._replace(label_ptr=pointers(known)[block.label_ptr], labels=labels)

    return rows.mapped(Renumber(features), True).mapped(relabel, True)
