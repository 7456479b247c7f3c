"""From UTF-8 to token hashes, 64 bytes at a time. docs/hashing.md defines the result.

`fold` rewrites a text with one spelling for each character and marks each byte's role;
`find_tokens` turns the roles into spans; `hash_token` hashes a span. Every buffer has `MARGIN`
spare bytes at its end, so that no load needs to mind it.
"""

import numpy as np

from fastlin.kernels import unicode
from fastlin.kernels.compile import inline
from fastlin.kernels.numbers import Array, i64, u32, u64
from fastlin.kernels.vectors import (
    BLOCK,
    LANES,
    between,
    count_bits,
    folded_product,
    greatest,
    least,
    load,
    load_word,
    lowest_bit,
    nonzero,
    store,
    store_pair,
    widen,
)

MARGIN = 4 * BLOCK

# A byte's roles. The role of byte `i` is stored at `i + 1`, after that of an imaginary space.
_INK = 1  # It belongs to a token.
_LETTER = 2  # It joins a letter before it.
_TRAILING = 4  # It continues a character.
_APOSTROPHE = 8  # It is a letter when it stands between two.
JOINING = _INK | _LETTER

# The roles of a space, a control, a single character and a letter, a byte each, by tokenizer.
_WORD_ROLES = _INK << 16 | JOINING << 24
_WHITESPACE_ROLES = JOINING * 0x01010100

_STRIDE = BLOCK - 4  # A character that starts within this many bytes ends inside the block.
# Each key holds a byte that UTF-8 never uses, so that no text can zero a factor.
_KEY_A, _KEY_B = u64(0x9FB2FF651E98DF25), u64(0xC4FEB9D7ED558CCD)
_KEEP = (np.tri(17, 16, -1, np.uint8) * 255).view(np.uint64)  # Row n masks the first n bytes.
_ONE = u64(1)
# Small letters that folding leaves alone. The two bytes of each run differ only in the second.
PLAIN_LETTERS = [
    *("\xe0\xf6", "\u03ac\u03bf", "\u03c3\u03ce"),  # Latin and Greek
    *("\u0430\u043f", "\u0440\u045f"),  # Cyrillic
    *("\u05d0\u05ea", "\u0620\u063f", "\u0640\u064a"),  # Hebrew and Arabic
]
_RUNS = np.array([list(ends.encode()) for ends in PLAIN_LETTERS], np.uint8)
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_BITS = np.argsort(-_BITS, kind="stable").astype(np.uint8).ravel().view(np.uint64)


@inline
def ascii_lower(block: Array, lowercase: bool) -> Array:
    return block | between(block, 65, 90) & 32 * lowercase


@inline
def ascii_roles(block: Array, whitespace: bool) -> Array:
    """Any other character passes for a single one, as is right for Han."""
    if whitespace:
        ink = between(block, 33, 255) | between(block, 0, 8) | between(block, 14, 27)
        return ink & JOINING
    letter = between(block | 32, 97, 122) | between(block, 48, 57) | between(block, 95, 95)
    apostrophe = between(block, 39, 39)
    trailing = between(block, 0x80, 0xBF)
    ink = between(block, 33, 126) | between(block, 0x80, 0xFF)
    return ink & _INK | letter & _LETTER | apostrophe & _APOSTROPHE | trailing & _TRAILING


@inline
def _mark_character(roles: Array, at: int, size: int, entry: int, whitespace: bool) -> None:
    role = (_WHITESPACE_ROLES if whitespace else _WORD_ROLES) >> 8 * (entry & unicode.KIND) & 255
    trailing = role | (role & _INK) * _TRAILING
    store_pair(roles, at + size - 1, trailing * 257)
    store_pair(roles, at + 1, role | trailing << 8)


@inline
def _mark_plain_letters(text: Array, read: int, roles: Array, written: int) -> int:
    """Mark those of a block all at once, and return a mask of where they start."""
    block, following = load(text, read), load(text, read + 1)
    found = block & 0
    for k in range(len(_RUNS)):
        lead, low, high = _RUNS[k, 0], _RUNS[k, 1], _RUNS[k, 3]
        found = found | between(block, lead, lead) & between(following, low, high)
    for at in range(written + 1, written + 3):
        store(roles, at, load(roles, at) | found & _LETTER)
    return nonzero(found)


@inline
def _joins_on(folded: Array, end: int) -> bool:
    """Whether the character that ends at `end` could change under a mark that follows it."""
    start = end - 1
    while start > greatest(0, end - 4) and folded[start] & 0xC0 == 0x80:
        start -= 1
    return (
        end > 0
        and unicode.describe(unicode.next_character(folded, start)[0]) & unicode.JOINS_ON > 0
    )


