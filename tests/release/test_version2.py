"""Models and pickles of format version 2. Add to `version2/`, but change nothing there."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastlin

HERE = Path(__file__).parent / "version2"
EXPECTED = json.loads((HERE / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((HERE / f"{name}.pickle").read_bytes())


@pytest.mark.kernels
@pytest.mark.parametrize("name", EXPECTED["answers"])
def test_they_answer_as_they_did(name):
    for model in fastlin.load(HERE / f"{name}.fastlin"), unpickled(name):
        answer = model.predict if name == "regressor" else model.predict_proba
        np.testing.assert_allclose(answer(EXPECTED["texts"]), EXPECTED["answers"][name], atol=1e-5)


def test_they_learn_on():
    classifier = unpickled("multiclass").partial_fit(
        ["app crashes", "a refund"], ["bug", "billing"]
    )
    assert classifier.predict(["app crashes"]).tolist() == ["bug"]
    regressor = unpickled("regressor")
    before = regressor.predict(["app crashes"])[0]
    assert regressor.partial_fit(["app crashes"], [200]).predict(["app crashes"])[0] > before + 30
