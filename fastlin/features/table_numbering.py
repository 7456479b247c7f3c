"""Turns the rows of a table into rows of numbered features, for a `Collector`."""

from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from fastlin.dataset.spill import Piece
from fastlin.features.known_words import word_rows
from fastlin.features.numbering import TextNumbering
from fastlin.features.tables import Rows, Table
from fastlin.features.vocabulary import Vocabulary
from fastlin.io.arrays import scattered
from fastlin.kernels.text.ngrams import Hashing


def _counted_through(chunks: Iterable[Rows]) -> Iterator[Any]:
    """Each batch of a file counts its rows from 0. These count on from batch to batch."""
    first = 0
    for rows in chunks:
        yield rows._replace(joined=rows.joined._replace(first=first))
        first += rows.joined.rows


class TableNumbering(TextNumbering):
    """Its chunks are a table's `Rows`. Words and excerpts are gathered from their joined texts."""

    def __init__(
        self, table: Table, hashing: Hashing, vocabulary: Vocabulary, salt: int, n_jobs: int | None
    ) -> None:
        super().__init__(hashing, vocabulary, salt, n_jobs)
        self._table = table

    def numbered(self, chunks: Iterable[Any]) -> Generator[Piece, None, None]:
        return super().numbered(_counted_through(chunks))

    def _hash(self, chunk: Any) -> Any:
        texts = chunk.joined.encode()
        piece = Piece.of(self._table.counts(chunk.cells, texts, self._hashing), self._salt)
        # Rows with no text are equal only by chance, so they aren't held out together.
        has_no_text = texts.sizes < max(len(self._table.fields.text), 1)
        numbers = (chunk.joined.first + np.arange(len(has_no_text))) * has_no_text
        piece.fingerprints[:] += scattered(numbers, 32).astype(np.uint32)
        rare_words = word_rows(texts, self._hashing, self.word_counts.recurring)
        return piece, None, rare_words, self._finish(texts, piece, None)
