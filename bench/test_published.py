"""The tables of Wang and Manning (2012) and Maas et al. (2011), beside fastlin's own figures."""

import gzip
from functools import cache

import numpy as np
import pytest
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from fastlin import NBSVM, LinearClassifier, NaiveBayes, TextClassifier

CORPORA = "rt2k", "imdb", "subj"
BOUNDS = 1.5, 0.4, 0.8  # Differences that Wang and Manning count as significant.
PUBLISHED = {
    "MNB-uni": (83.45, 83.55, 92.58),
    "MNB-bi": (85.85, 86.59, 93.56),
    "SVM-uni": (86.25, 86.95, 90.84),
    "SVM-bi": (87.40, 89.16, 91.74),
    "NBSVM-uni": (87.80, 88.29, 92.40),
    "NBSVM-bi": (89.45, 91.22, 93.18),
    "BoW (bnc)": (85.45, 87.80, 87.77),
    "BoW (bΔt'c)": (85.80, 88.23, 85.65),
    "LDA": (66.70, 67.42, 66.65),
    "Full + BoW": (87.85, 88.33, 88.45),
    "Full + unlabelled + BoW": (88.90, 88.89, 88.13),
}
LEARNERS = {
    "MNB": NaiveBayes(),
    "SVM": LinearClassifier(C=0.1, fit_intercept=False),
    "NBSVM": NBSVM(),
}


@pytest.fixture(scope="module")
def accuracy(data, corpus):
    @cache
    def splits(name):
        """IMDB has a test set; the others have ten folds."""
        if name == "imdb":
            return [(corpus(name, "train"), corpus(name, "test"))]
        lines = gzip.decompress((data / name / "all.tsv.gz").read_bytes()).decode().split("\n")
        labels, texts, folds = np.array([line.split("\t") for line in lines[1:] if line], object).T
        return [
            [(texts[rows], labels[rows]) for rows in (folds != fold, folds == fold)]
            for fold in sorted(set(folds))
        ]

    def measure(make):
        scores = [[make(name).fit(*a).score(*b) for a, b in splits(name)] for name in CORPORA]
        return [100 * np.mean(each) for each in scores]

    return measure


@pytest.fixture
def show(report):
    def add(method, measured=None):
        row = {"method": method if measured else f"{method} (quoted, not reproduced)"}
        for k, name in enumerate(CORPORA):
            row[name] = f"{measured[k]:.2f}" if measured else ""
            row[f"{name}, published"] = f"{PUBLISHED[method][k]:.2f}" if method in PUBLISHED else ""
        report("Published accuracy, %", [row])

    return add


@pytest.mark.parametrize("grams", ["uni", "bi"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_wang_and_manning(learner, grams, accuracy, show):
    def make(name):
        return TextClassifier(
            LEARNERS[learner],
            ngram_range=(1, 1) if grams == "uni" else (1, 2),
            tokenizer="whitespace" if grams == "uni" and name != "subj" else "word",
            tf="binary",
            weighting="none",
            norm="none",
        )

    method, measured = f"{learner}-{grams}", accuracy(make)
    show(method, measured)
    assert (np.round(np.subtract(PUBLISHED[method], measured), 6) <= BOUNDS).all()


@pytest.mark.parametrize(("method", "weighting"), [("bnc", "none"), ("bΔt'c", "delta_idf")])
def test_bag_of_words(method, weighting, accuracy, show):
    options = {"ngram_range": (1, 1), "tf": "binary", "weighting": weighting}
    show(f"BoW ({method})", accuracy(lambda name: TextClassifier(**options)))


@pytest.mark.slow
def test_topics(accuracy, show):
    def make(name):
        words = CountVectorizer(max_features=5000, stop_words="english")
        topics = LatentDirichletAllocation(50, max_iter=10, random_state=0, n_jobs=-1)
        return make_pipeline(words, topics, LinearClassifier())

    show("LDA", accuracy(make))


def test_the_default_beside_word_vectors(accuracy, show):
    show("Full + BoW")
    show("Full + unlabelled + BoW")
    show("fastlin's default", accuracy(lambda name: TextClassifier()))
