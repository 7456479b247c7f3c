"""A table of texts, categories and numbers, beside scikit-learn's `ColumnTransformer`."""

import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import fastlin
from fastlin.features.tables import Table

TEXTS = ["Title", "Review Text"]
CATEGORIES = ["Division Name", "Department Name", "Class Name"]
NUMBERS = ["Age", "Rating", "Recommended IND", "Positive Feedback Count"]
FLOORS = {"Recommended IND": 0.925, "Rating": 0.643}


def clothing(data, split, label):
    frame = pd.read_csv(data / "clothing" / f"{split}.csv.gz")[TEXTS + CATEGORIES + NUMBERS]
    frame = frame.fillna(dict.fromkeys(TEXTS, "")).astype(dict.fromkeys(CATEGORIES, "category"))
    return frame.drop(columns=label), frame[label]


def scikit_learn(label):
    texts = [(it, TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), it) for it in TEXTS]
    categories = "categories", OneHotEncoder(handle_unknown="ignore"), CATEGORIES
    numbers = "numbers", StandardScaler(), [it for it in NUMBERS if it != label]
    return make_pipeline(ColumnTransformer([*texts, categories, numbers]), LinearSVC())


def as_one_text(frame):
    return ["\n".join(map(str, row)) for row in frame.to_numpy()]


@pytest.mark.parametrize("label", FLOORS)
def test_clothing(label, data, race, report):
    (train, labels), (test, truth) = (clothing(data, it, label) for it in ("train", "test"))
    contestants = {
        "fastlin": (fastlin.TextClassifier(), train, test),
        "fastlin, all as one text": (fastlin.TextClassifier(), *map(as_one_text, (train, test))),
        "scikit-learn": (scikit_learn(label), train, test),
    }
    fits = race(
        {who: lambda it=it: it[0].fit(it[1], labels) for who, it in contestants.items()}, 3, 2
    )
    predictions = race({who: lambda it=it: it[0].predict(it[2]) for who, it in contestants.items()})
    accuracy = {who: model.score(rows, truth) for who, (model, _, rows) in contestants.items()}
    for who in contestants:
        line = {"label": label, "who": who, "accuracy %": 100 * accuracy[who]}
        times = {"fit ms": 1e3 * fits[who], "predict ms": 1e3 * predictions[who]}
        report("Tables", [line | times | {"fit, x scikit-learn": fits["scikit-learn"] / fits[who]}])
    assert accuracy["fastlin"] >= FLOORS[label]
    assert fits["scikit-learn"] >= 5 * fits["fastlin"]


@pytest.mark.parametrize("label", ["Recommended IND", "Rating", "Department Name"])
def test_texts_joined_or_apart(label, data, monkeypatch, report):
    """On training folds, and whole words, since only a joined text has character n-grams."""
    frame, labels = clothing(data, "train", label)
    texts, labels = frame[TEXTS][labels.notna()], labels.dropna().astype(str)

    def accuracy(rows):
        classifier = fastlin.TextClassifier(char_ngram_range=None)
        folds = RepeatedKFold(n_splits=5, n_repeats=3, random_state=0)
        return 100 * cross_val_score(classifier, rows, labels, cv=folds, error_score="raise").mean()

    row = {"label": label, "joined": accuracy(as_one_text(texts)), "both": accuracy(texts)}
    monkeypatch.setattr(Table, "text_lengths", (1e-6, len(TEXTS) ** -0.5))  # No option does this.
    report("Two text columns: accuracy on training folds, %", [row | {"apart": accuracy(texts)}])
