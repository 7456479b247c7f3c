"""Runs the hashing kernel on threads, in working memory that is used again and again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Any, ClassVar

import numpy as np

from fastlin.dataset.blocks import CsrBuilder, aligned
from fastlin.features.texts import Chunk, chunks
from fastlin.kernels.simd.vectors import BLOCK, WIDE
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text.ngrams import Hashing, Scratch, hash_rows
from fastlin.kernels.text.tokens import MARGIN
from fastlin.options import HashOptions
from fastlin.threads import imap, thread_count

HASH_VERSION = 1
NO_NGRAMS = (1, 0)  # An empty range of lengths.


def settings(options: HashOptions) -> Hashing:
    word_low, word_high = options.ngram_range or NO_NGRAMS
    char_low, char_high = options.char_ngram_range or NO_NGRAMS
    return Hashing(  # Plain integers: any other type would compile the kernels again.
        buckets=int(options.n_features),
        word_low=int(word_low),
        word_high=int(word_high),
        char_low=int(char_low),
        char_high=int(char_high),
        lowercase=int(options.lowercase),
        whitespace=int(options.tokenizer == "whitespace"),
        binary=int(options.binary),
    )


def most_entries(hashing: Hashing, size: int, rows: int = 1) -> int:
    """A bound on the n-grams of texts of `size` bytes: each byte may be a token."""
    words = hashing.word_high - hashing.word_low + 1
    characters = hashing.char_high - hashing.char_low + 1
    return (size + 2 * rows) * (words + 2 * characters)


class Workspace:
    """Buffers for one task at a time. Fresh pages cost as much as hashing, so idle ones are kept.

    They are sized for the worst case, but only the pages in use take memory.
    """

    _idle: ClassVar["deque[Workspace]"] = deque(maxlen=32)

    def __init__(self, longest: int, row_entries: int, entries: int) -> None:
        self.longest = longest
        self.row_entries = row_entries
        self.entries = entries
        room = 3 * longest + MARGIN  # Normalising can triple a text.
        room += -room % BLOCK
        slots = 3 << (row_entries + WIDE).bit_length()
        empty = partial(aligned, np.empty)
        self.scratch = Scratch(
            bytes=empty((4, room), np.uint8),
            words=empty((3, room), np.uint32),
            slots=empty((slots,), np.uint32),
        )
        self.indices = empty((entries + WIDE,), np.uint32)
        self.values = empty((entries + WIDE,), np.float32)

    @classmethod
    def take(cls, hashing: Hashing, longest: int, entries: int = 0) -> "Workspace":
        """Room for texts of up to `longest` bytes, and for `entries` entries in all."""
        row_entries = most_entries(hashing, longest)
        entries = max(entries, row_entries)
        try:
            idle = cls._idle.pop()
        except IndexError:
            idle = cls(longest=20_000, row_entries=2**16, entries=2**16)
        if idle.longest >= longest and idle.row_entries >= row_entries and idle.entries >= entries:
            return idle
        return cls(
            longest=_grown(idle.longest, longest),
            row_entries=_grown(idle.row_entries, row_entries),
            entries=_grown(idle.entries, entries),
        )

    def release(self) -> None:
        if self.longest < 2**20:
            self._idle.append(self)


def _grown(size: int, needed: int) -> int:
    """A buffer that must grow gets a quarter to spare, so that it seldom grows again."""
    return size if size >= needed else needed * 5 // 4


def filled(
    pieces: Iterable[Chunk],
    hashing: Hashing,
    fill: Callable[..., None],
    n_jobs: int | None,
    builder: CsrBuilder | None = None,
) -> Iterator[Csr]:
    """Yield what `fill`, which is called like `hash_rows`, makes of each chunk.

    A lone thread knows where the rows will lie in their `builder`, and writes them straight there.
    """
    direct = builder if thread_count(n_jobs) == 1 else None

    def work(chunk: Chunk) -> tuple[Workspace, Csr]:
        addresses, sizes, _owner = chunk.encode()
        entries = most_entries(hashing, int(sizes.sum()), chunk.rows)
        room = direct.room(entries + WIDE) if direct else None
        space = Workspace.take(hashing, int(sizes.max()), 0 if room else entries)
        indices, values = room or (space.indices, space.values)
        X = Csr(np.empty(chunk.rows + 1, np.int64), indices, values)
        fill(addresses, sizes, hashing, space.scratch, X)
        return space, Csr(X.indptr, X.indices[: X.indptr[-1]], X.values[: X.indptr[-1]])

    for space, X in imap(work, pieces, n_jobs):
        yield X
        space.release()


def hashed(pieces: Iterable[Chunk], options: HashOptions) -> Iterator[Csr]:
    """Yield the counts of each chunk, which are valid only until the next is asked for."""
    return filled(pieces, settings(options), hash_rows, options.n_jobs)


def hash_chunks(pieces: Iterable[Chunk], options: HashOptions, expected_rows: int) -> Csr:
    builder = CsrBuilder(expected_rows)
    for X in filled(pieces, settings(options), hash_rows, options.n_jobs, builder):
        builder.add(X)
    return builder.finish()


def hash_texts(texts: Any, options: HashOptions) -> Csr:
    return hash_chunks(chunks(texts), options, length_hint(texts))
