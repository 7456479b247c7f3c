"""Derives fastlin/kernels/text/unicode.npz. It needs Unicode 14, which is Python 3.11's.

The tables are part of the model format: a change to them needs a new hash version.
"""

import unicodedata as ucd

import numpy as np

SPACE, CONTROL, SINGLE, WORD = range(4)
UPPER, REPLACED, UNSTABLE, JOINS_BACK, JOINS_ON = 4, 8, 16, 32, 64

UNSPACED = [
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F), (0xA9E0, 0xA9FF), (0xAA60, 0xAA7F),  # Myanmar
    (0x1780, 0x17FF), (0x19E0, 0x19FF),  # Khmer
    (0x1950, 0x19DF), (0x1A20, 0x1AAF), (0xAA80, 0xAADF),  # Tai scripts
    (0x1B00, 0x1B7F), (0xA980, 0xA9DF),  # Balinese, Javanese
    (0x2E80, 0x312F), (0x3190, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF),  # Han, kana, bopomofo
    (0xA000, 0xA4CF),  # Yi
    (0xFF66, 0xFF9F), (0x1AFF0, 0x1B16F),  # More kana
]  # fmt: skip
SELECTORS = [(0x180B, 0x180F), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF)]


def within(char, ranges):
    return any(low <= ord(char) <= high for low, high in ranges)


def kind(char):
    category = ucd.category(char)
    if char.isspace() or char == "\u200b":
        return SPACE
    if category == "Cc":
        return CONTROL
    return WORD if (category[0] in "LNM" or char == "_") and not within(char, UNSPACED) else SINGLE


def invisible(char):
    category = ucd.category(char)
    return (category == "Cf" and char != "\u200b") or (category == "Mn" and within(char, SELECTORS))


def lower(char):
    return "σ" if char == "ς" else char.lower()


def fold(text, lowercase):
    pieces = (c for c in ucd.normalize("NFD", text) if not invisible(c))
    text = "".join(map(lower, pieces) if lowercase else pieces)
    return ucd.normalize("NFC", text.replace("’", "'"))


def derive():
    chars = [chr(code) for code in range(0x110000) if ucd.category(chr(code)) not in ("Cn", "Co")]
    syllables = [c for c in chars if "가" <= c <= "힣"]
    parts = {c: ucd.normalize("NFD", c) for c in chars if not "가" <= c <= "힣"}
    parts = {c: pieces for c, pieces in parts.items() if pieces != c}
    pairs = {
        tuple(chr(int(code, 16)) for code in ucd.decomposition(c).split()): c
        for c in parts
        if ucd.normalize("NFC", c) == c
    }
    firsts = {a for a, _ in pairs} | {*map(chr, range(0x1100, 0x1113)), *syllables[::28]}
    seconds = {b for _, b in pairs} | {*map(chr, [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)])}

    entries = np.full(0x110000, SINGLE, np.uint32)
    for c in chars:
        small, order = lower(c), ucd.combining(c)
        entry = kind(c) | order << 8
        if invisible(c) or c == "’":
            entry |= REPLACED
        elif fold(c, False) != c or fold(c, True) != small or len(small) > 1:
            entry |= UNSTABLE
        if small != c and len(small) == 1:
            entry |= UPPER | (ord(small) - ord(c)) % 2**16 << 16
        entry |= JOINS_BACK * bool(order or c in seconds)
        entry |= JOINS_ON * bool(order or c in parts or c in firsts or small in firsts)
        entries[ord(c)] = entry

    distinct, pages = np.unique(entries.reshape(-1, 128), axis=0, return_inverse=True)
    keys = sorted(pairs)
    return {
        "pages": pages.ravel().astype(np.uint8),
        "entries": distinct.ravel(),
        "composed": np.array([ord(c) for c in parts], np.int64),
        "parts": np.array([[*map(ord, p), -1, -1, -1][:4] for p in parts.values()], np.int32),
        "pairs": np.array([ord(a) << 21 | ord(b) for a, b in keys], np.int64),
        "joined": np.array([ord(pairs[key]) for key in keys], np.int32),
    }


if __name__ == "__main__":
    assert ucd.unidata_version == "14.0.0"
    np.savez_compressed("fastlin/kernels/text/unicode.npz", **derive())
