"""From a model back to a trainer that can learn on."""

import copy
from dataclasses import replace

import numpy as np

from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import BY_CLASS, Recipe, Statistics
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import HeldOut
from fastlin.model.contents import Contents, dense
from fastlin.model.file import stored_options
from fastlin.options import LearnerOptions, TextOptions
from fastlin.solvers.weights import Weights, copy_table
from fastlin.training.trainer import Trainer

_FROZEN = "n_features ngram_range char_ngram_range tokenizer lowercase binary"
_SOLVER_TABLES = {
    "iterate": np.float32,
    "squares": np.float32,
    "sums": np.float64,
    "paid": np.float64,
    "velocity": np.float64,
}


def resume(contents: Contents, calibrated: bool = True) -> Trainer:
    """A trainer with copies of the model's arrays. Kernels will index them, so check each."""
    if contents.compressed:
        raise ValueError(
            "a compressed model can't learn on; learn on from the full model, and compress again"
        )
    features, classes = len(contents.table), len(contents.classes)

    def take(name: str, dtype: type, *shape: int) -> Array:
        array = contents.arrays.get(name)
        if array is None or array.shape != shape:
            raise ValueError(f"the model is damaged: it can't learn on with its {name}")
        return np.array(dense(array), dtype)

    trainer = Trainer(contents.text, contents.learner, calibrated)
    trainer.recipe, trainer.matrix = contents.recipe, contents.matrix
    trainer.classes, trainer.rows = list(contents.classes), contents.rows
    trainer.sizes, trainer.calibration = contents.sizes.copy(), contents.calibration
    trainer.vocabulary, trainer.scale = copy.copy(contents.vocabulary), contents.scale.copy()
    tables = {
        name: take(name, dtype, *contents.table.shape)
        for name, dtype in _SOLVER_TABLES.items()
        if name in contents.arrays
    }
    if "counts" in contents.arrays:
        tables["counts"] = take("counts", np.float64, features, classes + contents.multilabel)
    table, numbers = copy_table(contents.table), dict(contents.numbers)
    trainer.weights = Weights(classes, contents.multilabel, table, tables, numbers)
    if held := getattr(contents.arrays.get("held_weights"), "shape", ())[:1]:
        columns = [classes] * (contents.table.shape[1] > 1)
        scores = take("held_scores", np.float32, *held, *columns)
        truth = take("held_truth", bool, *held, classes)
        trainer.held = HeldOut(scores, truth, take("held_weights", float, *held))
    if not contents.matrix:
        kept = classes * (contents.recipe.weighting in BY_CLASS)
        count = np.uint32 if contents.rows < 2**31 else np.uint64
        trainer.statistics = Statistics(
            int(take("rows", float, 1)[0]),
            take("frequency", count, features),
            take("class_rows", float, kept),
            take("class_entries", float, kept),
            take("class_frequency", count, kept, features),
        )
    return trainer


def recovered(contents: Contents) -> Contents:
    """A model whose trainer was stopped in mid-batch, without the features that the batch added."""
    known = contents.vocabulary.buckets[: len(contents.table) - 1]
    return replace(contents, vocabulary=Vocabulary(len(contents.vocabulary.rows), known))


def change_options(trainer: Trainer, text: TextOptions, learner: LearnerOptions) -> None:
    """Set the options for the next batch, refusing any that would change what the weights mean."""
    before, now = stored_options(trainer.text), stored_options(text)
    changed = [name for name in _FROZEN.split() if before[name] != now[name]]
    given = {name: now[name] for name in Recipe._fields if now[name] not in ("auto", before[name])}
    changed += [name for name in given if given[name] != getattr(trainer.recipe, name)]
    if changed or type(learner) is not type(trainer.learner):
        name = changed[0] if changed else "the learner"
        raise ValueError(f"{name} can't change while a model learns on; train a new model")
    trainer.text, trainer.learner = text, learner
