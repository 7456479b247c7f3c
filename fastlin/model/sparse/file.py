"""A sparse model as a header and tensors, as docs/many-labels.md defines them."""

from typing import Any

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.kernels.sparse import Csr
from fastlin.model.hashed import file
from fastlin.model.sparse.state import SparseState
from fastlin.model.tensors import Header, Tensors, require
from fastlin.options import LinearOptions


def _class_type(classes: int) -> Any:
    return np.uint16 if classes <= 2**16 else np.uint32


def describe(state: SparseState) -> Header:
    own = {"kind": "sparse", "weights": len(state.index.values), "knee": state.knee}
    return own | file.describe(state, format_version=2)


def pack(state: SparseState) -> tuple[Header, Tensors]:
    index = state.index
    shapes, tensors = file.pack(
        state,
        {
            "counts": np.diff(index.indptr[1:]).astype(np.uint16),
            "columns": index.indices.astype(_class_type(len(state.classes)), copy=False),
            "weights": index.values,
            "learning.frequency": state.frequency,
        },
    )
    return describe(state) | shapes, tensors


def unpack(header: Header, tensors: Tensors) -> SparseState:
    arrays = file.StoredArrays(header, tensors)
    shared = file.unpack(header, arrays)
    classes = len(shared.classes)
    require(not shared.layout.binary and isinstance(shared.learner, LinearOptions), "header")
    require(shared.calibration.power == 1 and 1e-6 < header["knee"] < 1e6, "calibration")
    require(not shared.recipe.by_class, "recipe")

    features = shared.vocabulary.size
    indptr = pointers(np.append(0, arrays.take("counts", np.uint16, features - 1)))
    columns = arrays.take("columns", _class_type(classes), indptr[-1])
    require(columns.max(initial=0) < classes, "columns")
    weights = arrays.take("weights", np.float32, indptr[-1])
    counted = 0 if shared.takes_matrix or shared.compressed else features
    return SparseState(
        **shared.shared_fields(),
        index=Csr(indptr, np.require(columns, np.uint32, "W"), np.require(weights, None, "W")),
        knee=float(header["knee"]),
        frequency=arrays.take("learning.frequency", np.float32, counted),
    )
