"""What a model reads of a text: its features' counts, and how familiar its words are."""

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.known_words import WordHashes, familiarity
from fastlin.kernels.numbers import Array
from fastlin.kernels.scoring.shrinkage import BY_NGRAMS
from fastlin.kernels.simd.vectors import bytes_at, prefetch
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.ngrams import Hashing, Scratch, hash_row
from fastlin.kernels.text.strings import prefetch_next


@inline
def judge(words: WordHashes, scratch: Scratch, tokens: int, enough: float) -> float:
    """The `familiarity` of the text just hashed, if the model knows any words."""
    return familiarity(words, scratch, tokens, enough) if len(words.slots) else BY_NGRAMS


@kernel
def count_and_judge(
    addresses: Array,
    sizes: Array,
    hashing: Hashing,
    scratch: Scratch,
    feature_of: Array,
    words: WordHashes,
    enough: float,
    X: Csr,
    familiarities: Array,
) -> None:
    """Like `hash_rows`, with features for buckets. `feature_of` has a line for each bucket."""
    at = X.indptr[0] = 0
    for row in range(len(sizes)):
        prefetch_next(addresses, sizes, row)
        text, indices = bytes_at(addresses[row], sizes[row]), X.indices[at:]
        count, tokens = hash_row(text, hashing, scratch, indices, X.values[at:], feature_of)
        familiarities[row] = judge(words, scratch, tokens, enough)
        for j in range(count):
            indices[j] = feature_of[indices[j], 0]
            prefetch(indices, j)  # It keeps the loop from turning into slow gathers.
        at += count
        X.indptr[row + 1] = at
