"""Each test runs in a folder that holds the crawl and three models."""

import pandas as pd
import pytest
from corpora import rated, topics
from crawls import ROWS, TEXTS, save

import fastlin


@pytest.fixture(scope="module")
def models():
    return {
        "topic": fastlin.TextClassifier().fit(*topics(600)).model_,
        "q": fastlin.TextClassifier().fit(*topics(600, classes=2, seed=3)).model_,
        "stars": fastlin.TextRegressor().fit(*rated(300)).model_,
    }


@pytest.fixture(autouse=True)
def folder(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in models.items():
        model.save(name)
    for shard, rows in enumerate([ROWS[:900], [], ROWS[900:1000], ROWS[1000:]]):
        save(f"crawl/{shard}.jsonl", rows)


@pytest.fixture(scope="module")
def scores(models):
    table = pd.DataFrame(ROWS)
    table["topic"] = models["topic"].predict(TEXTS)
    table["q"] = models["q"].predict(TEXTS)
    table["q_class1"] = models["q"].predict_proba(TEXTS)[:, 1]
    table["q_familiarity"] = models["q"].familiarity(TEXTS)
    table["stars"] = models["stars"].predict(TEXTS)
    return table
