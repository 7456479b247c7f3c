"""A tiny model of text of every kind, each made as a user's would be."""

import json
import struct
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from fastlin.estimators.regressor import TextRegressor
from fastlin.estimators.text import TextClassifier
from fastlin.io.corpus import read
from fastlin.io.files import writing
from fastlin.model.fasttext import MAGIC
from fastlin.model.model import Model, load

_ROWS = 120  # Enough that training holds some out, to calibrate on.
_BUCKETS = 2**12
TEXTS = [f"a{row % 2} b{row % 3} c{row % 5} d{row}" for row in range(_ROWS)]
_TWO_CLASSES = [row % 2 for row in range(_ROWS)]
THREE_CLASSES = [row % 3 for row in range(_ROWS)]
_TAGS = [[row % 2, 2 + row % 3] for row in range(_ROWS)]

# As fastText's files number them.
_SUPERVISED = 3
_HIERARCHICAL_SOFTMAX = 1
_SOFTMAX = 3


def written(path: Path, content: bytes) -> Path:
    with writing(path) as file:
        file.write(content)
    return path


def _trained(estimator: Any, labels: list[Any], folder: Path) -> Iterator[Model]:
    """From a list, and from a file with so little memory that its rows go to disk."""
    yield estimator(n_features=_BUCKETS).fit(TEXTS, labels).model_
    filler = " ".join(map(str, range(_BUCKETS)))
    rows = [{"text": f"{text} {filler}", "label": y} for text, y in zip(TEXTS, labels, strict=True)]
    path = written(folder / "rows.jsonl", "\n".join(map(json.dumps, rows)).encode())
    yield estimator(n_features=_BUCKETS, memory="1MB").fit(read(path)).model_


def _fasttext_file(labels: int, loss: int) -> bytes:
    """A model of one word and two dimensions, with both kinds of n-grams."""
    dim, buckets = 2, 4
    word_ngrams = 2
    minn, maxn = 1, 2
    options = struct.pack("<i16x6i12x", dim, word_ngrams, loss, _SUPERVISED, buckets, minn, maxn)
    version = struct.pack("<i", 12)

    def entry(spelling: str, is_label: bool) -> bytes:
        return spelling.encode() + struct.pack("<xq?", 1, is_label)

    def weights(rows: int) -> bytes:
        unquantised = struct.pack("<?qq", False, rows, dim)
        return unquantised + np.linspace(-1, 1, rows * dim, dtype="<f4").tobytes()

    unpruned = -1
    sizes = struct.pack("<3i2q", 1 + labels, 1, labels, 1, unpruned)
    entries = [entry("a0", False), *(entry(f"__label__{k}", True) for k in range(labels))]
    matrices = weights(1 + buckets), weights(labels)
    return b"".join([MAGIC, version, options, sizes, *entries, *matrices])


def tiny_models(folder: Path) -> Iterator[Model]:
    for labels in _TWO_CLASSES, THREE_CLASSES, _TAGS:
        yield from _trained(TextClassifier, labels, folder)
    for labels in THREE_CLASSES, _TAGS:
        yield from _trained(partial(TextClassifier, weights="sparse"), labels, folder)
    yield from _trained(TextRegressor, THREE_CLASSES, folder)
    # With 20 classes, there are too many to fold the two matrices into one.
    for classes, loss in product([2, 3, 20], [_SOFTMAX, _HIERARCHICAL_SOFTMAX]):
        yield load(written(folder / "model.bin", _fasttext_file(classes, loss)))
