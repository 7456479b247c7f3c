"""Converted fastText models, and fastText's own answers. Add to `fasttext/`, but change nothing."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastlin

FOLDER = Path(__file__).with_name("fasttext")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.kernels
@pytest.mark.parametrize("name", EXPECTED)
def test_converted_models_answer_as_fasttext_did(name):
    path, expected = FOLDER / name, EXPECTED[name]
    model = pickle.loads(path.read_bytes()) if name.endswith(".pickle") else fastlin.load(path)
    top = model.top_k(expected["texts"], 2)
    assert [[f"__label__{label}" for label, _ in row] for row in top] == expected["labels"]
    found = [[probability for _, probability in row] for row in top]
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-4)
