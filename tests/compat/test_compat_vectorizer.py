import io
import pickle
from inspect import signature
from random import Random

import made_up_text
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from compat.same_matrix import assert_same_matrix
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.utils import murmurhash3_32

from fastlin.compat import HashingVectorizer

pytestmark = pytest.mark.filterwarnings("ignore:Your stop_words may be inconsistent")
TEXTS = ["The cat sat on the mat", "", "L’été à Paris,  ΟΔΟΣ\t好吃 a_b İ", "x", " a\n"]


def check(texts, **options):
    expected = text.HashingVectorizer(**options).transform(texts)
    assert_same_matrix(HashingVectorizer(**options).transform(texts), expected)


def random_options(random, texts):
    low = random.choice([1, 1, 2, 3, 6])
    words = " ".join(texts).lower().split()
    return {
        "analyzer": random.choice(["word", "word", "char", "char_wb"]),
        "ngram_range": (low, low + random.choice([0, 1, 1, 3])),
        "n_features": random.choice([1, 2, 7, 128, 129, 1000, 2**20, 2**20, 2**31 - 2]),
        "lowercase": random.random() < 0.7,
        "strip_accents": random.choice([None, None, None, None, "ascii", "unicode"]),
        "stop_words": random.choice([None, None, "english", words[::2]]),
        "binary": random.random() < 0.2,
        "norm": random.choice([None, "l1", "l2"]),
        "alternate_sign": random.random() < 0.7,
        "dtype": random.choice([np.float64, np.float32, np.int64, np.int32]),
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.kernels
def test_fuzz_against_scikit_learn(seed):
    """2,500 texts for each seed, times FASTLIN_FUZZ."""
    random = Random(seed)
    for _ in range(int(100 * made_up_text.SCALE)):
        texts = [made_up_text.text(random, surrogates=False) for _ in range(25)]
        check(texts, **random_options(random, texts))


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_extremes(analyzer):
    edges = ["x" * n + piece for n in range(131) for piece in ("", " é", "é", "\u3000 y")]
    check([*edges, "x" * 30_000, "a " * 30_000, "\0", "  "], analyzer=analyzer, ngram_range=(1, 3))


@pytest.mark.parametrize("analyzer", ["word", "char_wb"])
def test_every_character(analyzer):
    codes = [*range(0xD800), *range(0xE000, 0x20100), *range(0xE0000, 0xE0200), 0x10FFFF]
    lines = [" ".join(f"a{chr(c)}" for c in codes[at : at + 99]) for at in range(0, len(codes), 99)]
    check(lines, analyzer=analyzer, ngram_range=(1, 1) if analyzer == "word" else (4, 4))


def test_many_chunks_on_threads():
    check([f"row {i} " + "some more words " * (i % 9) for i in range(20_000)], ngram_range=(1, 2))


def test_the_hash_with_no_absolute_value():
    assert murmurhash3_32("akqlrggi") == -(2**31)
    check(["akqlrggi"], n_features=1000)


@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": r"\w+", "ngram_range": (1, 2), "stop_words": "english"},
        {"token_pattern": r"(\w)\w"},
        {"tokenizer": lambda doc: doc.split(" "), "token_pattern": None, "ngram_range": (1, 3)},
        {"analyzer": lambda doc: [doc, doc.encode()[:2]]},
        {"preprocessor": str.upper},
        {"strip_accents": str.title},
        {"stop_words": {"cat", "été", 3}},
        {"ngram_range": (0, 2)},
        {"ngram_range": (2, 40), "analyzer": "char"},
        {"ngram_range": (np.int32(1), np.int64(2)), "n_features": np.int32(77)},
        {"dtype": bool, "norm": None},
        {"dtype": np.uint8, "alternate_sign": False},
        {"dtype": "float32"},
    ],
)
def test_other_settings(options):
    check(TEXTS, **options)


def test_a_subclass_keeps_its_analysis():
    def reversing(base):
        class Reversing(base):
            def build_tokenizer(self):
                return lambda doc: doc[::-1].split()

        return Reversing().transform(TEXTS)

    assert_same_matrix(reversing(HashingVectorizer), reversing(text.HashingVectorizer))


def test_bytes_files_and_file_names(tmp_path):
    content = "déjà vu".encode("latin-1")
    check([content], encoding="latin-1")
    check([content], decode_error="replace")
    (tmp_path / "a").write_bytes(content)
    check([tmp_path / "a"], input="filename", decode_error="ignore")
    X = HashingVectorizer(input="file").transform(map(io.StringIO, TEXTS))
    assert_same_matrix(X, text.HashingVectorizer().transform(TEXTS))
    with pytest.raises(UnicodeDecodeError):
        HashingVectorizer().transform([content])


@pytest.mark.parametrize("container", [iter, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("options", [{}, {"token_pattern": r"\w+"}])
def test_containers(container, options):
    X = HashingVectorizer(**options).fit_transform(container(TEXTS))
    assert_same_matrix(X, text.HashingVectorizer(**options).transform(TEXTS))


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("options", [{}, {"lowercase": False}, {"token_pattern": r"\w+"}])
def test_a_null_names_its_row(container, options):
    with pytest.raises(ValueError, match="row 5000 is missing"):
        HashingVectorizer(**options).transform(container(["ok"] * 5000 + [None]))


@pytest.mark.parametrize("options", [{}, {"token_pattern": r"\w+"}, {"analyzer": str.split}])
def test_nan_is_refused_in_the_words_of_scikit_learn(options):
    words = r"np\.nan is an invalid document, expected byte or unicode string\."
    with pytest.raises(ValueError, match=f"row 1 is missing: {words}"):
        HashingVectorizer(**options).fit_transform(["ok", np.nan])


@pytest.mark.parametrize(
    ("texts", "options", "error", "message"),
    [
        ("one text", {}, ValueError, "string object received"),
        ([], {}, ValueError, "empty sequence"),
        (["a", 3], {}, TypeError, "row 1 is int"),
        (pd.DataFrame({"text": TEXTS}), {}, TypeError, "whole DataFrame"),
        (TEXTS, {"ngram_range": (2, 1)}, ValueError, "ngram_range"),
        (TEXTS, {"n_features": 0}, ValueError, "n_features"),
        (TEXTS, {"n_features": 2**31}, ValueError, "n_features"),
        (TEXTS, {"analyzer": "line"}, ValueError, "analyzer"),
        (TEXTS, {"norm": "l3"}, ValueError, "norm"),
        (TEXTS, {"stop_words": "french"}, ValueError, "stop list"),
    ],
)
def test_bad_input(texts, options, error, message):
    with pytest.raises(error, match=message):
        HashingVectorizer(**options).transform(texts)


def test_parameters_clone_and_pickle():
    assert signature(HashingVectorizer) == signature(text.HashingVectorizer)
    vectorizer = HashingVectorizer(analyzer="char", n_features=99)
    for copy in clone(vectorizer), pickle.loads(pickle.dumps(vectorizer)):
        assert type(copy) is HashingVectorizer
        assert_same_matrix(copy.transform(TEXTS), vectorizer.transform(TEXTS))
