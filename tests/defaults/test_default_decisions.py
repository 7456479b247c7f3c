"""From probabilities to answers: a promised precision, the metric of tuning, the best label."""

import json

import numpy as np
import pytest
from corpora import write_jsonl
from seeded_corpora import (
    SHARES,
    TEST,
    corpus,
    documents,
    even,
    gibberish,
)
from typer.testing import CliRunner

import fastlin
from fastlin import LinearClassifier, TextClassifier
from fastlin.cli import app


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_new_rows_meet_a_promised_precision(tmp_path):
    model = TextClassifier().fit(*corpus(3000, SHARES, seed=0, signal=0.04))
    model.save(tmp_path / "model")
    texts, labels = map(np.array, corpus(3000, SHARES, seed=1, signal=0.04))
    top, right = model.predict_proba(texts).max(1), model.predict(texts) == labels
    assert right.mean() < 0.9
    met = 0
    for seed in range(20):
        seen, new = np.split(np.random.default_rng(seed).permutation(3000), 2)
        rows = write_jsonl(tmp_path / "rows.jsonl", texts[seen], labels[seen])
        test = "test", tmp_path / "model", rows, "--precision", 0.95
        found = json.loads(command(*test, "--json"))
        assert found["precision"] > found["precision_lower_bound"] >= 0.95
        assert found["coverage"] > 0.3
        met += right[new][top[new] >= found["threshold"]].mean() >= 0.95
    assert met >= 18
    said = command(*test)
    assert all(f"{100 * found[it]:.2f}" in said for it in ("precision", "precision_lower_bound"))


@pytest.mark.parametrize(
    ("metric", "least", "most"),
    [
        (None, 0.45, 0.55),
        ("macro_f1", 0.45, 0.55),
        ("accuracy", 0.98, 1),
        ("average_precision", 0, 0.05),
        ("log_loss", 0.05, 0.07),  # The entropy of the labels is 0.056.
    ],
)
def test_tuning_shows_that_a_rare_class_was_ignored(metric, least, most):
    texts, labels = documents([0] * 3000, seed=0, length=8), np.arange(3000) % 100 == 0
    tuned = fastlin.tune(texts, labels, seconds=0.001, **{"metric": metric} if metric else {})
    assert not tuned.predict(TEST[0]).any()
    assert least < tuned.trials_[0]["score"] < most


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("shares", "weights"), [([0.97, 0.03], "dense"), (SHARES, "dense"), (SHARES, "sparse")]
)
def test_predict_gives_the_most_probable_class(shares, weights, class_weight):
    texts, labels = corpus(3000, shares, seed=0, signal=0.08)
    model = TextClassifier(LinearClassifier(class_weight=class_weight), weights=weights)
    model.fit(texts + gibberish(100, 0), labels + ["class01"] * 100)
    new = corpus(500, even(len(shares)), seed=1, signal=0.08)[0]
    new += [*(" ".join(text.split()[:2]) for text in new), *gibberish(50, 1), ""]
    predicted = model.predict(new).tolist()
    assert predicted == model.classes_[model.predict_proba(new).argmax(1)].tolist()
    assert predicted == [top[0][0] for top in model.top_k(new)]
    assert predicted[::20] == [model.predict([text])[0] for text in new[::20]]
    assert len(set(predicted)) == len(shares)
