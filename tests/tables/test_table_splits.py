"""Holding out the rows of a table, to calibrate and to cross-validate."""

import json

import numpy as np
import pandas as pd
import pytest
from row_readers import row_reader
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from fastlin import LinearClassifier, TextClassifier, load, read
from fastlin.cli import app
from fastlin.dataset.dataset import gather
from fastlin.training.reader import Examples


def cv_accuracy(frame, folder, *flags):
    frame.to_csv(folder / "rows.csv", index=False)
    arguments = ["cv", str(folder / "rows.csv"), "--json", *flags]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["accuracy"]


def shops(kinds, texts, rows=4000):
    """Rows that repeat by chance. The shop tells the label of nine in ten."""
    random = np.random.default_rng(0)
    shop = random.integers(kinds, size=rows)
    frame = pd.DataFrame({"shop": pd.Categorical(shop)})
    if texts:
        frame["text"] = np.take(texts, shop % len(texts))
    return frame, (shop % 2) ^ (random.random(rows) < 0.1)


@pytest.mark.parametrize("texts", [[], ["by post", "in person", ""]], ids=len)
@pytest.mark.parametrize("kinds", [30, 150])
def test_rows_that_are_equal_by_chance_are_no_copies(kinds, texts, tmp_path):
    frame, labels = shops(kinds, texts)
    sureness = TextClassifier().fit(frame, labels).predict_proba(frame).max(axis=1)
    assert sureness.mean() == pytest.approx(0.9, abs=0.04)
    accuracy = cv_accuracy(frame.assign(label=labels), tmp_path, "--category", "shop")
    assert accuracy == pytest.approx(0.9, abs=0.02)


def test_nor_are_rows_with_no_text_on_disk(tmp_path):
    frame, labels = shops(30, [], rows=40_000)
    frame.assign(label=labels).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["train", str(tmp_path / "rows.csv"), "--category", "shop", "--memory", "1MB"]
    result = CliRunner().invoke(app, [*arguments, "-o", str(tmp_path / "model")])
    assert "on disk" in result.output
    classifier = load(tmp_path / "model")
    assert classifier.predict_proba(frame).max(axis=1).mean() == pytest.approx(0.9, abs=0.03)


def test_rows_on_disk_are_split_alike_in_batches_of_any_size(tmp_path):
    frame, labels = shops(30, [], rows=300_000)
    frame = frame.assign(shop=frame["shop"].astype(int), label=labels.astype(str))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)

    def held_out(name):
        corpus = read(tmp_path / name, category="shop")
        held, _ = row_reader(memory="1MB").read(Examples(corpus)).split(0.01)
        return sorted(gather(held, 10_000).numbers)

    assert 2700 < len(held_out("rows.csv")) < 3300
    assert held_out("rows.csv") == held_out("rows.jsonl")


@pytest.mark.parametrize("seed", range(3))
def test_numbers_alone_are_solved_about_as_well_as_they_can_be(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(9000, 6))).add_prefix("n")
    labels = frame @ random.normal(size=6) + random.logistic(size=len(frame)) > 0

    def loss(learner):
        classifier = TextClassifier(learner).fit(frame[:3000], labels[:3000])
        return log_loss(labels[3000:], classifier.predict_proba(frame[3000:]))

    assert loss(None) < 1.025 * loss(LinearClassifier(solver="lbfgs"))


def test_copies_of_a_row_with_its_own_text_stay_together(tmp_path):
    random = np.random.default_rng(0)
    words = [f"w{a} w{b}" for a, b in random.integers(10**6, size=(400, 2))]
    frame = pd.DataFrame({"text": words, "n": random.random(400), "label": np.arange(400) % 2})
    assert cv_accuracy(pd.concat([frame] * 4), tmp_path, "--number", "n") < 0.6


@pytest.mark.parametrize("role", ["--category", "--number"])
def test_held_out_labels_do_not_choose_among_useless_fields(role, tmp_path):
    accuracies = []
    for seed in range(4):
        noise = np.random.default_rng(seed).integers(8, size=(200, 200))
        frame = pd.DataFrame(noise).add_prefix("c")
        flags = [it for name in frame for it in (role, name)]
        accuracies.append(cv_accuracy(frame.assign(label=np.arange(200) % 2), tmp_path, *flags))
    assert np.mean(accuracies) < 0.55
