"""What a model scores, of a batch from a file."""

from collections.abc import Iterator
from typing import Any

from fastlin.io.batch import Batch
from fastlin.io.corpus import Corpus, with_model_columns
from fastlin.model.predictor import Predictor

CELLS = 2**22  # Rows by classes whose results are held at once, which bounds the memory.


def scorable(
    predictor: Predictor, batch: Batch, results: int | None = None
) -> Iterator[tuple[Any, Any]]:
    """The texts or the matrix, and any labels, of as many rows at a time as their results allow.

    By default a row has a result for each class.
    """
    if predictor.takes_matrix != (batch.texts is None):
        wanted = "LIBSVM files" if predictor.takes_matrix else "text"
        raise ValueError(f"this model was trained on {wanted}, and can score nothing else")
    for part in batch.parts(CELLS // (results or len(predictor.classes) or 1)):
        yield part.matrix if predictor.takes_matrix else part.texts, part.labels


def as_trained(predictor: Predictor, corpus: Corpus) -> Corpus:
    """The corpus, read by the text columns that the model learned from unless it names its own."""
    return with_model_columns(corpus, predictor.describe().get("text_columns"))
