"""The model file, as docs/format.md defines it. Kernels trust a model, so loading checks it all."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fastlin.dataset.blocks import aligned
from fastlin.dataset.labels import MAX_CLASSES, MAX_HEADER_BYTES
from fastlin.features.hashing import HASH_VERSION
from fastlin.features.vocabulary import Vocabulary
from fastlin.features.weighting import Recipe
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import table_width
from fastlin.model.calibration import Calibration
from fastlin.model.contents import Contents, Sparse, dense, sparse
from fastlin.options import LEARNERS, MAX_FEATURES, TextOptions, checked, learner_name

FORMAT_VERSION = 1
_KEY, _LEARNING = "fastlin", "learning."
_LISTING_BYTES = 2**13  # More than the header takes to list the tensors.

Tensors = dict[str, Array]


def stored_options(options: Any) -> dict[str, Any]:
    """Options as JSON values, the same however their numbers were typed."""

    def plain(value: Any, default: Any = None) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, Mapping):
            return sorted(([plain(k), float(v)] for k, v in value.items()), key=repr)
        if isinstance(value, tuple | list):
            return list(map(int, value))
        if isinstance(default, float):
            return "inf" if value == math.inf else float(value)
        return value if isinstance(value, str | int | float) else None

    kept = (each for each in fields(options) if each.metadata["stored"])
    return {each.name: plain(getattr(options, each.name), each.default) for each in kept}


def _options(kind: Any, stored: dict[str, Any]) -> Any:
    def typed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return dict(value) if name == "class_weight" else tuple(value)
        return math.inf if value == "inf" else value

    known = stored.keys() & {each.name for each in fields(kind)}  # A later release may add some.
    return checked(kind(**{name: typed(name, stored[name]) for name in known}), kind)


def describe(contents: Contents) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "hash_version": HASH_VERSION,
        "input": "matrix" if contents.matrix else "text",
        "buckets": len(contents.vocabulary.rows),
        "features": len(contents.table) - 1,
        "options": stored_options(contents.text),
        "recipe": contents.recipe._asdict(),
        "learner": learner_name(contents.learner),
        "learner_options": stored_options(contents.learner),
        "classes": contents.classes,
        "multilabel": contents.multilabel,
        "rows": contents.rows,
        "calibration": contents.calibration._asdict(),
        "compressed": contents.compressed,
    }


def _put(tensors: Tensors, name: str, array: Array | Sparse, coded: bool) -> None:
    """Store an array whole, or as a mask and values if that is smaller."""
    array = array if isinstance(array, Sparse) else sparse(array, 0.85)
    if isinstance(array, Sparse):
        tensors[f"{name}.mask"], values = array.mask, array.values
    else:
        values = np.ascontiguousarray(array).reshape(-1)
    if not np.isfinite(values).all():
        raise ValueError("training diverged and left numbers that aren't finite; train again")
    if coded and len((found := np.unique(values, return_inverse=True))[0]) <= 256:
        tensors[f"{name}.levels"], values = found[0], found[1].astype(np.uint8)
    tensors[name] = values


def _get(tensors: Tensors, name: str, shape: list[int]) -> Array | Sparse:
    values, size = tensors[name], math.prod(shape)
    _require(values.ndim == 1 and all(isinstance(n, int) and n >= 0 for n in shape), name)
    if (levels := tensors.get(f"{name}.levels")) is not None:
        _require(values.dtype == np.uint8 and levels.ndim == 1, name)
        values = levels[values]
    _require(values.dtype.kind in "uf" and np.isfinite(values).all(), name)
    if (mask := tensors.get(f"{name}.mask")) is None:
        return values.reshape(shape)
    _require(mask.dtype == np.uint8 and mask.shape == (-(-size // 8),), name)
    _require(np.count_nonzero(np.unpackbits(mask, count=size)) == len(values), name)
    return Sparse(tuple(shape), mask, values)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"the {what} can't be right")


def _json(header: dict[str, Any]) -> str:
    return json.dumps(header, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _checksum(header: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(_json(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}:{tensor.dtype.name}:{tensor.size};".encode())
        digest.update(tensor.data)
    return digest.hexdigest()


def pack(contents: Contents) -> tuple[dict[str, Any], Tensors]:
    arrays: dict[str, Array | Sparse] = {
        "buckets": contents.vocabulary.buckets,
        "sizes": contents.sizes,
        "scale": contents.scale,
        "intercept": contents.table[0, : contents.columns],
        "weights": contents.table[1:, : contents.columns],
    }
    arrays |= {_LEARNING + name: array for name, array in contents.arrays.items()}
    tensors: Tensors = {}
    for name, array in arrays.items():
        _put(tensors, name, array, coded=contents.compressed and name in ("scale", "weights"))
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    numbers = {name: float(number) for name, number in contents.numbers.items()}
    return describe(contents) | {"shapes": shapes, "learning": numbers}, tensors


def to_bytes(header: dict[str, Any], tensors: Tensors) -> bytes:
    metadata = {_KEY: _json(header | {"checksum": _checksum(header, tensors)})}
    # Some versions of safetensors would write such a file, and none would read it.
    if len(json.dumps(metadata)) + _LISTING_BYTES > MAX_HEADER_BYTES:
        raise ValueError(
            f"the labels take over {MAX_HEADER_BYTES:,} bytes as JSON, which is the limit of a "
            "model's file; train with shorter ones"
        )
    return safetensors.numpy.save(tensors, metadata)


def unpack(header: dict[str, Any], tensors: Tensors) -> Contents:
    classes, multilabel, count = header["classes"], header["multilabel"], header["buckets"]
    kinds = set(map(type, classes))
    _require(len(kinds) == 1 and kinds < {str, int, bool, float}, "list of classes")
    _require(classes == sorted(set(classes)) and len(classes) <= MAX_CLASSES, "list of classes")
    _require({type(multilabel), type(header["compressed"])} == {bool}, "header")
    text, matrix = _options(TextOptions, header["options"]), header["input"] == "matrix"
    _require(0 < count <= MAX_FEATURES and (matrix or count == text.n_features), "bucket count")
    recipe, calibration = Recipe(**header["recipe"]), Calibration(**header["calibration"])
    _require("auto" not in recipe and _options(TextOptions, header["recipe"]), "recipe")
    _require(1e-60 < calibration.slope < 1e60 and abs(calibration.offset) < 1e30, "calibration")
    _require(0 <= calibration.threshold <= 1 and 0.1 < calibration.power < 2, "calibration")
    arrays = {name: _get(tensors, name, shape) for name, shape in header["shapes"].items()}

    def take(name: str, dtype: Any, *shape: int) -> Array:
        array = dense(arrays.pop(name))
        _require(array.dtype == dtype and array.shape == shape, name)
        return array

    features, width = header["features"], table_width(len(classes), multilabel)
    buckets, columns = take("buckets", np.uint32, features), min(width, len(classes))
    _require(features <= count and buckets.max(initial=0) < count, "buckets")
    vocabulary = Vocabulary(count, buckets)
    _require((vocabulary.rows[buckets] == np.arange(1, features + 1)).all(), "buckets")
    scale = take("scale", np.float32, (features + 1) * (recipe.weighting != "none"))
    sizes = take("sizes", np.float64, len(classes) + 1)
    _require(sizes.min() >= 0 and sizes[-1] > 0 and header["rows"] >= 1, "sizes")
    weights = take("weights", np.float32, features, columns)  # Check before making room for it.
    table = aligned(np.zeros, (features + 1, width))
    table[0, :columns] = take("intercept", np.float32, columns)
    table[1:, :columns] = weights
    return Contents(
        text,
        _options(LEARNERS[header["learner"]], header["learner_options"]),
        recipe,
        matrix,
        classes,
        multilabel,
        int(header["rows"]),
        sizes,
        calibration,
        vocabulary,
        scale.copy(),
        table,
        header["compressed"],
        {name.removeprefix(_LEARNING): array for name, array in arrays.items()},
        {name: float(number) for name, number in header["learning"].items()},
    )


class _NewerError(Exception):
    pass


def read_model(path: str | os.PathLike[str]) -> Contents:
    name = os.fsdecode(path)
    if os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
        # safetensors maps the file, and would wait for ever to open a named pipe again.
        raise ValueError(f"{name}: a model can't be read from a pipe or a device; pass its file")
    open(name, "rb").close()  # Python's own errors name the path.
    try:
        with safetensors.safe_open(name, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format_version"] > FORMAT_VERSION or header["hash_version"] > HASH_VERSION:
                raise _NewerError
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        _require(header.pop("checksum") == _checksum(header, tensors), "checksum")
        return unpack(header, tensors)
    except _NewerError:
        raise ValueError(f"{name} was saved by a newer fastlin; upgrade to load it") from None
    except (
        safetensors.SafetensorError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is not a fastlin model ({cause})") from None
