"""What a model scores, of a batch from a file."""

from collections.abc import Iterator
from typing import Any

from fastlin.io.batch import Batch
from fastlin.model.predictor import Predictor

CELLS = 2**22  # Rows by classes whose results are held at once, which bounds the memory.


def scorable(predictor: Predictor, batch: Batch) -> Iterator[tuple[Any, Any]]:
    """The texts or the matrix, and any labels, of as many rows at a time as the classes allow."""
    if predictor.takes_matrix != (batch.texts is None):
        wanted = "LIBSVM files" if predictor.takes_matrix else "text"
        raise ValueError(f"this model was trained on {wanted}, and can score nothing else")
    for part in batch.parts(CELLS // len(predictor.classes)):
        yield part.matrix if predictor.takes_matrix else part.texts, part.labels
