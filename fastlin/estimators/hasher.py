"""Hashing as a scikit-learn transformer."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from fastlin.estimators.aliases import aliases
from fastlin.features.hashing import hash_chunks, hash_texts
from fastlin.features.texts import check_column, chunk_batches
from fastlin.kernels.sparse import Csr
from fastlin.options import HashOptions, checked


class TextHasher(HashOptions, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts into a sparse matrix of n-gram counts. There is no vocabulary, and nothing to fit.

    `texts` is a list, any iterable, a NumPy array, or a pandas, Polars or Arrow column.

    Parameters
    ----------
    n_features : int, default=2**22
        Number of hash buckets, which are the matrix's columns.
    ngram_range : (int, int) or None, default=(1, 2)
        Shortest and longest word n-gram.
    char_ngram_range : (int, int) or None, default=None
        Shortest and longest character n-gram, taken inside words.
    tokenizer : {"word", "whitespace"}, default="word"
        "word" finds words and punctuation in any script; "whitespace" splits at spaces only.
    lowercase : bool, default=True
        Ignore letter case.
    binary : bool, default=False
        Count each bucket once in a text.
    n_jobs : int or None, default=None
        Threads; every core by default. The result doesn't depend on it.

    Examples
    --------
    >>> hasher = TextHasher(ngram_range=(1, 1))
    >>> X = hasher.transform(["To be, or not to be", ""])
    >>> X.shape, X[0].data.tolist(), X[1].nnz
    ((2, 4194304), [2.0, 2.0, 1.0, 1.0, 1.0], 0)
    >>> [batch.shape[0] for batch in hasher.batches(map(str, range(5)), batch_size=2)]
    [2, 2, 1]
    """

    @aliases(X="texts")
    def fit(self, texts: Iterable[str] | None = None, y: Any = None) -> Self:
        """Check the options. The texts are not read."""
        checked(self, HashOptions)
        if texts is not None:
            check_column(texts)
        return self

    @aliases(X="texts")
    def transform(self, texts: Iterable[str]) -> sparse.csr_matrix:
        """Counts in float32, a row for each text. A row's columns are distinct, but not sorted."""
        options = checked(self, HashOptions)
        return _to_scipy(hash_texts(texts, options), options.n_features)

    def batches(
        self, texts: Iterable[str], batch_size: int = 10_000
    ) -> Iterator[sparse.csr_matrix]:
        """Yield the rows of `transform`, `batch_size` at a time, reading no text ahead."""
        options = checked(self, HashOptions)
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}")
        return (
            _to_scipy(hash_chunks(batch, options, batch_size), options.n_features)
            for batch in chunk_batches(texts, int(batch_size))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = ["float32"]  # The first is the output's type.
        tags.requires_fit = False
        return tags


def _to_scipy(X: Csr, columns: int) -> sparse.csr_matrix:
    parts = X.values, X.indices.view(np.int32), X.indptr
    return sparse.csr_matrix(parts, shape=(len(X.indptr) - 1, columns))
