"""Seeded text that dwells on what tokenizers get wrong. FASTLIN_FUZZ multiplies the amount."""

import os
import unicodedata
from functools import cache

SCALE = float(os.environ.get("FASTLIN_FUZZ", 1))
FROZEN_UNICODE = unicodedata.unidata_version == "14.0.0"

ALPHABETS = [
    "abcdefghijklmnopqrstuvwxyz    ",
    "aAzZ09_ '",
    "".join(map(chr, range(128))),
    "a'’ ",
    " \t\n\r\x0b\x1c\x1f\x85\xa0\u1680\u2003\u2028\u202f\u3000\u200b",
    "\0\x01\x7f\x80\x9f",
    "éÉñÑßẞÿŸµÅÅKİıȺȾⱥⱯɐǅ",  # Some change their size with their case.
    "ΣσςΐΆάᾳᾼΩΩ;\u0345 ЖжЁёЙй",
    "aeoAEO<=\u0300\u0301\u0307\u0308\u0323\u0327\u0328\u0338\u0344\u034f",
    "\xad\u200c\u200d\u200e\u2060\ufeff\ufe0f\U000e0101\U000e0041",
    "好吃的外卖，。豈かがカｶﾞ\u3099\U00020000\U0002f800",
    "한국가각\u1100\u1112\u1161\u1175\u11a7\u11a8\u11c2 ",
    "हिन्दीक़नऩ\u093c\u0958\u09c7\u09be\u0bc6\u0bbe\u0dd9\u0dcf\u0dca ",
    "مرحباأ\u0653\u0654\u064e\u0651שּׁ\u05bc\ufb2c ",
    "ภาษาไทย่ำ\u0f71\u0f72\u0f73\u0f80",
    "😀👍🏽❤𐐀𐐨𝐀\U0001d160\U0001d165\U0010ffff\ufffd\ue000",
]
SURROGATES = "\ud800\udbff\udc00\udfff"


@cache
def assigned():
    """Every character, or none if Python's tables may disagree with fastlin's."""
    chars = map(chr, range(0x110000 if FROZEN_UNICODE else 0))
    return "".join(c for c in chars if unicodedata.category(c) not in ("Cn", "Co", "Cs"))


@cache
def _changeable():
    """Characters with a case, a decomposition or a combining class."""
    tests = unicodedata.decomposition, unicodedata.combining, lambda c: c.swapcase() != c
    return "".join(c for c in assigned() if any(test(c) for test in tests))


def text(random, surrogates=True):
    choices = [*ALPHABETS, assigned(), _changeable(), SURROGATES * surrogates]
    alphabets = random.choices([*filter(None, choices)], k=random.randint(1, 4))
    alphabets += [ALPHABETS[0]] * random.choice([0, 0, 1, 4])
    runs = random.randint(0, random.choice([3, 12, 60]))
    pieces = (random.choices(random.choice(alphabets), k=random.randint(1, 5)) for _ in range(runs))
    return "".join(map("".join, pieces))


def broken_utf8(random):
    data = bytearray(text(random).encode("utf-8", "surrogatepass"))
    for _ in range(random.choice([1, 3, 30])):
        at = random.randint(0, len(data))
        junk = random.choices(b"\x80\x81\xa0\xba\xbf\xc0\xc1\xc3\xc8\xcc\xe0\xed\xf0\xf4\xff", k=3)
        data[at : at + random.randint(0, 2)] = junk[: random.randint(0, 3)]
    return bytes(data)
