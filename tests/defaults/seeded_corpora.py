"""Data like that which filters are really trained on, and models of it at each stage of life.

The corpora are made up and seeded, and only public names are used, so that this folder's floors
hold for any features and any learner. bench/test_calibration.py measures the same on real corpora.
"""

import string
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pytest

import fastlin
from fastlin import TextClassifier

VARIANTS = {
    "default": {},
    "sparse": {"weights": "sparse"},
    "from disk": {"memory": "1MB"},
    "whole words": {"char_ngram_range": None},
    "full buckets": {"n_features": 2**13},
}
DENSE_VARIANTS = [name for name in VARIANTS if name != "sparse"]
STAGES = "fitted", "loaded", "compressed", "learned on"
# Every variant as it was fitted, and dense and sparse weights at each later stage.
CASES = [(name, "fitted") for name in VARIANTS]
CASES += [(name, stage) for name in ("default", "sparse") for stage in STAGES[1:]]
DENSE_CASES = [case for case in CASES if case[0] != "sparse"]
every_case = pytest.mark.parametrize(("variant", "stage"), CASES)
every_dense_case = pytest.mark.parametrize(("variant", "stage"), DENSE_CASES)


def letters(chance, alphabet=string.ascii_lowercase):
    return "".join(chance.choices(alphabet, k=chance.randint(5, 9)))


def gibberish(rows, seed, words=(3, 30)):
    chance = Random(f"gibberish {seed}")
    return [" ".join(letters(chance) for _ in range(chance.randint(*words))) for _ in range(rows)]


WORDS = np.array(gibberish(6000, "the language", (1, 1)))
COMMON, OWN = 4000, 40  # The words that all classes share, and those that each one prefers.


def documents(classes, seed, length=30, signal=0.2):
    """A text for each of some class numbers. A share of its words come from its class's own."""
    random = np.random.default_rng(seed)
    shape = len(classes), length
    own = COMMON + OWN * np.asarray(classes)[:, None] + random.integers(OWN, size=shape)
    common = random.zipf(1.2, shape) % COMMON
    return list(map(" ".join, WORDS[np.where(random.random(shape) < signal, own, common)].tolist()))


def corpus(rows, shares, seed, **options):
    classes = np.random.default_rng([seed, 1]).choice(len(shares), rows, p=shares)
    return documents(classes, seed, **options), [f"class{k:02}" for k in classes]


def even(classes):
    return np.full(classes, 1 / classes)


def shuffled(texts, labels):
    order = np.random.default_rng(0).permutation(len(texts))
    return [texts[row] for row in order], [labels[row] for row in order]


def trained(estimator, texts, labels, stage):
    """The model at a stage of its life. To learn on, it is loaded and given the last quarter."""
    if stage == "fitted":
        return estimator.fit(texts, labels).model_
    first = len(texts) * 3 // 4 if stage == "learned on" else len(texts)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        estimator.fit(texts[:first], labels[:first]).save(path)
        if stage == "learned on":
            return type(estimator).load(path).partial_fit(texts[first:], labels[first:]).model_
        model = fastlin.load(path)
        return model.compress(path.stat().st_size // 4) if stage == "compressed" else model


def classifier(data, variant, stage, learner=None):
    return trained(TextClassifier(learner, **VARIANTS[variant]), *data, stage)


def calibration_error(model, texts, labels):
    top = model.predict_proba(texts).max(1)
    right = model.predict(texts) == labels
    return abs(np.bincount((top * 9.99).astype(int), top - right)).sum() / len(top)


SHARES = np.array([0.5, 0.25, 0.15, 0.1])
TRAIN, TEST = corpus(3000, SHARES, seed=0), corpus(2000, SHARES, seed=1)


@cache
def usual_model(variant, stage):
    return classifier(TRAIN, variant, stage)


def with_tags(labels):
    return [[label, "even"] if int(label[-1]) % 2 == 0 else [label] for label in labels]


def as_numbers(labels):
    return [float(label[-1]) for label in labels]
