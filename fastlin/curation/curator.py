"""Scores a batch with several models. A row that fails a condition is shown to no later one."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.curation.conditions import Kind, Measure, parse_condition, parse_measure
from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.corpus import Corpus, batches, shards, sources_of
from fastlin.io.filesystems.paths import shown
from fastlin.io.readers.column_names import locate
from fastlin.io.writers.tables import columns_of
from fastlin.io.writers.values import ABSENT, plain_text
from fastlin.jobs.scoring import DROPPED_BY
from fastlin.kernels.numbers import Array
from fastlin.messages import Option
from fastlin.model.answers import label_bytes, label_column
from fastlin.model.batches import Scored, inputs_of, scorable
from fastlin.model.model import Model, predictor_of
from fastlin.model.predictor import Scores

_FIELD_BYTES = 32  # A number as text, and what separates it from the next.


class Curator:
    """The scorer that `fastlin.jobs` runs. It can be pickled for a worker.

    Rows are ranked `by` a measure, within groups `per` model's label or `per` column.
    """

    def __init__(
        self, models: dict[str, Model], where: Sequence[str], by: str | None, per: str | None
    ) -> None:
        predictors = {name: predictor_of(model) for name, model in models.items()}
        self._models = models
        self._labels = {name: label_column(it) for name, it in models.items() if it.classes_.size}
        self.conditions = [parse_condition(text, predictors) for text in where]
        self.by = None if by is None else parse_measure(by, predictors)
        self.per = per
        self.reads_columns = per is not None and per not in models
        if per in models and per not in self._labels:
            problem = f" needs labels or a column, and {per} gives numbers"
            raise ValueError(Option("per") + problem)

        asked = [it.measure for it in self.conditions] + ([self.by] if self.by else [])
        own = [Measure(name, Kind.BEST if name in self._labels else Kind.NUMBER) for name in models]
        self.measures = list(dict.fromkeys(own + asked))
        self.steps = list(where)
        fields = [*self._labels, *filter(None, (it.field for it in self.measures))]
        field, uses = Counter([*fields, DROPPED_BY]).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"two fields would be called {field!r}; give a model another name")
        self.row_bytes = sum(len(text.encode()) + _FIELD_BYTES for text in [*fields, *where])
        self.row_bytes += sum(label_bytes(it.classes) for it in predictors.values())

    @property
    def classifiers(self) -> list[str]:
        return list(self._labels)

    def __call__(self, batch: Batch) -> Scored:
        values = np.full((batch.rows, len(self.measures)), np.nan)
        best: dict[str, Array] = {}  # Of each model that has been asked. It is -1 for dropped rows.
        passed = np.zeros(batch.rows, np.int16)
        inputs = Batch(batch.texts, batch.matrix, fields=batch.fields)

        def ask(name: str, alive: Array) -> None:
            if name not in best:
                own = [at for at, measure in enumerate(self.measures) if measure.model == name]
                best[name] = np.full(batch.rows, -1)
                if alive.any():
                    found = self._score(name, inputs.where(alive))
                    best[name][alive], values[np.ix_(alive, np.array(own))] = found

        for step, condition in enumerate(self.conditions):
            name, alive = condition.measure.model, passed == step
            ask(name, alive)
            measured = values[:, self.measures.index(condition.measure)]
            passed += alive & condition.holds(measured, best[name])
        for name in self._models:
            ask(name, passed == len(self.conditions))

        columns = self._columns(best, values)
        keep_scores = values[:, self.measures.index(self.by)] if self.by else None
        return Scored(columns, passed, keep_scores, self._groups(batch, columns), values)

    def _score(self, name: str, batch: Batch) -> tuple[Array, Array]:
        """Each row's best class by one model, and a column for each of that model's measures."""
        predictor = predictor_of(self._models[name])
        measures = [measure for measure in self.measures if measure.model == name]

        def finish(scores: Scores) -> tuple[Array, Array]:
            z = scores.values
            answers = predictor.probabilities(z) if predictor.classes else z[:, None]
            return scores.best, np.column_stack([measure.of(answers) for measure in measures])

        parts = [it for data, _ in scorable(predictor, batch) for it in predictor.map(finish, data)]
        best, values = map(np.concatenate, zip(*parts, strict=True))
        for at, measure in enumerate(measures):
            if measure.kind is Kind.FAMILIARITY:
                values[:, at] = predictor.familiarity(inputs_of(predictor, batch))
        return best, values

    def _columns(self, best: dict[str, Array], values: Array) -> dict[str, pa.Array]:
        """Each model's fields. They are null in rows that were dropped before it was asked."""
        columns = {}
        for name in self._models:
            was_asked = best[name] >= 0
            if name in self._labels:
                columns[name] = self._labels[name].take(arrays.to_arrow(best[name], was_asked))
            for at, measure in enumerate(self.measures):
                if measure.model == name and measure.field:
                    columns[measure.field] = arrays.to_arrow(values[:, at], was_asked)
        return columns

    def _groups(self, batch: Batch, columns: dict[str, pa.Array]) -> pa.Array | None:
        """The rows that have no value make one group, whose name is empty."""
        if self.per is None:
            return None
        if self.reads_columns:
            column = columns_of(batch, self.per).get(self.per, ABSENT)
            names = plain_text(column.dense(0, batch.rows))
        else:
            names = columns[self.per].cast(pa.string())
        return pc.coalesce(names, arrays.scalar(""))


def find_column(corpus: Corpus, column: str) -> str:
    """The name that the first rows have for the column of `per`. Later rows may lack it."""
    for shard in shards(corpus):
        with closing(batches(shard, labelled=False, columns=True, n_jobs=1)) as found:
            if first := next((batch for batch in found if batch.rows), None):
                names = list(columns_of(first, column))
                return names[locate(column, names, "per", shown(sources_of(shard)[0].path))]
    return column
