"""A dense model as a header and tensors, as docs/format.md defines them."""

from typing import Any

import numpy as np

from fastlin.dataset.labels import MAX_CLASSES
from fastlin.dataset.masked import Masked, unmasked
from fastlin.dataset.sizes import ClassSizes
from fastlin.dataset.targets import TargetScale
from fastlin.features.hashing import HASH_VERSION
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.layout import Layout
from fastlin.model.stored_options import restored_options, stored_options, stored_text_columns
from fastlin.model.tensors import Header, Tensors, get_array, put_array, require
from fastlin.options import ALL_LEARNERS, MAX_FEATURES, MAX_TARGET, TextOptions, learner_name

_CHECKPOINT = "learning."  # The prefix of its arrays' names.


def describe(state: ModelState) -> Header:
    """A model gets the lowest format version whose readers score it rightly."""
    calibration = state.calibration._asdict()
    if not state.calibration.familiar:
        del calibration["familiar"]
    regression = {"kind": "regression", "target": state.target._asdict()} if state.target else {}
    columns = {"text_columns": list(state.text_columns)} if state.text_columns else {}
    return (
        regression
        | columns
        | {
            "format_version": 2 if state.calibration.familiar or regression else 1,
            "hash_version": HASH_VERSION,
            "input": "matrix" if state.takes_matrix else "text",
            "buckets": state.vocabulary.n_buckets,
            "features": len(state.table) - 1,
            "options": stored_options(state.text),
            "recipe": state.recipe._asdict(),
            "learner": learner_name(state.learner),
            "learner_options": stored_options(state.learner),
            "classes": state.classes,
            "multilabel": state.multilabel,
            "rows": state.rows,
            "calibration": calibration,
            "compressed": state.compressed,
        }
    )


def pack(state: ModelState) -> tuple[Header, Tensors]:
    columns = state.layout.columns
    arrays: dict[str, Array | Masked] = {
        "buckets": state.vocabulary.buckets,
        "sizes": np.append(state.sizes.by_class, state.sizes.total),
        "scale": state.scale,
        "intercept": state.table[0, :columns],
        "weights": state.table[1:, :columns],
    }
    arrays |= {_CHECKPOINT + name: array for name, array in state.checkpoint.arrays.items()}
    tensors: Tensors = {}
    for name, array in arrays.items():
        put_array(tensors, name, array, coded=state.compressed and name in ("scale", "weights"))
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    numbers = {name: float(number) for name, number in state.checkpoint.numbers.items()}
    return describe(state) | {"shapes": shapes, "learning": numbers}, tensors


def _classes(header: Header) -> list[Any]:
    classes: list[Any] = header["classes"]
    types = set(map(type, classes))
    require(len(types) == 1 and types < {str, int, bool, float}, "list of classes")
    require(classes == sorted(set(classes)) and len(classes) <= MAX_CLASSES, "list of classes")
    return classes


def _calibration(header: Header) -> Calibration:
    calibration = Calibration(**header["calibration"])
    require(1e-60 < calibration.slope < 1e60 and abs(calibration.offset) < 1e30, "calibration")
    require(0 <= calibration.threshold <= 1 and 0.1 < calibration.power < 2, "calibration")
    require(0 <= calibration.familiar <= 1, "calibration")
    return calibration


def _target(header: Header, layout: Layout) -> TargetScale | None:
    is_regressor = header.get("kind") == "regression"
    require(is_regressor == (header["learner"] == "ridge"), "learner")
    if not is_regressor:
        return None
    target = TargetScale(**header["target"])
    require(layout.binary and target.unit > 0, "target")
    require(all(abs(number) <= 2 * MAX_TARGET for number in target), "target")
    return target


def _vocabulary(n_buckets: int, buckets: Array) -> Vocabulary:
    require(len(buckets) <= n_buckets and buckets.max(initial=0) < n_buckets, "buckets")
    vocabulary = Vocabulary(n_buckets, buckets)
    each_once = vocabulary.feature_of[buckets] == np.arange(1, len(buckets) + 1)
    require(each_once.all(), "buckets")
    return vocabulary


def unpack(header: Header, tensors: Tensors) -> ModelState:
    classes = _classes(header)
    require({type(header["multilabel"]), type(header["compressed"])} == {bool}, "header")
    layout = Layout(len(classes), header["multilabel"])
    text = restored_options(TextOptions, header["options"])
    takes_matrix = header["input"] == "matrix"
    n_buckets = header["buckets"]
    require(0 < n_buckets <= MAX_FEATURES, "bucket count")
    require(takes_matrix or n_buckets == text.n_features, "bucket count")
    recipe = Recipe(**header["recipe"])
    require("auto" not in recipe and restored_options(TextOptions, header["recipe"]), "recipe")
    arrays = {name: get_array(tensors, name, shape) for name, shape in header["shapes"].items()}

    def take(name: str, dtype: Any, *shape: int) -> Array:
        array = unmasked(arrays.pop(name))
        require(array.dtype == dtype and array.shape == shape, name)
        return array

    features = header["features"]
    vocabulary = _vocabulary(n_buckets, take("buckets", np.uint32, features))
    scale = take("scale", np.float32, 0 if recipe.weighting == "none" else features + 1)
    sizes = take("sizes", np.float64, len(classes) + 1)
    require(sizes.min() >= 0 and sizes[-1] > 0 and header["rows"] >= 1, "sizes")
    weights = take("weights", np.float32, features, layout.columns)  # Before making room for it.
    table = layout.zeros(features + 1)
    table[0, : layout.columns] = take("intercept", np.float32, layout.columns)
    table[1:, : layout.columns] = weights
    checkpoint = Checkpoint(
        arrays={name.removeprefix(_CHECKPOINT): array for name, array in arrays.items()},
        numbers={name: float(number) for name, number in header["learning"].items()},
    )
    return ModelState(
        text=text,
        learner=restored_options(ALL_LEARNERS[header["learner"]], header["learner_options"]),
        recipe=recipe,
        takes_matrix=takes_matrix,
        classes=classes,
        multilabel=layout.multilabel,
        rows=int(header["rows"]),
        sizes=ClassSizes(sizes[:-1], float(sizes[-1])),
        calibration=_calibration(header),
        vocabulary=vocabulary,
        scale=scale.copy(),
        table=table,
        target=_target(header, layout),
        text_columns=stored_text_columns(header),
        compressed=header["compressed"],
        checkpoint=checkpoint,
    )
