"""Whether a fit's weights are dense or sparse. The data and options decide, never the machine."""

import math
from dataclasses import fields
from typing import NamedTuple

from fastlin.features.statistics import BY_CLASS
from fastlin.model.layout import Layout
from fastlin.options import LearnerOptions, LinearOptions, TextOptions

MANY_CLASSES = 256
_MANY_CELLS = 2**27  # Dense weights and duals, which then take half a gigabyte.
_HEEDED = {"C", "class_weight", "random_state", "n_jobs", "verbose"}


class WeightsChoice(NamedTuple):
    """What is settled before the rows are read."""

    wanted: str = "dense"  # The `weights` option.
    obstacle: str | None = None  # To sparse weights.

    @classmethod
    def of(
        cls, text: TextOptions, learner: LearnerOptions, obstacle: str | None = None
    ) -> "WeightsChoice":
        """The learner is resolved. The caller may know of an `obstacle` beside the options."""
        obstacle = obstacle or obstacle_of(text, learner)
        if obstacle and text.weights == "sparse":
            raise ValueError(f"`weights='sparse'` doesn't go with {obstacle}; drop one of them")
        return cls(text.weights, obstacle)

    @property
    def is_open(self) -> bool:
        """Whether rows yet to be read might call for sparse weights."""
        return not self.obstacle and self.wanted != "dense"

    def may_be_sparse(self, layout: Layout) -> bool:
        """Two rival classes have one column, which sparse weights would only lengthen."""
        enough = self.wanted == "sparse" or layout.classes >= MANY_CLASSES
        return self.is_open and enough and not layout.binary

    def given_all(self, layout: Layout) -> "WeightsChoice":
        """Once every label is known, too few of them settle it before the rows are read."""
        return self if self.may_be_sparse(layout) else self._replace(wanted="dense")

    def is_sparse(self, layout: Layout, features: int, rows: int) -> bool:
        large = layout.classes * (features + rows) > _MANY_CELLS
        return self.may_be_sparse(layout) and (large or self.wanted == "sparse")

    def advice(self, layout: Layout) -> str:
        """To end a refusal of dense weights."""
        if layout.classes < MANY_CLASSES:
            return ""
        if self.obstacle:
            return f". Sparse weights take far less, but don't go with {self.obstacle}"
        return ", or pass `weights='sparse'`"


LEARNING_ON = WeightsChoice("auto", "learning a batch at a time")
DENSE = WeightsChoice()


def obstacle_of(text: TextOptions, learner: LearnerOptions) -> str | None:
    """An option that only dense weights can follow."""
    if type(learner) is not LinearOptions:
        return "this learner"
    if text.vectors is not None:
        return "`vectors`"
    if text.weighting in BY_CLASS:
        return f"`weighting={text.weighting!r}`"
    if math.isinf(learner.C):
        return "an infinite `C`"
    for each in fields(LinearOptions):
        value = getattr(learner, each.name)
        if each.name not in _HEEDED | {"solver"} and value != each.default:
            return f"`{each.name}={value!r}`"
    return None if learner.solver == "dual" else f"`solver={learner.solver!r}`"
