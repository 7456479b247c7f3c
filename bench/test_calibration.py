"""The defaults on untidy data: junk, rare classes, wrong labels, short texts and weights.

tests/defaults/ holds the same floors on made-up text, and test_precision.py
measures how often a promised precision is met.
"""

import string
from random import Random

import numpy as np
import pytest
from measures import calibration_error
from peers import shuffled
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, balanced_accuracy_score, log_loss, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fastlin
from fastlin import LinearClassifier, TextClassifier


@pytest.fixture
def at_most(report):
    def check(case, figure, measured, bound):
        show(report, case, figure, measured, f"at most {bound:.3g}")
        return measured <= bound

    return check


@pytest.fixture
def at_least(report):
    def check(case, figure, measured, bound):
        show(report, case, figure, measured, f"at least {bound:.3g}")
        return measured >= bound

    return check


def show(report, case, figure, measured, floor):
    row = {"case": case, "figure": figure, "measured": float(measured), "floor": floor}
    report("The defaults on untidy data", [row])


def made_up(rows, seed, words, alphabets=(string.ascii_lowercase,)):
    chance = Random(seed)

    def word():
        return "".join(chance.choices(chance.choice(alphabets), k=chance.randint(3, 9)))

    return [" ".join(word() for _ in range(chance.randint(*words))) for _ in range(rows)]


def random_strings(rows, seed):
    return made_up(rows, seed, (20, 200))


def keyboard_mash(rows, seed):
    return made_up(rows, seed, (1, 6), ("qwertyuiop", "asdfghjkl", "zxcvbnm"))


def mixed(texts, labels):
    return tuple(map(list, zip(*shuffled(texts, labels), strict=True)))


@pytest.mark.parametrize(
    ("name", "junk", "rows"), [("20news", random_strings, 2000), ("banking77", keyboard_mash, 130)]
)
def test_a_class_of_new_words(name, junk, rows, corpus, at_least):
    texts, labels = mixed(*corpus(name, "train"))
    if name == "20news":
        texts, labels = texts[:3000], ["good"] * len(texts[:3000])
    model = TextClassifier().fit(*mixed(texts + junk(rows, 0), labels + ["junk"] * rows))
    recall = np.mean(model.predict(junk(1000, 1)) == "junk")
    assert at_least(f"{name} and {junk.__name__.replace('_', ' ')}", "recall of junk", recall, 0.95)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("imdb", {}),
        ("imdb", {"n_features": 2**20}),  # Nearly every bucket is in use.
        ("20news", {"n_features": 2**20}),
        ("banking77", {}),
        ("langid", {}),
        ("sib200", {}),
    ],
    ids=str,
)
def test_gibberish(name, options, corpus, at_most):
    texts, labels = corpus(name, "train")
    model = TextClassifier(**options).fit(texts, labels)
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    furthest = abs(model.predict_proba(made_up(2000, 0, (1, 20))).mean(0) - shares).max()
    sure = np.mean(model.predict_proba(made_up(2000, 1, (3, 3))).max(1) > 0.9)
    case = f"gibberish, {name} {options or ''}"
    near = at_most(case, "furthest from a class's share", furthest, 0.05)
    assert at_most(case, "three words that score over 0.9", sure, 0.05)
    assert near


def test_fifty_positives(corpus, at_least, at_most):
    """Posts about space, among other posts and reviews. Test rows are weighed to the same share."""

    def rows(split):
        posts = list(zip(*mixed(*corpus("20news", split)), strict=True))
        others = [text for text, group in posts if group != "sci.space"]
        others += (
            corpus("imdb", split)[0] + corpus("banking77", split)[0] + corpus("trec50", split)[0]
        )
        Random(0).shuffle(others)
        return [text for text, group in posts if group == "sci.space"], others[:47_950]

    positives, negatives = rows("train")
    positives = positives[:50]
    train = mixed(positives + negatives, [True] * len(positives) + [False] * len(negatives))
    new_positives, new_negatives = rows("test")
    truth = np.arange(len(new_positives) + len(new_negatives)) < len(new_positives)
    weights = np.where(truth, len(positives) / truth.sum(), len(negatives) / (~truth).sum())

    def loss_and_recall(model):
        positive = model.fit(*train).predict_proba(new_positives + new_negatives)[:, 1]
        return log_loss(truth, positive, sample_weight=weights), np.mean(positive[truth] > 0.5)

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    peer = make_pipeline(vectorizer, CalibratedClassifierCV(LinearSVC(), cv=5))
    (loss, recall), (peer_loss, peer_recall) = map(loss_and_recall, (TextClassifier(), peer))
    case = f"{len(positives)} positives in {len(train[0]):,} rows"
    is_close = at_most(case, "log loss, by 1.1 of a calibrated SVM's", loss, 1.1 * peer_loss)
    assert at_least(case, "recall, by 0.8 of that SVM's", recall, 0.8 * peer_recall)
    assert is_close


