"""Turns texts or matrices into rows of numbered features, for a `Collector`.

Threads hash the texts and look up the buckets that have a number already, which soon are nearly
all. The caller numbers the others in the rows' order, so no number depends on the threads.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from fastlin.dataset.spill import Piece
from fastlin.features.hashing import Workspace, hash_long_texts, is_long, most_entries, settings
from fastlin.features.texts import Chunk
from fastlin.features.vocabulary import Vocabulary
from fastlin.kernels.learning.numbering import LookUp, hash_and_look_up
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.options import HashOptions
from fastlin.threads import imap


def numbered(X: Csr, vocabulary: Vocabulary, salt: int) -> Piece:
    """A matrix's rows, with features for its columns. They share its values."""
    piece = Piece.of(X._replace(indices=X.indices.copy()), salt)
    vocabulary.assign(piece.X.indices)
    return piece


def numbered_texts(
    chunks: Iterable[Chunk], options: HashOptions, vocabulary: Vocabulary, salt: int
) -> Iterator[Piece]:
    """Yield the counts of each chunk's features."""
    hashing = settings(options)
    feature_of = vocabulary.feature_of.reshape(-1, 1)

    def work(chunk: Chunk) -> tuple[Piece, Array | None]:
        addresses, sizes, _ = texts = chunk.encode()
        longest = int(sizes.max())
        if is_long(hashing, longest):
            return Piece.of(hash_long_texts(texts, hashing, chunk.first), salt), None
        entries = most_entries(hashing, int(sizes.sum()), chunk.rows)
        space = Workspace.take(hashing, longest, entries)
        X = Csr(np.empty(chunk.rows + 1, np.int64), space.indices, space.values)
        look_up = LookUp(feature_of, salt, np.empty(chunk.rows, np.uint32), space.places)
        count = hash_and_look_up(addresses, sizes, hashing, space.scratch, X, look_up)
        X = Csr(X.indptr, X.indices[: X.indptr[-1]], X.values[: X.indptr[-1]])
        return Piece(X, look_up.fingerprints, space.release), look_up.unnumbered[:count]

    for piece, unnumbered in imap(work, chunks, options.n_jobs):
        vocabulary.assign(piece.X.indices, unnumbered)
        yield piece
