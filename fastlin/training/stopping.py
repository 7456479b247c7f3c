"""When the two fits of a calibrated model stop: a rough one without the held-out rows, and a
final one that goes on from it with all of them. docs/solvers.md gives the reasons for the numbers.
"""

from dataclasses import dataclass
from typing import NamedTuple

from fastlin.dataset.dataset import Dataset, count_labels
from fastlin.kernels.learning.passes import Damping
from fastlin.options import LearnerOptions, RidgeOptions
from fastlin.solvers.stopping import DualPass, StoppingRule
from fastlin.solvers.weights import History
from fastlin.training.state import TrainingState

_ROUGH_PASSES = 2  # At least. The first meets its rows untrained, so its gap says little.
_SAMPLE = 50_000  # Rows: enough to judge the gap, and to dilute those that were held out.
_SAMPLE_GAP = 0.5  # Wider than the final one, since a few skipped rows make most of it.
# Rows are easy if the mistakes are under this share of the rarest class, so that none can be hard.
# Elsewhere, skipping rows costs up to 0.4 points of accuracy, and 6 of a rare class's F1.
_EASY = 0.05
# Whole steps leave the weights jolted by the last rows, and most so by mislabelled ones.
_TAPER = Damping(1.0, 0.0)


class Shortcuts(NamedTuple):
    """What very many rows allow."""

    easy_error_rate: float = 0  # The rows are easy if the first pass gets under this share wrong.
    tapers: bool = False

    def rows_are_easy(self, history: History) -> bool:
        return bool(history) and history[0]["zero_one_loss"] < self.easy_error_rate

    def damping(self, history: History) -> Damping:
        is_hard = bool(history) and not self.rows_are_easy(history)
        return _TAPER if self.tapers and is_hard else Damping()


@dataclass(frozen=True, kw_only=True)
class RoughRule(StoppingRule):
    """Of very many rows, later passes revisit only those learned from; or, if hard, taper off."""

    shortcuts: Shortcuts
    gap: float = 0.6
    gradient: float = 1e-3
    warns: bool = False

    def next_pass(self, dataset: Dataset, passes_done: int, history: History) -> DualPass:
        gap = self.gap if len(history) + 1 >= _ROUGH_PASSES else None
        support_only = self.shortcuts.rows_are_easy(history)
        return DualPass(dataset, gap, support_only, self.shortcuts.damping(history))


@dataclass(frozen=True, kw_only=True)
class FinalRule(StoppingRule):
    """Of very many rows, a sample with the held-out ones may show that nothing more is needed."""

    shortcuts: Shortcuts
    gap: float = 0.2  # On folds of six corpora, going on gained nothing.

    def next_pass(self, dataset: Dataset, passes_done: int, history: History) -> DualPass:
        damping = self.shortcuts.damping(history)
        if passes_done == 0 and (self.shortcuts.tapers or self.shortcuts.rows_are_easy(history)):
            return DualPass(dataset.sample(_SAMPLE), _SAMPLE_GAP, damping=damping)
        return DualPass(dataset, self.gap, damping=damping)


def has_very_many_rows(dataset: Dataset) -> bool:
    return dataset.count >= 4 * _SAMPLE


def shortcuts(options: LearnerOptions, dataset: Dataset, state: TrainingState) -> Shortcuts:
    if getattr(options, "tol", None) is not None or getattr(options, "max_iter", None):
        return Shortcuts()
    if state.layout.multilabel or isinstance(options, RidgeOptions):
        return Shortcuts()  # Mistakes tell too little.
    if not has_very_many_rows(dataset):
        return Shortcuts()
    if state.statistics is not None and state.statistics.classes:
        class_rows = state.statistics.class_rows
    else:
        class_rows = count_labels(dataset.sample(_SAMPLE // 25), state.layout.classes)
    return Shortcuts(_EASY * float(class_rows.min() / class_rows.sum()), dataset.on_one_machine)
