"""The teacher: linear heads on an encoder's embeddings of the labelled rows."""

from dataclasses import replace

import numpy as np

from fastlin.dataset.blocks import pointers
from fastlin.dataset.dataset import Dataset
from fastlin.features.vectors.encoders import Encoder
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr
from fastlin.model.dense.predictor import DensePredictor
from fastlin.model.predictor import Scores
from fastlin.options import LinearOptions, TextOptions
from fastlin.training.state import Settings, TrainingSet
from fastlin.training.validation import fit_predictor

# With ten rows a class of Banking77, this got 84.2 % of the other training rows right. Newton's
# method did no better in several times as long, and the usual squared hinge got 79.5 %.
_HEAD = LinearOptions(loss="softmax", solver="sgd", C=30.0)


class Teacher:
    """It has a head for each of some `parts` of the labelled rows, so that it can be validated."""

    def __init__(
        self, encode: Encoder, texts: list[str], data: TrainingSet, parts: list[Dataset]
    ) -> None:
        self._encode = encode
        embeddings = encode(texts)
        self._centre = embeddings.mean(0)
        self._embeddings = self._standardised(embeddings)
        self._heads = [self._fit_head(data, part) for part in parts]

    def _standardised(self, embeddings: Array) -> Array:
        centred = embeddings - self._centre
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        return np.asarray(centred / np.where(lengths > 0, lengths, 1))

    def _fit_head(self, data: TrainingSet, part: Dataset) -> DensePredictor:
        dimensions = self._embeddings.shape[1]
        embedded = replace(
            data,
            dataset=part.mapped(self._embedded, consume=True),
            vocabulary=Vocabulary(dimensions, np.arange(dimensions, dtype=np.uint32)),
            is_matrix=True,
            vectors=None,
        )
        learner = replace(_HEAD, loss="logistic") if data.multilabel else _HEAD
        settings = Settings(TextOptions(n_jobs=part.n_jobs), learner)
        # Only the threshold for several labels needs calibration.
        return fit_predictor(embedded, settings, calibrated=data.multilabel)

    def _embedded(self, block: Block) -> Block:
        """The block with its rows' embeddings in place of their words."""
        values = self._embeddings[block.numbers]
        rows, dimensions = values.shape
        features = np.tile(np.arange(1, dimensions + 1, dtype=np.uint32), rows)
        X = Csr(pointers(np.full(rows, dimensions)), features, values.reshape(-1))
        return block._replace(X=X)

    def label(self, texts: list[str]) -> Array:
        """Whether each text has each label, by each head: texts by heads by classes."""
        embeddings = self._standardised(self._encode(texts))
        return np.stack([_chosen(head, embeddings) for head in self._heads], axis=1)


def _chosen(head: DensePredictor, embeddings: Array) -> Array:
    def choose(scores: Scores) -> Array:
        if head.multilabel:
            return head.decision.chosen(head.probabilities(scores.values))
        return np.asarray(scores.best[:, None] == np.arange(len(head.classes)))

    return np.concatenate(head.map(choose, embeddings))
