"""A model's answers for a batch from a file, as lines or as columns."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.data.blocks import pointers
from fastlin.data.labels import require_label
from fastlin.data.rows import Batch
from fastlin.data.tables import Scored
from fastlin.escapes import printable
from fastlin.kernels.numbers import Array
from fastlin.model.batches import scorable
from fastlin.model.model import Model, check_threshold
from fastlin.model.ranking import Ranked, rank

_ANSWER_BYTES = 32  # A probability as text, and what separates it from the next.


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
        usual = len(self._classes) if model._contents.multilabel else 1
        longest = max(len(str(label).encode(errors="replace")) for label in self._classes)
        self.row_bytes = min(top_k or usual, len(self._classes)) * (longest + _ANSWER_BYTES)

    def _answers(self, batch: Batch) -> Iterator[tuple[Ranked, Array]]:
        """For some rows at a time: their labels, and their probability for the label to keep."""
        contents = self._model._contents
        threshold = self._threshold if self._keep is None else None
        for data, _ in scorable(contents, batch):
            probabilities = self._model.predict_proba(data)
            if contents.multilabel and self._top_k is None:
                chosen = contents.calibration.decide(probabilities, threshold)
                ranked = Ranked.of(probabilities, chosen)
            else:
                ranked = rank(probabilities, self._top_k or 1, threshold or 0)
            yield ranked, probabilities[:, self._keep or 0].copy()

    def lines(self, batch: Batch, as_json: bool) -> str:
        return "".join([self._lines(ranked, as_json) for ranked, _ in self._answers(batch)])

    @cached_property
    def _printable(self) -> list[str]:
        return [printable(label) for label in self._classes]

    def _lines(self, ranked: Ranked, as_json: bool) -> str:
        if not as_json:
            rows = ranked.pairs(self._printable)
            return "".join(["\t".join([f"{k}\t{p:.6f}" for k, p in row]) + "\n" for row in rows])
        records = (
            {"labels": [k for k, _ in row], "probabilities": [p for _, p in row]}
            if self._lists
            else dict(zip(("label", "probability"), row[0] if row else (None, None), strict=True))
            for row in ranked.pairs(self._classes)
        )
        return "".join([json.dumps(record) + "\n" for record in records])

    def __call__(self, batch: Batch) -> Scored:
        found = [(*ranked, kept) for ranked, kept in self._answers(batch)]
        counts, classes, probabilities, kept = map(np.concatenate, zip(*found, strict=True))
        answers = [pa.array(self._classes).take(classes), pa.array(probabilities)]
        ends = pointers(counts)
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
