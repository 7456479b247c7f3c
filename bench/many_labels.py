"""Generated rows with very many labels, and the peer that is made for such rows."""

import numpy as np
from napkinxc.models import PLT
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

WORDS = 10**6
ROW_WORDS = 30
OWN_WORDS = 10  # Of each label. They are ordinary words, which other rows may hold too.
OWN_SHARE = 0.1  # Of a row's words.


def _zipf(random, count, size):
    shares = np.cumsum(1 / np.arange(1, count + 1))
    return np.searchsorted(shares, random.random(size) * shares[-1])


def generated(rows, labels, seed):
    """Yield labels and texts. Both labels and words have Zipf's frequencies."""
    own_words = np.random.default_rng(0).integers(WORDS, size=(labels, OWN_WORDS))
    spelled = np.array([f"w{word}" for word in range(WORDS)], object)
    random = np.random.default_rng(seed)
    for start in range(0, rows, 50_000):
        shape = min(50_000, rows - start), ROW_WORDS
        classes = _zipf(random, labels, shape[0])
        own = own_words[classes[:, None], random.integers(OWN_WORDS, size=shape)]
        words = np.where(random.random(shape) < OWN_SHARE, own, _zipf(random, WORDS, shape))
        yield from zip(
            map("c{}".format, classes), map(" ".join, spelled[words].tolist()), strict=True
        )


def write_generated(path, rows, labels, seed=1):
    with open(path, "w") as file:
        file.write("label\ttext\n")
        file.writelines(f"{label}\t{text}\n" for label, text in generated(rows, labels, seed))
    return path


def with_lone_features_merged(known, new):
    """Both matrices, with one column for all the features that only one known row has.

    Every dot product of two rows stays the same. napkinXC sweeps all the columns for each label,
    which takes hours on the twenty million of a million rows.
    """
    rows_with = np.bincount(np.concatenate([known.indices, new.indices]))
    lone = known[:, rows_with == 1]
    merged = sparse.diags(np.sqrt(np.asarray(lone.power(2).sum(1)).ravel()))
    blank = sparse.csr_matrix((new.shape[0], known.shape[0]), dtype=np.float32)
    pairs = (known, merged), (new, blank)
    return [sparse.hstack([X[:, rows_with > 1], extra], "csr") for X, extra in pairs]


class NapkinXC:
    """A probabilistic label tree on tf-idf 1-2-grams."""

    def __init__(self, folder, threads=2):
        self.folder = folder
        self.threads = threads
        self.vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32)

    def fit(self, texts, labels):
        return self.fit_matrix(self.vectorizer.fit_transform(texts), labels)

    def fit_matrix(self, X, labels):
        self.classes, numbers = np.unique(labels, return_inverse=True)
        self.tree = PLT(str(self.folder), loss="l2", liblinear_c=1, threads=self.threads, seed=0)
        self.tree.fit(X, [[k] for k in numbers.tolist()])
        return self

    def predict(self, texts):
        return self.predict_matrix(self.vectorizer.transform(texts))

    def predict_matrix(self, X):
        return self.classes[[best for (best,) in self.tree.predict(X, top_k=1)]]

    def top_k(self, texts, k):
        return self.tree.predict_proba(self.vectorizer.transform(texts), top_k=k)
