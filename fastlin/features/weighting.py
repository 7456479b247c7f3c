"""From counts to the values that a model learns from. See docs/text.md."""

from typing import NamedTuple

from fastlin.dataset.blocks import slices
from fastlin.features.statistics import BY_CLASS
from fastlin.kernels.learning import weighting as kernels
from fastlin.kernels.learning.weighting import Scaling
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block
from fastlin.options import LearnerOptions, LinearOptions, TextOptions
from fastlin.threads import each

_TF = {"count": kernels.COUNT, "log": kernels.LOG, "binary": kernels.BINARY}


class Recipe(NamedTuple):
    """`tf`, `weighting` and `norm`, with no "auto" left."""

    tf: str = "count"
    weighting: str = "none"
    norm: str = "none"

    @classmethod
    def of(cls, text: TextOptions, learner: LearnerOptions) -> "Recipe":
        usual = cls("log", "class", "l2") if isinstance(learner, LinearOptions) else cls("binary")
        given = {name: getattr(text, name) for name in usual._asdict()}
        return usual._replace(**{name: value for name, value in given.items() if value != "auto"})

    @property
    def by_class(self) -> bool:
        """Whether the weighting looks at the labels."""
        return self.weighting in BY_CLASS

    @property
    def scaling(self) -> Scaling:
        return Scaling(_TF[self.tf], int(self.norm == "l2"))


class Weigh(NamedTuple):
    """The transform from counts to values."""

    scale: Array
    scaling: Scaling
    n_jobs: int | None

    def __call__(self, block: Block) -> Block:
        def work(rows: slice) -> None:
            X = block.X._replace(indptr=block.X.indptr[rows.start : rows.stop + 1])
            kernels.weigh_rows(X, self.scale, self.scaling)

        each(work, slices(block.X.indptr, 2**19), self.n_jobs)
        return block
