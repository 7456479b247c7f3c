"""A sparse model learns on as a dense one, since any batch may change any weight."""

import math
from dataclasses import replace

import numpy as np

from fastlin.kernels.inverted.scoring import INTERCEPT
from fastlin.model.dense.state import Checkpoint, ModelState
from fastlin.model.sparse.index import line_numbers
from fastlin.model.sparse.state import SparseState
from fastlin.training.builder import check_room
from fastlin.training.sparse.choice import LEARNING_ON


def densified(state: SparseState, memory: int | str | None) -> ModelState:
    """The same scores. Until held-out rows replace it, the calibration agrees at a lead of 1."""
    features = state.vocabulary.size
    check_room(replace(state.text, memory=memory), features, state.layout, LEARNING_ON)
    table = state.layout.zeros(features)
    table[0, : len(state.classes)] = INTERCEPT
    table[line_numbers(state.index), state.index.indices] = state.index.values
    slope = state.calibration.slope * math.log1p(1 / state.knee)
    offset = state.calibration.offset - slope * INTERCEPT if state.multilabel else 0.0
    calibration = state.calibration._replace(slope=slope, offset=offset)
    statistics = {
        "rows": np.array([state.rows], float),
        "frequency": state.frequency,
        "class_rows": np.zeros(0),
        "class_entries": np.zeros(0),
        "class_frequency": np.zeros((0, features)),
    }
    # The weights were learned against these intercepts, so the class shares mustn't replace them.
    numbers = {"rows": float(state.rows), "fixes_intercept": 0.0}
    return ModelState(
        **replace(state, calibration=calibration).shared_fields(),
        table=table,
        checkpoint=Checkpoint(dict(statistics), numbers),
    )
