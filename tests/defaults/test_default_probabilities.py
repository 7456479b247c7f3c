"""Calibration on untidy data: a rare class, wrong labels and short texts."""

from functools import cache
from random import Random

import numpy as np
import pytest
from seeded_corpora import (
    SHARES,
    STAGES,
    TEST,
    calibration_error,
    classifier,
    corpus,
    documents,
    even,
    every_case,
    shuffled,
    usual_model,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

# A rare class.


def rare_corpus(positives, negatives, seed):
    """A few of the negatives have the positives' words too."""
    random = np.random.default_rng(seed)
    texts = documents([0] * positives, seed, length=15, signal=0.25)
    others = random.integers(1, 30, negatives)
    alike = negatives // 50
    texts += documents([0] * alike, seed + 1, length=15, signal=0.03)
    texts += documents(others[alike:], seed + 2, length=15, signal=0.1)
    return shuffled(texts, [True] * positives + [False] * negatives)


@cache
def rare_case():
    """50 positives among 48,000 rows; a test of it; and how a calibrated SVM does on that."""
    train, (texts, labels) = rare_corpus(50, 47_950, 0), rare_corpus(500, 20_000, 10)
    labels = np.array(labels)
    weights = np.where(labels, 50 / 500, 47_950 / 20_000)

    def loss_and_recall(model):
        positive = model.predict_proba(texts)[:, 1]
        return log_loss(labels, positive, sample_weight=weights), np.mean(positive[labels] > 0.5)

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    peer = make_pipeline(vectorizer, CalibratedClassifierCV(LinearSVC(random_state=0), cv=5))
    return train, loss_and_recall, loss_and_recall(peer.fit(*train))


@pytest.mark.parametrize(
    ("variant", "stage"), [*(("default", stage) for stage in STAGES), ("from disk", "fitted")]
)
def test_a_rare_class_does_as_well_as_with_a_calibrated_svm(variant, stage):
    train, loss_and_recall, (peer_loss, peer_recall) = rare_case()
    loss, recall = loss_and_recall(classifier(train, variant, stage))
    assert loss <= 1.1 * peer_loss
    assert recall >= 0.8 * peer_recall > 0.1


# Wrong labels.


def with_wrong_labels(rows, share, seed):
    texts, labels = corpus(rows, even(20), seed)
    chance, classes = Random(seed), sorted(set(labels))
    return texts, [
        chance.choice([it for it in classes if it != label]) if chance.random() < share else label
        for label in labels
    ]


@every_case
@pytest.mark.parametrize("share", [0.1, 0.2])
def test_wrong_labels_leave_the_probabilities_right(share, variant, stage):
    model = classifier(with_wrong_labels(4000, share, 0), variant, stage)
    assert calibration_error(model, *with_wrong_labels(4000, share, 1)) <= 0.05


# Short texts.


@every_case
def test_three_words_are_as_sure_as_they_are_right(variant, stage):
    model = usual_model(variant, stage)
    texts = [" ".join(text.split()[:3]) for text in TEST[0]]
    accuracy = np.mean(model.predict(texts) == TEST[1])
    assert model.predict_proba(texts).max(1).mean() == pytest.approx(accuracy, abs=0.08)
    assert accuracy > SHARES.max() + 0.1
