"""A model's answers for a batch from a file, as lines or as columns."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.data.blocks import pointers
from fastlin.data.labels import require_label
from fastlin.data.rows import Batch
from fastlin.data.tables import Scored
from fastlin.escapes import printable
from fastlin.kernels.numbers import Array
from fastlin.model.metrics import CELLS, batch_data
from fastlin.model.model import Model, check_threshold
from fastlin.model.ranking import Ranked, rank


class Predictor:
    """With a label to `keep`, the threshold chooses rows; without, it chooses labels."""

    def __init__(
        self, model: Model, top_k: int | None, threshold: float | None, keep: str | None
    ) -> None:
        check_threshold(threshold or 0)
        self._model, self._top_k, self._threshold = model, top_k, threshold
        self._classes: list[Any] = model._contents.classes
        self._keep = None if keep is None else require_label(keep, self._classes)
        self._lists = model._contents.multilabel or top_k is not None

    def _answers(self, batch: Batch) -> tuple[Ranked, Array]:
        """The labels of each row, and its probability for the label to keep."""
        data, contents = batch_data(self._model, batch), self._model._contents
        size, threshold = (
            CELLS // len(self._classes),
            self._threshold if self._keep is None else None,
        )
        parts = (
            [data]
            if contents.matrix
            else [data[at : at + size] for at in range(0, len(data) or 1, size)]
        )
        ranks, kept = [], []
        for part in parts:
            probabilities = self._model.predict_proba(part)
            if contents.multilabel and self._top_k is None:
                ranks.append(
                    Ranked.of(probabilities, contents.calibration.decide(probabilities, threshold))
                )
            else:
                ranks.append(rank(probabilities, self._top_k or 1, threshold or 0))
            kept.append(probabilities[:, self._keep or 0].copy())
        return Ranked(*map(np.concatenate, zip(*ranks, strict=True))), np.concatenate(kept)

    def lines(self, batch: Batch, as_json: bool) -> str:
        ranked, _ = self._answers(batch)
        if not as_json:
            rows = ranked.pairs([printable(label) for label in self._classes])
            return "".join(["\t".join([f"{k}\t{p:.6f}" for k, p in row]) + "\n" for row in rows])
        records = (
            {"labels": [k for k, _ in row], "probabilities": [p for _, p in row]}
            if self._lists
            else dict(zip(("label", "probability"), row[0] if row else (None, None), strict=True))
            for row in ranked.pairs(self._classes)
        )
        return "".join([json.dumps(record) + "\n" for record in records])

    def __call__(self, batch: Batch) -> Scored:
        (counts, classes, probabilities), kept = self._answers(batch)
        answers, ends = (
            [pa.array(self._classes).take(classes), pa.array(probabilities)],
            pointers(counts),
        )
        if self._lists:
            names = "predicted_labels", "probabilities"
            answers = [pa.ListArray.from_arrays(ends.astype(np.int32), each) for each in answers]
        else:
            names = "predicted_label", "probability"
            answers = [each.take(pa.array(ends[:-1], mask=counts == 0)) for each in answers]
        columns = dict(zip(names, answers, strict=True))
        if self._keep is None:
            return Scored(columns, None)
        usual = self._model._contents.calibration.threshold
        wanted = kept >= (usual if self._threshold is None else self._threshold)
        return Scored(columns | {"keep_probability": pa.array(kept)}, wanted)
