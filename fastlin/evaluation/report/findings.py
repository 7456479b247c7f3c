"""What a report shows, gathered batch by batch in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np

from fastlin.evaluation.metrics import Judged
from fastlin.kernels.numbers import Array
from fastlin.model.ranking import true_cells

STEPS, BINS = 100, 15
_MISTAKES, _EXCERPT, _SAMPLE_CHARACTERS = 25, 400, 20_000_000


def _bin(probabilities: Array, count: int) -> Array:
    return np.asarray(np.minimum(probabilities * count, count - 1), np.int64)


class Findings:
    def __init__(self, classes: list[Any]) -> None:
        self.classes = classes
        self.pairs: Counter[tuple[int, int]] = Counter()  # Of a true and a predicted class.
        self.levels = np.zeros((2, len(classes), STEPS))  # False and true rows, by probability.
        self.bins = np.zeros((3, BINS))  # Top labels: their number, probabilities and hits.
        self.sample: list[str] = []
        self._mistakes: list[tuple[float, Any, str, str]] = []
        self._room = _SAMPLE_CHARACTERS

    def add(self, judged: Judged) -> None:
        data, probabilities, predicted, truth, _, _ = judged
        cells = (truth * len(self.classes) + np.arange(len(self.classes))) * STEPS
        cells += _bin(probabilities, STEPS)
        self.levels += np.bincount(cells.ravel(), None, self.levels.size).reshape(self.levels.shape)
        rows, best = np.arange(len(truth)), probabilities.argmax(1)
        top, hit = probabilities[rows, best], truth[rows, best]
        self.bins += [np.bincount(_bin(top, BINS), each, BINS) for each in (None, top, hit)]
        self.pairs.update((k, k) for k in true_cells(truth & predicted)[1].tolist())
        rows, missed = true_cells(truth & ~predicted)
        which, given = true_cells((predicted & ~truth)[rows])
        self.pairs.update(zip(missed[which].tolist(), given.tolist(), strict=True))
        texts = data.to_pylist() if hasattr(data, "to_pylist") else [""] * len(truth)
        if self._room > 0:
            self.sample += texts
            self._room -= sum(map(len, texts))
        wrong = np.flatnonzero(~hit)
        for row in wrong[np.argsort(-top[wrong], kind="stable")[:_MISTAKES]]:
            true = ", ".join(str(self.classes[k]) for k in np.flatnonzero(truth[row]))
            excerpt = " ".join(texts[row][:_EXCERPT].split()) + "…" * (len(texts[row]) > _EXCERPT)
            self._mistakes.append((top[row], self.classes[best[row]], true or "(unknown)", excerpt))
        self._mistakes = sorted(self._mistakes, key=lambda it: -it[0])[:_MISTAKES]

    def mistakes(self) -> list[tuple[Any, ...]]:
        return [(f"{probability:.3f}", *rest) for probability, *rest in self._mistakes]

    def worst_pairs(self) -> list[tuple[Any, ...]]:
        wrong = ((pair, count) for pair, count in self.pairs.most_common() if pair[0] != pair[1])
        return [(self.classes[a], self.classes[b], f"{count:,}") for (a, b), count in wrong][:10]