@pytest.mark.parametrize("share", [0, 0.1, 0.2])
@pytest.mark.parametrize("name", ["20news", "banking77", "trec50"])
def test_wrong_labels(name, share, corpus, at_most):
    chance, classes = Random(0), sorted(set(corpus(name, "train")[1]))

    def noisy(texts, labels):
        return texts, [
            chance.choice([it for it in classes if it != label])
            if chance.random() < share
            else label
            for label in labels
        ]

    model = TextClassifier().fit(*noisy(*corpus(name, "train")))
    # Ten draws of the wrong labels, since on trec50's 500 rows one draw's luck counts as error.
    error = calibration_error(model, *noisy(*(10 * it for it in corpus(name, "test"))))
    assert at_most(f"{share:.0%} wrong labels, {name}", "calibration error", error, 0.05)


@pytest.mark.parametrize("name", ["imdb", "20news", "banking77", "sst5"])
def test_three_words(name, corpus, at_most):
    model, chance = TextClassifier().fit(*corpus(name, "train")), Random(0)
    texts, labels = corpus(name, "test")

    def excerpt(words):
        start = chance.randrange(max(len(words) - 2, 1))
        return " ".join(words[start : start + 3])

    short = [excerpt(text.split()) for text in texts]
    gap = model.predict_proba(short).max(1).mean() - np.mean(model.predict(short) == labels)
    assert at_most(f"three words, {name}", "confidence less accuracy", abs(gap), 0.08)


def one_percent_positive(texts, labels):
    texts, labels = mixed(texts, labels)
    negatives = [text for text, label in zip(texts, labels, strict=True) if label == "neg"]
    positives = [text for text, label in zip(texts, labels, strict=True) if label == "pos"]
    positives = positives[: len(negatives) // 99]
    return mixed(positives + negatives, [True] * len(positives) + [False] * len(negatives))


def test_balanced_class_weights(corpus, at_least):
    train, (texts, labels) = one_percent_positive(*corpus("imdb", "train")), corpus("imdb", "test")
    truth = np.array(labels) == "pos"
    plain, balanced = (
        TextClassifier(LinearClassifier(class_weight=it)).fit(*train) for it in (None, "balanced")
    )
    false, true, _ = roc_curve(truth, plain.decision_function(texts))
    best = ((1 - false + true) / 2).max()
    weights = np.where(truth, 0.01, 0.99)
    usual, ranking = (
        average_precision_score(truth, it.decision_function(texts), sample_weight=weights)
        for it in (plain, balanced)
    )
    case, found = "balanced, imdb with 1% positives", balanced.predict(texts)
    decides = at_least(
        case, "balanced accuracy", balanced_accuracy_score(truth, found), best - 0.05
    )
    assert at_least(case, "average precision", ranking, 0.9 * usual)
    assert decides


@pytest.mark.parametrize("name", ["imdb", "banking77"])
def test_sample_weights_that_sum_to_one(name, corpus, at_most):
    train, texts = corpus(name, "train"), corpus(name, "test")[0]
    weights = np.random.default_rng(0).uniform(0.2, 3, len(train[0]))
    given, scaled = (
        TextClassifier().fit(*train, it).predict_proba(texts)
        for it in (weights, weights / weights.sum())
    )
    change = abs(given - scaled).max()
    assert at_most(f"weights that sum to 1, {name}", "most change in a probability", change, 0.01)


def test_tuning_with_one_percent_positives(corpus, at_most):
    """Its first trial is the default, whose score must not be that of ignoring the class."""
    train = one_percent_positive(*corpus("imdb", "train"))
    trial = fastlin.tune(*train, seconds=0.001).trials_[0]
    assert at_most("tune, imdb with 1% positives", trial["metric"], trial["score"], 0.9)
