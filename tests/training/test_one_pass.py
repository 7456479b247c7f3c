"""When very many rows take one pass."""

import numpy as np
import pytest
from corpora import topics

from fastlin import LinearClassifier, TextClassifier
from fastlin.features.statistics import Statistics
from fastlin.training import one_pass

ROWS, HELD_OUT = 20_000, 2000
(TEXTS, CLEAN), TEST = (topics(ROWS, 2, seed, signal=0.1, length=30) for seed in (0, 1))
FLIPS = np.random.default_rng(0).random(ROWS) < 0.1
LABELS = np.where((np.array(CLEAN) == "class0") ^ FLIPS, "class0", "class1")


def fit(texts=TEXTS, labels=LABELS, learner=None, sample_weight=None, **options):
    model = TextClassifier(learner, ngram_range=(1, 1), **options)
    return model.fit(texts, labels, sample_weight=sample_weight)


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def without_shortcut(monkeypatch, *arguments, **options):
    monkeypatch.setattr(one_pass, "_LEAST_CLASS", 1)
    return fit(*arguments, **options)


@pytest.mark.parametrize("memory", ["1MB", None])
def test_every_row_is_learned_once_even_if_sorted_by_label(visits, memory, monkeypatch):
    order = np.argsort(LABELS, kind="stable")
    rows = np.array(TEXTS)[order].tolist(), LABELS[order]
    model = fit(*rows, memory=memory)
    first, last = visits
    assert len(last) == pytest.approx(HELD_OUT, rel=0.1)
    assert sorted([*first, *last]) == list(range(ROWS))
    usual = without_shortcut(monkeypatch, *rows, memory=memory)
    assert len(usual.history_) > 2
    assert model.score(*TEST) > usual.score(*TEST) - 0.003
    confidence = model.predict_proba(TEXTS).max(1).mean()
    # The accuracy of the 1,000 rows that it calibrates on has a standard error of 0.01.
    assert confidence == pytest.approx(model.score(TEXTS, LABELS), abs=0.03)


@pytest.mark.parametrize("memory", ["1MB", None])
def test_threads_change_nothing(visits, memory, tmp_path):
    alone, shared = (saved(fit(memory=memory, n_jobs=n), tmp_path / "model") for n in (1, 5))
    assert len(visits) == 4
    assert alone == shared


def test_a_gap_between_new_and_learned_rows_brings_another_pass(visits):
    """Every feature is frequent, but there are enough of them to learn random labels by heart."""
    random = np.random.default_rng(0)
    texts = [" ".join(map(str, row)) for row in random.integers(5000, size=(ROWS, 60))]
    fit(texts, random.random(ROWS) < 0.5)
    assert ROWS - len(visits[0]) == pytest.approx(HELD_OUT, rel=0.1)  # Other fits hold out half.
    assert visits[1] == visits[0]
    assert len(set.union(*visits)) == ROWS


def test_so_does_a_small_gap_that_makes_most_of_the_mistakes(visits):
    """Most rows are plain, but a few are told apart only by a word that about two rows hold."""
    texts, labels = topics(ROWS, 2, 0, signal=0.5, length=30)
    for row in range(0, ROWS, 20):
        texts[row] = f"{labels[row]}x{row // 80}"
    fit(texts, labels)
    assert ROWS - len(visits[0]) == pytest.approx(HELD_OUT, rel=0.1)
    assert visits[0] & visits[1]


def test_rare_features_rule_it_out(visits, monkeypatch):
    texts = [f"{text} name{row // 3}" for row, text in enumerate(TEXTS)]
    tried = fit(texts).predict_proba(texts)
    assert np.array_equal(tried, without_shortcut(monkeypatch, texts).predict_proba(texts))


@pytest.mark.parametrize(
    "case",
    [
        {"texts": TEXTS[:2000] * 10, "labels": np.tile(LABELS[:2000], 10)},
        {"labels": np.where(np.arange(ROWS) % 20, LABELS, "rare")},
        {"sample_weight": np.full(ROWS, 0.01)},
        {"sample_weight": np.arange(ROWS) % 2 + 0.5},
        {"learner": LinearClassifier(C=0.01)},
        {"learner": LinearClassifier(shuffle=False)},
        {"learner": LinearClassifier(max_iter=3)},
        {"weighting": "idf"},
        {"norm": "none"},
    ],
    ids=["copies", "rare", "light", "weights", "C", "in order", "max_iter", "idf", "norm"],
)
def test_other_fits_visit_their_rows_again(visits, case):
    fit(**case)
    assert len(visits[0] & visits[1]) > ROWS / 2


def test_the_model_learns_on_and_compresses(visits):
    model = fit()
    accuracy = model.score(*TEST)
    assert len(visits) == 2
    compressed = model.model_.compress(20_000)
    assert np.mean(compressed.predict(TEST[0]) == TEST[1]) > accuracy - 0.005
    assert model.partial_fit(TEXTS[:500], CLEAN[:500]).score(*TEST) > accuracy - 0.005


def test_novelty_is_the_share_of_entries_that_were_seen_once():
    by_class = np.array([[0, 1, 1, 6], [0, 2, 0, 3], [0, 0, 0, 0]])
    counted = Statistics(9, by_class.sum(0), np.array([6, 3, 0]), by_class.sum(1), by_class)
    assert counted.novelty().tolist() == [0.25, 0, 1]
