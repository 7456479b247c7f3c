"""Room in which a thread remembers what each word's character n-grams add to the scores."""

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.kernels.scoring.word_sums import FIRST_LINE, GROUP, KNOWN, Group, WordSums
from fastlin.kernels.simd.vectors import LANES
from fastlin.kernels.text.ngrams import Hashing

_BYTES = 2**23  # That one thread keeps,
_MOST_WORDS = 2**16 - FIRST_LINE - GROUP  # and their number.


def new_word_sums(hashing: Hashing, columns: int) -> WordSums:
    """Only the lines in use take memory."""
    width = -(-(columns + KNOWN + 1) // LANES) * LANES
    lines = min(_BYTES // (4 * width), _MOST_WORDS) if hashing.apart else 0
    lines += FIRST_LINE + GROUP
    firsts, keys, *others = np.zeros((len(Group._fields), GROUP + 1), np.int64)
    return WordSums(
        hashing=hashing,
        slots=np.zeros(2 << (lines - 1).bit_length(), np.uint64),
        lines=aligned(np.zeros, (lines, width)),
        used=np.array([FIRST_LINE], np.int64),
        group=Group(firsts, keys.view(np.uint64), *others),
    )


def listed_apart(hashing: Hashing) -> Hashing:
    """What is left to hash, if character n-grams are scored through their words' sums."""
    return hashing._replace(char_low=1, char_high=0, apart=0) if hashing.apart else hashing
