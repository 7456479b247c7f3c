"""Class weights and sample weights."""

import numpy as np
import pytest
from seeded_corpora import (
    TEST,
    TRAIN,
    VARIANTS,
    as_numbers,
    classifier,
    corpus,
    even,
    every_dense_case,
    with_tags,
)
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_curve

import fastlin
from fastlin import LinearClassifier, NaiveBayes, TextClassifier, TextRegressor


@every_dense_case
def test_balanced_class_weights_move_the_decision_and_keep_the_ranking(variant, stage):
    train = corpus(12_000, [0.99, 0.01], seed=0, signal=0.08)
    texts, labels = corpus(4000, even(2), seed=1, signal=0.08)
    is_rare = np.array(labels) == "class01"
    plain, balanced = (
        classifier(train, variant, stage, LinearClassifier(class_weight=class_weight))
        for class_weight in (None, "balanced")
    )
    false, true, _ = roc_curve(is_rare, plain.decision_function(texts))
    best = ((1 - false + true) / 2).max()
    assert balanced_accuracy_score(labels, balanced.predict(texts)) >= best - 0.05

    def average_precision(model):
        weights = np.where(is_rare, 0.01, 0.99)
        positive = model.predict_proba(texts)[:, 1]
        return average_precision_score(is_rare, positive, sample_weight=weights)

    assert average_precision(balanced) >= 0.9 * average_precision(plain)


def test_balanced_class_weights_find_more_of_a_rare_class_with_sparse_weights():
    train = corpus(6000, [0.5, 0.49, 0.01], seed=0, signal=0.08)
    texts, labels = corpus(3000, even(3), seed=1, signal=0.08)
    models = (
        TextClassifier(LinearClassifier(class_weight=it), weights="sparse").fit(*train)
        for it in (None, "balanced")
    )
    plain, balanced = (model.predict(texts) == labels for model in models)
    is_rare = np.array(labels) == "class02"
    assert balanced[is_rare].mean() > plain[is_rare].mean() + 0.06
    # No more can be asked overall: the best bias for these very rows gains under two points.
    assert balanced.mean() > plain.mean()


WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 3000)
WEIGHED = {name: (TextClassifier(**it), TRAIN[1]) for name, it in VARIANTS.items()} | {
    "naive Bayes": (TextClassifier(NaiveBayes()), TRAIN[1]),
    "several labels": (TextClassifier(), with_tags(TRAIN[1])),
    "regression": (TextRegressor(), as_numbers(TRAIN[1])),
}


def answers(estimator):
    is_regressor = isinstance(estimator, TextRegressor)
    return (estimator.predict if is_regressor else estimator.predict_proba)(TEST[0])


@pytest.mark.parametrize("name", WEIGHED)
def test_scaling_all_sample_weights_changes_nothing(name):
    estimator, labels = WEIGHED[name]
    expected = answers(estimator.fit(TRAIN[0], labels, WEIGHTS))
    for factor in 1 / WEIGHTS.sum(), 1000:
        found = answers(estimator.fit(TRAIN[0], labels, factor * WEIGHTS))
        np.testing.assert_allclose(found, expected, atol=0.01)
    unweighted = answers(estimator.fit(TRAIN[0], labels))
    assert abs(unweighted - expected).max() > 0.02
    equal = answers(estimator.fit(TRAIN[0], labels, np.full(3000, 1 / 3000)))
    np.testing.assert_allclose(equal, unweighted, atol=0.01)


@pytest.mark.parametrize("saved", [False, True])
def test_later_batches_are_weighed_against_the_first(saved, tmp_path):
    def after(first, later):
        model = TextClassifier().fit(*TRAIN, np.full(3000, first))
        if saved:
            model.save(tmp_path / "model")
            model = TextClassifier.load(tmp_path / "model")
        model.partial_fit(TEST[0][:300], ["class03"] * 300, sample_weight=np.full(300, later))
        return model.predict_proba(TEST[0][:300])[:, 3]

    equal = after(1, 1)
    np.testing.assert_allclose(after(0.001, 0.001), equal, atol=0.01)
    assert after(1000, 1).mean() < equal.mean() - 0.1


def test_one_huge_sample_weight_does_not_silence_the_other_rows():
    weights = np.ones(3000)
    weights[0] = 1e6
    plain = TextClassifier().fit(*TRAIN).score(*TEST)
    assert TextClassifier().fit(*TRAIN, weights).score(*TEST) > plain - 0.03


def test_the_weights_of_a_matrix_s_rows_keep_their_scale():
    X = fastlin.TextHasher(n_features=2**14).transform(TRAIN[0][:300])
    doubled = LinearClassifier(tol=1e-6, C=0.01).fit(X, TRAIN[1][:300], np.full(300, 2))
    costlier = LinearClassifier(tol=1e-6, C=0.02).fit(X, TRAIN[1][:300])
    np.testing.assert_allclose(doubled.coef_, costlier.coef_, atol=1e-3)
