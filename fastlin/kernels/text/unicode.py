"""What fastlin knows of each character, frozen at Unicode 14 because hashes depend on it.

`unicode.npz` holds the tables, and `tests/kernels/unicode_tables.py` derives them. Compiled
kernels carry them as constants.
"""

from pathlib import Path

import numpy as np

from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, i64, u64
from fastlin.kernels.simd.vectors import choose, greatest, load_word

# A character's entry. Bits 0-1 are its kind, 2-7 flags, 8-15 its canonical combining class, and
# 16-31 the distance to its lower case, modulo 2**16.
SPACE, CONTROL, SINGLE, WORD = range(4)
KIND = 3
UPPER = 4  # It has a lower case.
REPLACED = 8  # It is dropped as invisible, or is the apostrophe ’.
UNSTABLE = 16  # Normalising changes it.
JOINS_BACK = 32  # Normalising may join it to, or swap it with, the character before,
JOINS_ON = 64  # but only if that one has this flag.

with np.load(Path(__file__).with_name("unicode.npz")) as _tables:
    _PAGES, _ENTRIES = _tables["pages"], _tables["entries"]
    _COMPOSED, _PARTS = _tables["composed"], _tables["parts"]
    _PAIRS, _JOINED = _tables["pairs"], _tables["joined"]

_LAST = 0x10FFFF
_SYLLABLES, _LEADS, _VOWELS, _TAILS = 0xAC00, 0x1100, 0x1161, 0x11A7  # Hangul composes by formula.
_MARK_RUN = 32  # A mark moves back past no more marks than this, so that sorting is linear.


@inline
def describe(code: int) -> int:
    page = u64(_PAGES[u64(code >> 7)])
    return i64(_ENTRIES[page << u64(7) | u64(code & 127)])


@inline
def decode(data: Array, at: int) -> tuple[int, int]:
    """The code point and size of the multi-byte character at `at`, in range even if invalid."""
    word = i64(load_word(data, at))
    lead = word & 255
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    tail = (word << 4 & 0x3F000) | (word >> 10 & 0xFC0) | (word >> 24 & 0x3F)
    code = ((lead & 0x7F >> size) << 18 | tail) >> 24 - 6 * size
    return choose(code > _LAST, _LAST, code), size


@inline
def next_character(data: Array, at: int) -> tuple[int, int]:
    return decode(data, at) if data[at] >= 0xC0 else (i64(data[at]), 1)


@routine
def encode(code: int, data: Array, at: int) -> int:
    """Write a character as UTF-8, and return the position after it."""
    tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    data[at] = (0xF0E0C000 >> 8 * tail & 255) | code >> 6 * tail
    for k in range(tail):
        data[at + tail - k] = 0x80 | code >> 6 * k & 63
    return at + tail + 1


@inline
def replacement(code: int, lowercase: bool) -> int:
    """The character that stands for `code` in a token, or -1 for none."""
    entry = describe(code)
    if entry & REPLACED:
        return 39 if code == 0x2019 else -1
    return code & ~0xFFFF | code + (entry >> 16) & 0xFFFF if lowercase else code


@inline
def _combining_class(code: int) -> int:
    return describe(i64(code)) >> 8 & 255


@routine
def _find(keys: Array, key: int) -> int:
    low, size = 0, len(keys)
    while size > 1:
        half = size >> 1
        low += half * (keys[low + half] <= key)
        size -= half
    return low if keys[low] == key else -1


@inline
def _compose(first: int, second: int) -> int:
    """The character that joins two, or -1."""
    if not describe(second) & JOINS_BACK:
        return -1
    if 0 <= first - _LEADS < 19 and 0 <= second - _VOWELS < 21:
        return _SYLLABLES + ((first - _LEADS) * 21 + second - _VOWELS) * 28
    if 0 <= first - _SYLLABLES < 11172 and (first - _SYLLABLES) % 28 == 0:
        return first + second - _TAILS if 0 < second - _TAILS < 28 else -1
    pair = _find(_PAIRS, first << 21 | second)
    return _JOINED[pair] if pair >= 0 else -1


@routine
def _decompose(text: Array, size: int, lowercase: bool, codes: Array) -> int:
    count = at = 0
    while at < size:
        whole, step = next_character(text, at)
        at += step
        found = _find(_COMPOSED, whole) if whole >= 0xC0 else -1
        for k in range(4 if found >= 0 else 1):
            piece = _PARTS[found, k] if found >= 0 else whole
            code = replacement(piece, lowercase) if piece >= 0 else -1
            if code < 0:
                continue
            place, order = count, _combining_class(code)
            while place > greatest(0, count - _MARK_RUN) and 0 < order < _combining_class(
                codes[place - 1]
            ):
                codes[place] = codes[place - 1]
                place -= 1
            codes[place] = code
            count += 1
    return count


@routine
def normalise(text: Array, size: int, lowercase: bool, codes: Array) -> int:
    """Decompose, replace and compose `text` in place, and return its new size."""
    kept = previous = 0
    base = -1
    for k in range(_decompose(text, size, lowercase, codes)):
        code = i64(codes[k])
        order = _combining_class(code)
        if base >= 0 and (base == kept - 1 or previous < order):
            joined = _compose(i64(codes[base]), code)
            if joined >= 0:
                codes[base] = joined
                continue
        base = kept if order == 0 else base
        codes[kept], previous = code, order
        kept += 1
    size = 0
    for k in range(kept):
        size = encode(i64(codes[k]), text, size)
    return size
