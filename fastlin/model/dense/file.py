"""A dense model as a header and tensors, as docs/format.md defines them."""

import numpy as np

from fastlin.dataset.masked import Masked
from fastlin.dataset.targets import TargetScale
from fastlin.kernels.numbers import Array
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.hashed import file
from fastlin.model.layout import Layout
from fastlin.model.tensors import Header, Tensors, require
from fastlin.options import MAX_TARGET

_CHECKPOINT = "learning."  # The prefix of its arrays' names.


def describe(state: ModelState) -> Header:
    """A model gets the lowest format version whose readers score it rightly."""
    regression = {"kind": "regression", "target": state.target._asdict()} if state.target else {}
    version = 2 if state.calibration.familiar or regression else 1
    return regression | file.describe(state, version)


def pack(state: ModelState) -> tuple[Header, Tensors]:
    columns = state.layout.columns
    arrays: dict[str, Array | Masked] = {
        "intercept": state.table[0, :columns],
        "weights": state.table[1:, :columns],
    }
    arrays |= {_CHECKPOINT + name: array for name, array in state.checkpoint.arrays.items()}
    shapes, tensors = file.pack(state, arrays)
    numbers = {name: float(number) for name, number in state.checkpoint.numbers.items()}
    return describe(state) | shapes | {"learning": numbers}, tensors


def _target(header: Header, layout: Layout) -> TargetScale | None:
    is_regressor = header.get("kind") == "regression"
    require(is_regressor == (header["learner"] == "ridge"), "learner")
    if not is_regressor:
        return None
    target = TargetScale(**header["target"])
    require(layout.binary and target.unit > 0, "target")
    require(all(abs(number) <= 2 * MAX_TARGET for number in target), "target")
    return target


def unpack(header: Header, tensors: Tensors) -> ModelState:
    arrays = file.StoredArrays(header, tensors)
    shared = file.unpack(header, arrays)
    layout = shared.layout
    features = shared.vocabulary.size - 1
    weights = arrays.take("weights", np.float32, features, layout.columns)  # Before making room.
    table = layout.zeros(features + 1)
    table[0, : layout.columns] = arrays.take("intercept", np.float32, layout.columns)
    table[1:, : layout.columns] = weights
    checkpoint = Checkpoint(
        arrays={name.removeprefix(_CHECKPOINT): array for name, array in arrays.left.items()},
        numbers={name: float(number) for name, number in header["learning"].items()},
    )
    target = _target(header, layout)
    return ModelState(**shared.shared_fields(), table=table, target=target, checkpoint=checkpoint)
