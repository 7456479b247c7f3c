"""The part of a header and tensors that doesn't depend on the weights. See docs/format.md."""

from typing import Any

import numpy as np

from fastlin.dataset.labels import MAX_CLASSES
from fastlin.dataset.masked import Masked, unmasked
from fastlin.dataset.sizes import ClassSizes
from fastlin.features.hashing import HASH_VERSION
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.model.calibration import Calibration
from fastlin.model.hashed.state import HashedState
from fastlin.model.stored_options import restored_options, stored_options, stored_text_columns
from fastlin.model.tensors import Header, Tensors, get_array, put_array, require
from fastlin.options import ALL_LEARNERS, MAX_FEATURES, TextOptions, learner_name


def describe(state: HashedState, format_version: int) -> Header:
    calibration = state.calibration._asdict()
    if not state.calibration.familiar:
        del calibration["familiar"]
    columns = {"text_columns": list(state.text_columns)} if state.text_columns else {}
    return columns | {
        "format_version": format_version,
        "hash_version": HASH_VERSION,
        "input": "matrix" if state.takes_matrix else "text",
        "buckets": state.vocabulary.n_buckets,
        "features": state.vocabulary.size - 1,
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


def pack(state: HashedState, own: dict[str, Array | Masked]) -> tuple[Header, Tensors]:
    """The shapes and tensors of the state's arrays, and of its kind's `own`."""
    arrays: dict[str, Array | Masked] = {
        "buckets": state.vocabulary.buckets,
        "sizes": np.append(state.sizes.by_class, state.sizes.total),
        "scale": state.scale,
        **own,
    }
    tensors: Tensors = {}
    for name, array in arrays.items():
        put_array(tensors, name, array, coded=state.compressed and name in ("scale", "weights"))
    return {"shapes": {name: list(array.shape) for name, array in arrays.items()}}, tensors


class StoredArrays:
    def __init__(self, header: Header, tensors: Tensors) -> None:
        shapes = header["shapes"].items()
        self.left = {name: get_array(tensors, name, shape) for name, shape in shapes}

    def take(self, name: str, dtype: Any, *shape: int) -> Array:
        array = unmasked(self.left.pop(name))
        require(array.dtype == dtype and array.shape == shape, name)
        return array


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


def _vocabulary(n_buckets: int, buckets: Array) -> Vocabulary:
    require(len(buckets) <= n_buckets and buckets.max(initial=0) < n_buckets, "buckets")
    vocabulary = Vocabulary(n_buckets, buckets)
    each_once = vocabulary.feature_of[buckets] == np.arange(1, len(buckets) + 1)
    require(each_once.all(), "buckets")
    return vocabulary


def unpack(header: Header, arrays: StoredArrays) -> HashedState:
    classes = _classes(header)
    require({type(header["multilabel"]), type(header["compressed"])} == {bool}, "header")
    text = restored_options(TextOptions, header["options"])
    takes_matrix = header["input"] == "matrix"
    n_buckets = header["buckets"]
    require(0 < n_buckets <= MAX_FEATURES, "bucket count")
    require(takes_matrix or n_buckets == text.n_features, "bucket count")
    recipe = Recipe(**header["recipe"])
    require("auto" not in recipe and restored_options(TextOptions, header["recipe"]), "recipe")

    features = header["features"]
    vocabulary = _vocabulary(n_buckets, arrays.take("buckets", np.uint32, features))
    scale = arrays.take("scale", np.float32, 0 if recipe.weighting == "none" else features + 1)
    sizes = arrays.take("sizes", np.float64, len(classes) + 1)
    require(sizes.min() >= 0 and sizes[-1] > 0 and header["rows"] >= 1, "sizes")
    return HashedState(
        text=text,
        learner=restored_options(ALL_LEARNERS[header["learner"]], header["learner_options"]),
        recipe=recipe,
        takes_matrix=takes_matrix,
        classes=classes,
        multilabel=header["multilabel"],
        rows=int(header["rows"]),
        sizes=ClassSizes(sizes[:-1], float(sizes[-1])),
        calibration=_calibration(header),
        vocabulary=vocabulary,
        scale=scale.copy(),
        text_columns=stored_text_columns(header),
        compressed=header["compressed"],
    )
