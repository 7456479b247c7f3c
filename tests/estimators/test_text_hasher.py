import pickle
import sys
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastlin import TextHasher
from fastlin.features import texts as text_module

TEXTS = ["good film", "", "très BON, très bon", "好吃", "good film", "a text of over twelve bytes"]


def dictionary(texts, kind):
    encoded = pa.array(texts, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(kind))


def variable_width(texts):
    if not hasattr(np.dtypes, "StringDType"):
        pytest.skip("NumPy 1 has no StringDType")
    return np.array(texts, np.dtypes.StringDType(na_object=None))


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "generator": lambda texts: (text for text in texts),
    "dict values": lambda texts: dict(enumerate(texts)).values(),
    "numpy object": lambda texts: np.array(texts, object),
    "numpy variable": variable_width,
    "pandas": lambda texts: pd.Series(texts, index=range(len(texts), 0, -1)),
    "pandas object": lambda texts: pd.Series(texts, dtype=object),
    "pandas python": lambda texts: pd.Series(texts, dtype="string[python]"),
    "pandas arrow": lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    "pandas category": lambda texts: pd.Series(texts, dtype="category"),
    "pandas index": pd.Index,
    "polars": lambda texts: pl.Series(texts, dtype=pl.String),
    "polars category": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "polars object": lambda texts: pl.Series(texts, dtype=pl.Object),
    "polars sliced": lambda texts: pl.Series(["x", *texts, "y"])[1:-1],
    "arrow": lambda texts: pa.array(texts, pa.string()),
    "arrow large": lambda texts: pa.array(texts, pa.large_string()),
    "arrow view": lambda texts: pa.array(texts, pa.string_view()),
    "arrow sliced": lambda texts: pa.array([None, "x", *texts, None], pa.string())[2:-1],
    "arrow chunked": lambda texts: pa.chunked_array([texts[:2], [], texts[2:]], pa.string()),
    "arrow dictionary": lambda texts: dictionary(texts, pa.string()),
    "arrow dictionary of views": lambda texts: dictionary(texts, pa.string_view()),
}
containers = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


def assert_same(X, Y):
    assert X.shape == Y.shape
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(X, part), getattr(Y, part))


@containers
def test_every_container_gives_the_same_rows(container):
    hasher = TextHasher()
    X = hasher.transform(TEXTS)
    assert_same(hasher.fit_transform(container(TEXTS)), X)
    batches = list(hasher.batches(container(TEXTS), batch_size=4))
    assert [batch.shape[0] for batch in batches] == [4, 2]
    assert_same(sparse.vstack(batches), X)
    assert hasher.transform(container([])).shape == (0, 2**22)
    assert list(hasher.batches(container([]))) == []


@containers
def test_a_null_names_its_row(container):
    texts = ["fine"] * 5000 + [None, "fine"]
    with pytest.raises(ValueError, match="row 5000 is missing"):
        TextHasher().transform(container(texts))
    with pytest.raises(ValueError, match="row 5000 is missing"):
        list(TextHasher().batches(container(texts), batch_size=3000))


def test_numpy_strings_and_subclasses_of_str():
    class Loud(str):
        def encode(self, *arguments):
            return b"other"

    for texts in np.array(TEXTS), [*map(Loud, TEXTS)]:
        assert_same(TextHasher().transform(texts), TextHasher().transform(TEXTS))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", r"not one str; use"),
        (b"one text", r"not one bytes"),
        (pd.DataFrame({"text": TEXTS}), r"whole DataFrame; pass data\['text'\]"),
        (pl.DataFrame({"text": TEXTS}), "whole DataFrame"),
        (pl.LazyFrame({"text": TEXTS}), "whole LazyFrame"),
        (pa.table({"text": TEXTS}), "whole Table"),
        (pa.record_batch({"text": TEXTS}), "whole RecordBatch"),
        (np.array([TEXTS]), "whole ndarray"),
        ({"text": TEXTS}, "not dict"),
        (set(TEXTS), "not set"),
        (None, "not NoneType"),
        (["a", 3], "row 1 is int, not str"),
        (["a", b"b"], "row 1 is bytes, not str; decode it first"),
        (["a", ["b"]], "row 1 is list"),
        (pa.array([1, 2]), "row 0 is int"),
        (pa.array([b"a"]), "row 0 is bytes"),
        (pl.Series([1.5]), "row 0 is float"),
    ],
)
def test_what_is_not_a_column_of_texts_is_refused(texts, message):
    with pytest.raises(TypeError, match=message):
        TextHasher().transform(texts)


