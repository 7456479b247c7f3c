"""Thresholds, against a loop over every candidate."""

import numpy as np
import pytest

from fastlin.evaluation import thresholds
from fastlin.evaluation.judging import Judged
from fastlin.evaluation.thresholds import ThresholdCounts, ThresholdQuery

CLASSES = ["a", "b", "c"]


def made_up(seed, rows=200):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([0.5] * 3, rows).round(random.choice([1, 2, 6]))
    truth = random.random((rows, 3)) < probabilities
    return probabilities, truth


def found(query, probabilities, truth, multilabel=False):
    """Counted in three parts, two of them elsewhere."""
    here, there = (ThresholdCounts(query, CLASSES, multilabel) for _ in range(2))
    for counts, rows in (here, np.s_[:50]), (there, np.s_[50:120]), (there, np.s_[120:]):
        part = probabilities[rows]
        counts.add(Judged(None, part, part.argmax(1), None, truth[rows], None, []))
    here.merge(there)
    return here.summary()


def expected(threshold, probabilities, truth, kind):
    chosen = probabilities >= threshold
    if kind != "several":
        chosen &= np.arange(3) == (1 if kind == "keep" else probabilities.argmax(1)[:, None])
    right = (chosen & truth).sum()
    figures = {"threshold": threshold, "coverage": chosen.any(1).mean()}
    figures["precision"] = right / chosen.sum() if chosen.any() else None
    return figures | ({"recall": right / truth[:, 1].sum()} if kind == "keep" else {})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["best", "keep", "several"])
def test_figures_match_the_definitions(kind, seed):
    probabilities, truth = made_up(seed)
    keep, multilabel = "b" if kind == "keep" else None, kind == "several"
    for threshold in 0, 0.3, 0.7123456789, 1:
        summary = found(ThresholdQuery(threshold, None, keep), probabilities, truth, multilabel)
        assert summary == pytest.approx(expected(threshold, probabilities, truth, kind))
    levels = {"best": probabilities.max(1), "keep": probabilities[:, 1], "several": probabilities}
    candidates = [expected(it, probabilities, truth, kind) for it in np.unique(levels[kind])]
    for precision in 0, 0.8, 0.9, 1:
        summary = found(ThresholdQuery(None, precision, keep), probabilities, truth, multilabel)
        reaching = [each for each in candidates if each["precision"] >= precision]
        assert summary == pytest.approx(reaching[0] if reaching else dict.fromkeys(candidates[0]))


def test_a_threshold_that_was_found_gives_the_same_figures_again(monkeypatch):
    monkeypatch.setattr(thresholds, "_STEPS", 20)  # Coarse, so that parts are joined on the way.
    probabilities, truth = made_up(0)
    probabilities = np.nextafter(probabilities, 0)
    summary = found(ThresholdQuery(precision=0.8), probabilities, truth)
    assert summary["precision"] >= 0.8
    assert found(ThresholdQuery(summary["threshold"]), probabilities, truth) == summary
