"""The function that engines send to their workers. integration/ runs it in the engines."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import fasttext_models
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from corpora import tagged, topics

import fastlin
from fastlin.model import scorer as module

TEXTS, LABELS = topics(200)


def saved(path, texts=TEXTS, labels=LABELS):
    fastlin.TextClassifier().fit(texts, labels).save(path)
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("scorer") / "model.fastlin")


@pytest.fixture
def loads(monkeypatch):
    """The threads that each model is loaded for, in a process that starts with none."""
    calls = []

    def load(path, n_jobs):
        calls.append(n_jobs)
        return fastlin.load(path, n_jobs=n_jobs)

    module._load_version.cache_clear()
    monkeypatch.setattr(module, "load", load)
    return calls


@pytest.mark.parametrize("data", [topics(200, 2), topics(200), tagged(200)])
def test_it_gives_the_probability_of_the_label(tmp_path, data):
    path = saved(tmp_path / "model.fastlin", *data)
    model = fastlin.load(path)
    for label, expected in zip(model.classes_, model.predict_proba(TEXTS).T, strict=True):
        for column in TEXTS, pa.array(TEXTS), pl.Series(TEXTS), pd.Series(TEXTS):
            np.testing.assert_array_equal(fastlin.Scorer(path, label)(column), expected)


def test_a_regressor_gives_its_prediction(tmp_path):
    regressor = fastlin.TextRegressor().fit(TEXTS, list(map(len, TEXTS)))
    regressor.save(tmp_path / "model.fastlin")
    scores = fastlin.Scorer(tmp_path / "model.fastlin")(pa.array(TEXTS))
    assert scores.dtype == np.float64
    np.testing.assert_array_equal(scores, regressor.predict(TEXTS))
    with pytest.raises(ValueError, match="drop `label`"):
        fastlin.Scorer(tmp_path / "model.fastlin", "class1")


def test_a_fasttext_model_gives_fasttexts_probability():
    texts = [text for _, text in fasttext_models.examples(2)[:50]]
    answers = zip(*fasttext_models.oracle("two classes").predict(texts, k=2), strict=True)
    expected = [values[labels.index("__label__c1")] for labels, values in answers]
    scorer = fastlin.Scorer(fasttext_models.model_file("two classes"), "c1")
    np.testing.assert_allclose(scorer(texts), expected, atol=1e-4)


def test_a_copy_loads_from_a_url(path, loads):
    fastlin.load(path).save("memory://scorer/model.fastlin")
    sent = pickle.dumps(fastlin.Scorer("memory://scorer/model.fastlin", "class1"))
    module._load_version.cache_clear()
    np.testing.assert_array_equal(pickle.loads(sent)(TEXTS), fastlin.Scorer(path, "class1")(TEXTS))


@pytest.mark.parametrize("rows", [0, 200])
@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_a_column_is_added(path, make, rows):
    scorer = fastlin.Scorer(path, "class1")
    batch = make({"id": range(200), "body": TEXTS})[:rows]
    scored = scorer.add_column(batch, text="body", name="quality")
    assert type(scored) is type(batch)
    assert scored.schema == batch.schema.append(pa.field("quality", pa.float64()))
    assert scored["quality"].to_pylist() == scorer(TEXTS)[:rows].tolist()


def test_a_process_loads_once_for_all_copies_and_threads(path, loads):
    sent = pickle.dumps(fastlin.Scorer(path, "class1"))
    assert len(sent) < 400 + len(str(path))
    module._load_version.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: pickle.loads(sent)(TEXTS).tolist(), range(8)))
    assert results == results[:1] * 8
    fastlin.Scorer(path, "class2", n_jobs=3)
    assert loads == [1, 1, 3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_during_a_load_does_not_hang(path):
    scorer = fastlin.Scorer(path, "class1")
    expected = scorer(TEXTS).tolist()
    with module._loading, multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(scorer, [TEXTS]).get(30).tolist() == expected


def test_a_replaced_file_is_never_confused_with_the_old(tmp_path, loads):
    path = saved(tmp_path / "model.fastlin")
    old = fastlin.Scorer(path, "class1")
    before = old(TEXTS).tolist()
    new = fastlin.Scorer(saved(path, TEXTS, LABELS[::-1]), "class1")
    assert pickle.dumps(new) != pickle.dumps(old)
    assert pickle.loads(pickle.dumps(new))(TEXTS).tolist() != before
    module._load_version.cache_clear()
    assert old(TEXTS).tolist() == before
    with pytest.raises(ValueError, match="not the file that this Scorer was made from"):
        pickle.loads(pickle.dumps(old))(TEXTS)


def test_mistakes_are_named_before_any_work(path, tmp_path):
    with pytest.raises(ValueError, match=r"pass the `label`.*'class0'"):
        fastlin.Scorer(path)
    with pytest.raises(ValueError, match="no label 'good'"):
        fastlin.Scorer(path, "good")
    with pytest.raises(TypeError, match="path or URL of a saved model, not Model"):
        fastlin.Scorer(fastlin.load(path), "class1")
    with pytest.raises(FileNotFoundError):
        fastlin.Scorer(tmp_path / "absent", "class1")
    with pytest.raises(ValueError, match="n_jobs"):
        fastlin.Scorer(path, "class1", n_jobs=0)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"text": ["a"]}, "not dict; ask the engine for Arrow"),
        (pa.table({"body": ["a"]}), r"no column is named 'text'.*'body'"),
        (pa.table({"text": ["a"], "score": [1]}), "already named 'score'"),
        (pa.table({"text": ["a", None]}), "row 1 is missing"),
    ],
)
def test_a_bad_batch_is_refused(path, batch, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastlin.Scorer(path, "class1").add_column(batch)
