"""What the dual solver leaves out of a fit on very many rows."""

import numpy as np
import pytest
from corpora import topics

from fastlin import TextClassifier
from fastlin.training import stopping

ROWS, REST, SAMPLE = 20_000, 19_000, 4000
EASY, TEST = (topics(rows, classes=2, seed=rows, signal=0.3) for rows in (ROWS, 3000))


def fit(texts, labels, **options):
    return TextClassifier(**options).fit(texts, labels)


@pytest.mark.parametrize("memory", ["1MB", None])
def test_easy_rows_are_skipped_and_sampled_but_all_are_learned(visits, memory, monkeypatch):
    monkeypatch.setattr(stopping, "_SAMPLE_GAP", 1)  # Held-out rows are much of so small a sample.
    quick = fit(*EASY, memory=memory)
    first, *again, last = map(len, visits)
    assert (ROWS - first, last) == pytest.approx((ROWS - REST, SAMPLE), rel=0.1)
    assert 0 < max(again) < REST / 2
    assert len(visits[0] | visits[-1]) == ROWS
    monkeypatch.setattr(stopping, "_EASY", 0)
    assert quick.score(*TEST) > fit(*EASY, memory=memory).score(*TEST) - 0.003


def test_a_wide_gap_in_the_sample_brings_whole_passes(visits, monkeypatch):
    monkeypatch.setattr(stopping, "_SAMPLE_GAP", 0)
    fit(*EASY)
    sizes = list(map(len, visits))
    assert sizes[sizes.index(ROWS) - 1] == pytest.approx(SAMPLE, rel=0.1)
    assert set(sizes[sizes.index(ROWS) :]) == {ROWS}


def assert_nothing_is_skipped(visits, held_out):
    assert ROWS - len(visits[0]) == pytest.approx(held_out, rel=0.05)
    assert visits[1] == visits[0]
    assert len(set.union(*visits)) == ROWS


@pytest.mark.parametrize("share", [0.5, 0.002], ids=["noisy", "rare"])
def test_other_rows_are_all_visited_again(visits, share):
    fit(EASY[0], np.random.default_rng(0).random(ROWS) < share)
    assert_nothing_is_skipped(visits, held_out=1000)


@pytest.mark.parametrize("several", [False, True])
def test_easy_classes_do_not_hide_a_hard_one(visits, several):
    hard = np.random.default_rng(0).random(ROWS) < 0.01
    pairs = zip(EASY[1], hard, strict=True)
    fit(EASY[0], [[y] + ["hard"] * int(it) if several else "hard" if it else y for y, it in pairs])
    assert_nothing_is_skipped(visits, held_out=2000)


@pytest.mark.parametrize("memory", ["1MB", None])
def test_tapering_costs_no_accuracy_on_flipped_labels(memory, monkeypatch):
    texts, labels = EASY
    first, second = sorted(set(labels))
    flips = np.random.default_rng(0).random(ROWS) < 0.1
    flipped = np.where((np.array(labels) == first) ^ flips, first, second)
    whole = fit(texts, flipped, memory=memory)
    monkeypatch.setattr(stopping, "_SAMPLE", SAMPLE)
    tapered = fit(texts, flipped, memory=memory)
    assert not np.array_equal(tapered.predict_proba(TEST[0]), whole.predict_proba(TEST[0]))
    assert tapered.score(*TEST) > whole.score(*TEST) - 0.003
