"""What a report shows, gathered batch by batch in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.evaluation.judging import Judged
from fastlin.evaluation.report.markup import excerpt
from fastlin.kernels.numbers import Array
from fastlin.model.ranking import true_cells

STEPS = 100  # The thresholds at which precision and recall are plotted.
BINS = 15  # The points of the reliability curve.
_MISTAKES = 25  # How many of the most confident are listed.
_SAMPLE_BYTES = 20_000_000  # Of the rows in which the strongest n-grams are sought.


def _bin(probabilities: Array, count: int) -> Array:
    return np.asarray(np.minimum(probabilities * count, count - 1), np.int64)


def _quoted(data: Any, row: int) -> str:
    """The start of a text, or of each field of a table's row. A matrix has neither."""
    if isinstance(data, pa.Table):
        [cells] = data.slice(row, 1).to_pylist()
        filled = {name: it for name, it in cells.items() if it not in (None, "")}
        return " · ".join(excerpt(f"{name}: {it}") for name, it in filled.items())
    return excerpt(data[row].as_py()) if isinstance(data, pa.Array) else ""


class Findings:
    def __init__(self, classes: list[Any]) -> None:
        self.classes = classes
        # The confusion matrix: rows counted by their true and their predicted class.
        self.pairs: Counter[tuple[int, int]] = Counter()
        # Rows counted by whether a class is true of them, by the class, and by its probability.
        self.levels = np.zeros((2, len(classes), STEPS))
        # For each bin of the best label's probability: rows, summed probabilities, and right rows.
        self.bins = np.zeros((3, BINS))
        self.sample: list[pa.Array | pa.Table] = []
        self._mistakes: list[tuple[float, Any, str, str]] = []
        self._room = _SAMPLE_BYTES

    def add(self, judged: Judged) -> None:
        self._count_probabilities(judged)
        self._count_pairs(judged)
        self._note_mistakes(judged)
        if self._room > 0 and isinstance(judged.data, pa.Array | pa.Table):
            self.sample.append(judged.data)
            self._room -= judged.data.nbytes

    def _count_probabilities(self, judged: Judged) -> None:
        # With many classes, nearly all cells are false and in the lowest step.
        rows, classes = true_cells(judged.truth | (judged.probabilities >= 0.5 / STEPS))
        steps = _bin(judged.probabilities[rows, classes], STEPS)
        np.add.at(self.levels, (judged.truth[rows, classes].astype(int), classes, steps), 1)
        self.levels[0, :, 0] += len(judged.truth) - np.bincount(classes, None, len(self.classes))
        bins = _bin(judged.best_probability, BINS)
        terms = None, judged.best_probability, judged.best_is_right
        self.bins += [np.bincount(bins, term, BINS) for term in terms]

    def _count_pairs(self, judged: Judged) -> None:
        truth, predicted = judged.truth, judged.predicted
        self.pairs.update((k, k) for k in true_cells(truth & predicted)[1].tolist())
        rows, missed = true_cells(truth & ~predicted)
        which, given = true_cells((predicted & ~truth)[rows])
        self.pairs.update(zip(missed[which].tolist(), given.tolist(), strict=True))

    def _note_mistakes(self, judged: Judged) -> None:
        wrong = np.flatnonzero(~judged.best_is_right)
        probability = judged.best_probability
        for row in wrong[np.argsort(-probability[wrong], kind="stable")[:_MISTAKES]]:
            true = ", ".join(str(self.classes[k]) for k in np.flatnonzero(judged.truth[row]))
            predicted, text = self.classes[judged.best[row]], _quoted(judged.data, row)
            self._mistakes.append((probability[row], predicted, true or "(unknown)", text))
        self._mistakes = sorted(self._mistakes, key=lambda it: -it[0])[:_MISTAKES]

    def mistakes(self) -> list[tuple[Any, ...]]:
        return [(f"{probability:.3f}", *rest) for probability, *rest in self._mistakes]

    def worst_pairs(self) -> list[tuple[Any, ...]]:
        wrong = ((pair, count) for pair, count in self.pairs.most_common() if pair[0] != pair[1])
        return [(self.classes[a], self.classes[b], f"{count:,}") for (a, b), count in wrong][:10]
