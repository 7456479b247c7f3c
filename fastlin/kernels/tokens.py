"""From UTF-8 to token hashes, 64 bytes at a time. docs/format.md defines the result.

`fold` rewrites a text with one spelling for each character and marks each byte's role;
`find_tokens` turns the roles into spans; `hash_token` hashes a span. Every buffer has `MARGIN`
spare bytes at its end, so that no load needs to mind it.
"""

from fastlin.kernels import unicode
from fastlin.kernels.compile import inline, routine
from fastlin.kernels.numbers import Array, i64, u32, u64
from fastlin.kernels.vectors import (
    BLOCK,
    between,
    choose,
    count_bits,
    folded_product,
    load,
    load_word,
    lowest_bit,
    nonzero,
    store,
    store_pair,
)

MARGIN = 4 * BLOCK

# A byte's roles. The role of byte `i` is stored at `i + 1`, after that of an imaginary space.
_INK = 1  # It belongs to a token.
_LETTER = 2  # It joins a letter before it.
_TRAILING = 4  # It continues a character.
_APOSTROPHE = 8  # It is a letter when it stands between two.

# The roles of a space, a control, a single character and a letter, a byte each, by tokenizer.
_WORD_ROLES = _INK << 16 | (_INK | _LETTER) << 24
_WHITESPACE_ROLES = (_INK | _LETTER) * 0x01010100

_STRIDE = BLOCK - 4  # A character that starts within this many bytes ends inside the block.
_KEY_A, _KEY_B = u64(0x9FB21C651E98DF25), u64(0xFF51AFD7ED558CCD)
_ONE = u64(1)


@inline
def _ascii_roles(block: Array, whitespace: bool) -> Array:
    if whitespace:
        ink = between(block, 33, 255) | between(block, 0, 8) | between(block, 14, 27)
        return ink & (_INK | _LETTER)
    letter = between(block | 32, 97, 122) | between(block, 48, 57) | between(block, 95, 95)
    apostrophe = between(block, 39, 39)
    return between(block, 33, 126) & _INK | letter & _LETTER | apostrophe & _APOSTROPHE


@inline
def _mark_character(roles: Array, at: int, size: int, entry: int, whitespace: bool) -> None:
    role = (_WHITESPACE_ROLES if whitespace else _WORD_ROLES) >> 8 * (entry & unicode.KIND) & 255
    trailing = role | (role & _INK) * _TRAILING
    store_pair(roles, at + size - 1, trailing * 257)
    store_pair(roles, at + 1, role | trailing << 8)


@inline
def _joins_on(folded: Array, end: int) -> bool:
    """Whether the character that ends at `end` could change under a mark that follows it."""
    start = end - 1
    while start > max(0, end - 4) and folded[start] & 0xC0 == 0x80:
        start -= 1
    return end > 0 and unicode.describe(unicode.next_character(folded, start)[0]) & unicode.JOINS_ON > 0


@routine
def fold(
    text: Array, size: int, folded: Array, roles: Array, lowercase: bool, whitespace: bool, normal: bool
) -> int:
    """Return the folded size, or -1 if the text isn't known to be `normal` and may not be."""
    changes = unicode.REPLACED | unicode.UPPER * lowercase
    doubts = 0 if normal else unicode.UNSTABLE | unicode.JOINS_BACK
    read = written = 0
    while read < size:
        block = load(text, read)
        store(folded, written, block | between(block, 65, 90) & 32 * lowercase)
        store(roles, written + 1, _ascii_roles(block, whitespace))
        span = min(_STRIDE, size - read)
        leads = nonzero(between(block, 0xC0, 255)) & (_ONE << u64(span)) - _ONE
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
                        store(roles, written + at + 1, _ascii_roles(load(folded, written + at), whitespace))
                        break
            _mark_character(roles, written + at, length, entry, whitespace)
        read += max(span, end)
        written += max(span, end) + growth
    store(roles, written + 1, load(roles, written + 1) & 0)
    roles[0] = roles[written + 1 + BLOCK] = 0
    return written


@inline
def _append_positions(mask: int, base: int, positions: Array, count: int) -> int:
    """List the set bits, eight at a time: writing too many costs less than a mispredicted exit."""
    total = count + count_bits(mask)
    while count < total:
        for k in range(8):
            positions[u64(count + k)] = base + lowest_bit(mask)
            mask &= mask - _ONE
        count += 8
    return total


@routine
def find_tokens(roles: Array, size: int, starts: Array, ends: Array) -> int:
    """Write where each token starts and ends, and return their number."""
    started = ended = 0
    inner_before = u64(0)
    for base in range(0, size + 1, BLOCK):
        before, here, after = load(roles, base), load(roles, base + 1), load(roles, base + 2)
        ink_before, letter_before = nonzero(before & _INK), nonzero(before & _LETTER)
        inner = nonzero(here & _APOSTROPHE) & letter_before & nonzero(after & _LETTER)
        joined = nonzero(here & _LETTER) & letter_before | nonzero(here & _TRAILING) & ink_before
        joined |= inner | inner << _ONE | inner_before
        inner_before = inner >> u64(BLOCK - 1)
        started = _append_positions(nonzero(here & _INK) & ~joined, base, starts, started)
        ended = _append_positions(ink_before & ~joined, base, ends, ended)
    return started


@inline
def mix(word: int, state: int) -> int:
    return folded_product(u64(word) ^ u64(state) ^ _KEY_A, _KEY_B)


@inline
def hash_token(folded: Array, start: int, end: int) -> int:
    """Mix a token's bytes, eight at a time, into a state that starts from its length."""
    at, stop = i64(start), i64(end)
    state = u64(stop - at) * _KEY_B
    while stop - at > 16:
        state = mix(load_word(folded, at), state)
        at += 8
    # Both endings are computed, since a branch on a word's length is a coin toss.
    long = stop - at > 8
    state = choose(long, mix(load_word(folded, at), state), state)
    last = load_word(folded, at + 8 * long) << u64(8 * (at - stop) & 63)
    return u32(mix(last, state))