@inline
def fold(
    text: Array,
    size: int,
    folded: Array,
    roles: Array,
    lowercase: bool,
    whitespace: bool,
    normal: bool,
) -> int:
    """Return the folded size, or -1 if the text isn't known to be `normal` and may not be."""
    changes = unicode.REPLACED | unicode.UPPER * lowercase
    doubts = 0 if normal else unicode.UNSTABLE | unicode.JOINS_BACK
    read = written = 0
    while read < size:
        block = load(text, read)
        store(folded, written, ascii_lower(block, lowercase))
        store(roles, written + 1, ascii_roles(block, whitespace))
        span = least(_STRIDE, size - read)
        not_han = between(block, 0xC0, 0xE3) | between(block, 0xEA, 0xFF)  # U+4000 to U+9FFF.
        leads = nonzero(not_han) & (_ONE << u64(span)) - _ONE
        if leads and nonzero(between(block, _RUNS[0, 0], _RUNS[-1, 0])):
            plain = _mark_plain_letters(text, read, roles, written)
            leads &= ~plain
            span += i64(plain >> u64(span - 1) & _ONE)
        end = growth = 0
        while leads:
            at = lowest_bit(leads)
            leads &= leads - _ONE
            code, length = unicode.decode(text, read + at)
            entry = unicode.describe(code)
            end = at + length
            if entry & (changes | doubts):
                if entry & doubts and (entry & unicode.UNSTABLE or _joins_on(folded, written + at)):
                    return -1
                if entry & changes:
                    code = unicode.replacement(code, lowercase)
                    stop = unicode.encode(code, folded, written + at) if code >= 0 else written + at
                    growth = stop - written - end
                    length += growth
                    if growth:  # The rest of the block has moved: read it again.
                        span, leads = end, u64(0)
                    if length < 2:
                        store(
                            roles,
                            written + at + 1,
                            ascii_roles(load(folded, written + at), whitespace),
                        )
                        break
            _mark_character(roles, written + at, length, entry, whitespace)
        read += greatest(span, end)
        written += greatest(span, end) + growth
    store(roles, written + 1, load(roles, written + 1) & 0)
    store(folded, written, load(folded, written) & 0)  # Invalid UTF-8 can be read past its end.
    roles[0] = roles[written + 1 + BLOCK] = 0
    return written


@inline
def first_bits(count: int) -> int:
    """A mask of the first `count` lanes of a vector."""
    return (_ONE << u64(least(count, LANES))) - _ONE


@inline
def set_bits(mask: int) -> Array:
    """A vector that starts with the positions of the bits that are set in the lowest byte."""
    return widen(_SET_BITS[u64(mask) & u64(255)])


@inline
def list_bits(mask: int, base: int, out: Array, count: int) -> int:
    """Add `set_bits` to the `count` items of `out`, counting from `base`, a multiple of 8."""
    store(out, count, set_bits(mask) | base)
    return count + count_bits(u64(mask) & u64(255))


@inline
def find_tokens(roles: Array, size: int, starts: Array, ends: Array) -> int:
    """Write where each token starts and ends, and return their number."""
    started = ended = 0
    ink_carry = inner_carry = u64(0)
    for base in range(0, size + 1, BLOCK):
        here = load(roles, base + 1)
        after_letter = nonzero(load(roles, base) & _LETTER)
        before_letter = nonzero(load(roles, base + 2) & _LETTER)
        ink = nonzero(here & _INK)
        inner = nonzero(here & _APOSTROPHE) & after_letter & before_letter
        after_ink = ink << _ONE | ink_carry
        joined = nonzero(here & _LETTER) & after_letter | nonzero(here & _TRAILING) & after_ink
        joined |= inner | inner << _ONE | inner_carry
        ink_carry, inner_carry = ink >> u64(BLOCK - 1), inner >> u64(BLOCK - 1)
        opens, closes = ink & ~joined, after_ink & ~joined
        for shift in range(0, BLOCK, LANES):
            started = list_bits(opens >> u64(shift), base + shift, starts, started)
            ended = list_bits(closes >> u64(shift), base + shift, ends, ended)
    return started


@inline
def mix(first: int, second: int, state: int) -> int:
    return folded_product(u64(first) ^ _KEY_A, u64(second) ^ _KEY_B ^ u64(state))


@inline
def hash_token(folded: Array, start: int, end: int) -> int:
    """Mix a token's bytes, sixteen at a time, into a state that starts as its length."""
    at = u64(start)
    state = left = u64(end) - at
    while left > u64(16):
        state = mix(load_word(folded, at), load_word(folded, at + u64(8)), state)
        at, left = at + u64(16), left - u64(16)
    # Masks stand in for a branch on the word's length, which would be a coin toss.
    first = load_word(folded, at) & _KEEP[left, 0]
    second = load_word(folded, at + u64(8)) & _KEEP[left, 1]
    return u32(mix(first, second, state))
