"""When the two fits of a calibrated model stop: a rough one without the held-out rows, and a
final one that goes on from it with all of them. docs/solvers.md gives the reasons for the numbers.
"""

from dataclasses import dataclass

from fastlin.dataset.dataset import Dataset, count_labels
from fastlin.model.layout import Layout
from fastlin.options import LearnerOptions, RidgeOptions
from fastlin.solvers.stopping import DualPass, StoppingRule
from fastlin.solvers.weights import History

_ROUGH_PASSES = 2  # At least. The first meets its rows untrained, so its gap says little.
_SAMPLE = 50_000  # Rows: enough to judge the gap, and to dilute those that were held out.
_SAMPLE_GAP = 0.5  # Wider than the final one, since a few skipped rows make most of it.
# Rows are easy if the mistakes are under this share of the rarest class, so that none can be hard.
# Elsewhere the shortcuts cost up to 0.4 points of accuracy, and 6 of a rare class's F1.
_EASY = 0.05


@dataclass(frozen=True, kw_only=True)
class _WithShortcuts(StoppingRule):
    easy_error_rate: float  # The rows are easy if the first pass gets under this share wrong.

    def rows_are_easy(self, history: History) -> bool:
        return bool(history) and history[0]["zero_one_loss"] < self.easy_error_rate


@dataclass(frozen=True, kw_only=True)
class RoughRule(_WithShortcuts):
    """On easy rows, later passes revisit only those that were learned from."""

    gap: float = 0.6
    gradient: float = 1e-3
    warns: bool = False

    def next_pass(self, dataset: Dataset, passes_done: int, history: History) -> DualPass:
        gap = self.gap if passes_done + 1 >= _ROUGH_PASSES else None
        return DualPass(dataset, gap, support_only=self.rows_are_easy(history))


@dataclass(frozen=True, kw_only=True)
class FinalRule(_WithShortcuts):
    """On easy rows, a sample that holds the held-out ones may show that nothing more is needed."""

    gap: float = 0.2  # On folds of six corpora, going on gained nothing.

    def next_pass(self, dataset: Dataset, passes_done: int, history: History) -> DualPass:
        if passes_done == 0 and self.rows_are_easy(history):
            return DualPass(dataset.sample(_SAMPLE), _SAMPLE_GAP)
        return DualPass(dataset, self.gap)


def easy_error_rate(options: LearnerOptions, dataset: Dataset, layout: Layout) -> float:
    """The share of mistakes in a first pass under which the rows are easy. 0 means never."""
    if getattr(options, "tol", None) is not None or getattr(options, "max_iter", None):
        return 0
    if layout.multilabel or isinstance(options, RidgeOptions):  # Mistakes tell too little.
        return 0
    if dataset.count < 4 * _SAMPLE:
        return 0
    class_rows = count_labels(dataset.sample(_SAMPLE // 25), layout.classes)
    return _EASY * float(class_rows.min() / class_rows.sum())
