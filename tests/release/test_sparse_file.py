"""A saved sparse model. Add others beside it, but never regenerate it or its answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastlin

FOLDER = Path(__file__).parent / "sparse_models"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.kernels
@pytest.mark.parametrize("name", EXPECTED["models"])
def test_saved_sparse_models_answer_as_they_did(name):
    model, expected = fastlin.load(FOLDER / name), EXPECTED["models"][name]
    texts = EXPECTED["texts"]
    assert list(model.predict(texts)) == expected["labels"]
    np.testing.assert_allclose(model.decision_function(texts), expected["scores"], atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(texts), expected["probabilities"], atol=1e-5)
    best = [probability for ((_, probability),) in model.top_k(texts)]
    np.testing.assert_allclose(best, np.max(expected["probabilities"], 1), atol=1e-5)
