"""A real sentence-transformers model, by its name and from a folder."""

import json

import numpy as np
import pytest
from corpora import TICKETS, run
from sentence_transformers import SentenceTransformer

import fastlin
from fastlin.features.vectors.encoders import Encoder

NAME = "sentence-transformers/all-MiniLM-L6-v2"
UNSEEN = {"reimbursement": "billing", "postman": "delivery"}  # No ticket has these words.


@pytest.fixture(scope="module")
def model():
    return SentenceTransformer(NAME)


@pytest.fixture(scope="module")
def tickets():
    [(texts, labels)] = fastlin.read(TICKETS / "train.tsv")
    assert not any(word in text.lower() for word in UNSEEN for text in texts)
    return texts, labels


def test_a_models_own_words_are_its_whole_ones(model):
    expected = [piece for piece in model.tokenizer.get_vocab() if piece.isalnum()]
    words = Encoder(model).own_words()
    assert set(words) <= set(expected)
    assert len(words) > 0.99 * len(expected)
    assert {"refund", "parcel"} & set(words)


def test_vectors_by_name_teach_unseen_words(model, tickets):
    vectors = fastlin.Vectors.from_encoder(NAME, [*tickets[0], *UNSEEN], max_words=1000)
    place = vectors.words.index("postman")
    np.testing.assert_allclose(vectors.matrix[place], model.encode("postman"), atol=1e-5)
    classifier = fastlin.TextClassifier(vectors=vectors).fit(*tickets)
    assert classifier.predict(list(UNSEEN)).tolist() == list(UNSEEN.values())


def test_the_command_distils_from_a_folder(model, tmp_path):
    model.save(str(tmp_path / "encoder"))
    texts = [text for batch, _ in fastlin.read(TICKETS / "test.tsv") for text in batch]
    texts += ["I want a reimbursement of the fee", "the postman never brought the box"]
    (tmp_path / "more.txt").write_text("\n".join(texts))
    flags = "--unlabelled", "more.txt", "--encoder", "encoder", "-o", "m", "--json"
    result = json.loads(run("distil", TICKETS / "train.tsv", *flags, cwd=tmp_path).stdout)
    assert result["unlabelled_rows"] == len(texts)
    assert result["teacher_weight"] > 0
    assert fastlin.load(tmp_path / "m").predict(list(UNSEEN)).tolist() == list(UNSEEN.values())


def test_a_folder_that_holds_no_model_says_what_to_do(tmp_path):
    with pytest.raises(OSError, match="can't be loaded; check its name"):
        fastlin.Vectors.from_encoder(tmp_path)
