"""Turns texts or matrices into rows of numbered features, for a `Collector`.

Threads hash the texts and look up the buckets that have a number already, which soon are nearly
all. The caller numbers the others in the rows' order, so no number depends on the threads.
"""

from collections.abc import Generator, Iterable
from itertools import chain, islice

import numpy as np

from fastlin.dataset.spill import Piece
from fastlin.features.excerpts import Excerpts, Sources, Starts
from fastlin.features.features import Features
from fastlin.features.hashing import Workspace, hash_long_texts, is_long, most_entries
from fastlin.features.known_words import WordCounts, word_rows
from fastlin.features.texts import Chunk, Utf8
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.learning.numbering import LookUp, hash_and_look_up
from fastlin.kernels.learning.weighting import weigh_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.ngrams import Hashing
from fastlin.threads import imap


def numbered(X: Csr, vocabulary: Vocabulary, salt: int) -> Piece:
    """A matrix's rows, with features for its columns. They share its values."""
    piece = Piece.of(X._replace(indices=X.indices.copy()), salt)
    vocabulary.assign(piece.X.indices)
    return piece


class TextNumbering:
    """What one reading gathers of texts, beside their rows of counts."""

    def __init__(
        self, hashing: Hashing, vocabulary: Vocabulary, salt: int, n_jobs: int | None
    ) -> None:
        self._hashing = hashing
        self._n_jobs = n_jobs
        self._salt = salt
        self.vocabulary = vocabulary
        self.word_counts = WordCounts()
        self.excerpts = Excerpts()
        self._sources = Sources()

    def numbered(self, chunks: Iterable[Chunk]) -> Generator[Piece, None, None]:
        """Yield the counts of each chunk's features."""
        # The first chunk goes alone, so that the others find its words and buckets known.
        chunks = iter(chunks)
        hashed = chain(map(self._hash, islice(chunks, 1)), imap(self._hash, chunks, self._n_jobs))
        for piece, unnumbered, rare_words, starts in hashed:
            self.vocabulary.assign(piece.X.indices, unnumbered)
            self.word_counts.add(rare_words, piece.fingerprints)
            if starts:
                self._sources.add(starts)
            yield piece
        self.excerpts.add(self._sources.excerpts(self._hashing))

    def _hash(self, chunk: Chunk) -> tuple[Piece, Array | None, Csr, Starts | None]:
        """On a thread: the rows, the places of their buckets that have no number yet, and more."""
        hashing, recurring = self._hashing, self.word_counts.recurring
        addresses, sizes, _ = texts = chunk.encode()
        longest = int(sizes.max())
        if is_long(hashing, longest):
            piece = Piece.of(hash_long_texts(texts, hashing), self._salt)
            unnumbered = None
            rare_words = word_rows(texts, hashing, recurring)
        else:
            entries = most_entries(hashing, int(sizes.sum()), chunk.rows)
            space = Workspace.take(hashing, longest, entries)
            X = Csr(np.empty(chunk.rows + 1, np.int64), space.indices, space.values)
            rare_words = Csr(np.empty_like(X.indptr), space.words, space.shares)
            look_up = LookUp(
                feature_of=self.vocabulary.feature_of.reshape(-1, 1),
                salt=self._salt,
                fingerprints=np.empty(chunk.rows, np.uint32),
                unnumbered=space.places,
                recurring=recurring,
                rare_words=rare_words,
            )
            count = hash_and_look_up(addresses, sizes, hashing, space.scratch, X, look_up)
            X = Csr(X.indptr, X.indices[: X.indptr[-1]], X.values[: X.indptr[-1]])
            piece = Piece(X, look_up.fingerprints, space.release)
            unnumbered = look_up.unnumbered[:count]
        return piece, unnumbered, rare_words, self._finish(texts, piece, unnumbered)

    def _finish(self, texts: Utf8, piece: Piece, unnumbered: Array | None) -> Starts | None:
        """The rest of the work on a thread."""
        return self._sources.candidates(texts, piece.fingerprints)


class TextWeighing(TextNumbering):
    """Its rows are weighted as well. Features that are new to the scale get that of unseen ones."""

    def __init__(
        self, features: Features, vocabulary: Vocabulary, salt: int, n_jobs: int | None
    ) -> None:
        super().__init__(features.hashing, vocabulary, salt, n_jobs)
        self._scaling = features.scaling
        self._scale = np.full(vocabulary.n_buckets + 2, features.scale[0])
        self._scale[: len(features.scale)] = features.scale

    def _finish(self, texts: Utf8, piece: Piece, unnumbered: Array | None) -> Starts | None:
        """While they are weighted, buckets with no number yet take one that no feature has."""
        X = piece.X
        places = np.arange(len(X.indices)) if unnumbered is None else unnumbered
        buckets = X.indices[places]
        numbers = self.vocabulary.feature_of[buckets]
        X.indices[places] = np.where(numbers > 0, numbers, len(self._scale) - 1)
        weigh_rows(X, self._scale, self._scaling)
        X.indices[places] = buckets
        return None