def test_arrow_strings_are_not_copied():
    column = pa.array(TEXTS)[2:]
    (chunk,) = text_module.chunks(column)
    skipped = len("".join(TEXTS[:2]).encode())
    assert chunk.encode().addresses[0] == column.buffers()[2].address + skipped


def test_the_callers_strings_are_left_as_they_were():
    texts = [" ".join(["plain", "text"]), " ".join(["naïve", "好吃"])]
    before = [(id(text), sys.getsizeof(text), sys.getrefcount(text)) for text in texts]
    TextHasher().transform(texts)
    assert [(id(text), sys.getsizeof(text), sys.getrefcount(text)) for text in texts] == before


def test_a_text_over_the_limit_names_its_row(monkeypatch):
    monkeypatch.setattr(text_module, "MAX_TEXT_BYTES", 20)
    for texts in TEXTS, pa.array(TEXTS):
        with pytest.raises(ValueError, match="is over the limit of 20 bytes"):
            TextHasher().transform(texts)


def test_the_matrix_is_valid_and_the_same_on_any_threads():
    texts = [f"row {i} " + "word " * (i % 90) + "é" * (i % 3) for i in range(20_000)]
    X = TextHasher(n_jobs=1).transform(texts)
    assert isinstance(X, sparse.csr_matrix)
    assert (X.dtype, X.indices.dtype, X.indptr.dtype) == (np.float32, np.int32, np.int32)
    assert_same(TextHasher(n_jobs=3).transform(texts), X)
    assert_same(TextHasher(n_jobs=1).transform(iter(texts)), X)
    entries = X.nnz
    X.check_format()
    X.sum_duplicates()
    assert X.nnz == entries


def test_batches_read_nothing_ahead():
    numbers = count()
    batches = TextHasher().batches(map(str, numbers), batch_size=5000)
    assert next(batches).shape[0] == next(batches).shape[0] == 5000
    assert next(numbers) == 10_000


@pytest.mark.parametrize(
    "options", [{"n_features": 0}, {"ngram_range": (2, 1)}, {"tokenizer": str.split}]
)
def test_options_are_checked_on_use(options):
    hasher = TextHasher(**options)
    for use in hasher.fit, hasher.transform, hasher.batches:
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            use(TEXTS)


@pytest.mark.parametrize("size", [0, -1, 1.5, None])
def test_batch_size_is_checked(size):
    with pytest.raises(ValueError, match="batch_size must be"):
        TextHasher().batches(TEXTS, batch_size=size)


def test_clone_and_pickle():
    hasher = TextHasher(n_features=99, char_ngram_range=(2, 3))
    assert repr(hasher) == "TextHasher(char_ngram_range=(2, 3), n_features=99)"
    for copy in clone(hasher), pickle.loads(pickle.dumps(hasher)):
        assert_same(copy.transform(TEXTS), hasher.transform(TEXTS))


def test_in_a_pipeline_under_a_search():
    texts, labels = ["a b", "b a"] * 6, [0, 1] * 6
    pipeline = make_pipeline(TextHasher(n_features=256), LogisticRegression())
    search = GridSearchCV(pipeline, {"texthasher__ngram_range": [(1, 1), (1, 2)]}, cv=2, n_jobs=2)
    assert search.fit(texts, labels).best_params_ == {"texthasher__ngram_range": (1, 2)}
    assert search.predict(texts).tolist() == labels


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_in_a_column_transformer(frame):
    hasher = TextHasher(n_features=256)
    columns = ColumnTransformer([("text", hasher, "text")], remainder="passthrough")
    table = frame({"text": TEXTS, "stars": range(6)})
    if sklearn.__version__.startswith("1.6.") and not hasattr(table, "__dataframe__"):
        pytest.skip("scikit-learn 1.6 finds Polars's columns by a protocol that Polars has dropped")
    X = columns.fit_transform(table).toarray()
    np.testing.assert_array_equal(X, np.c_[hasher.transform(TEXTS).toarray(), range(6)])


def test_the_tags_name_the_type_of_the_output():
    hasher = TextHasher()
    promised = hasher.__sklearn_tags__().transformer_tags.preserves_dtype
    assert promised == [hasher.transform(["a"]).dtype.name]
