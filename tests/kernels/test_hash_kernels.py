"""The kernels against the slow hasher, in buffers no larger than they are promised."""

import ctypes
import mmap
import os
import unicodedata
from collections import Counter
from itertools import groupby, pairwise, product
from pathlib import Path
from random import Random

import made_up_text
import numba
import numpy as np
import pyarrow as pa
import pytest
import slow_hasher
from kernels import unicode_tables

from fastlin.features.hashing import Workspace, hash_texts, most_entries, settings
from fastlin.kernels.simd.vectors import WIDE
from fastlin.kernels.sparse import Csr
from fastlin.kernels.text import unicode
from fastlin.kernels.text.ngrams import hash_rows, trace_text
from fastlin.kernels.text.repeats import merge_repeats
from fastlin.kernels.text.tokens import PLAIN_LETTERS
from fastlin.kernels.text.units import CHARACTER_EDGE
from fastlin.options import HashOptions

BOTH = [
    HashOptions(tokenizer=tokenizer, char_ngram_range=(1, 3))
    for tokenizer in ("word", "whitespace")
]
frozen_unicode = pytest.mark.skipif(not made_up_text.FROZEN_UNICODE, reason="needs Unicode 14")


@numba.njit
def merge(indices, size, values, slots):
    return merge_repeats(indices, size, values, slots, None)


def rows(X):
    pairs = list(zip(X.indices.tolist(), X.values.tolist(), strict=False))
    return [pairs[start:stop] for start, stop in pairwise(X.indptr)]


def tight_space(hashing, size, leftover=0xC3):
    entries = most_entries(hashing, size)
    space = Workspace(size, entries, entries)
    for array in space.scratch:
        array.view(np.uint8).fill(leftover)  # What an earlier text could leave.
    return space


def fast_row(data, options, leftover=0xC3):
    hashing = settings(options)
    space = tight_space(hashing, len(data), leftover)
    X = Csr(np.empty(2, np.int64), space.indices, space.values)
    addresses = np.array([np.frombuffer(data, np.uint8).ctypes.data])
    hash_rows(addresses, np.array([len(data)]), hashing, space.scratch, X)
    return rows(X)[0]


def check(texts, options):
    for text, row in zip(texts, rows(hash_texts(texts, options)), strict=True):
        assert row == slow_hasher.row(text, options), (ascii(text), vars(options))
        assert row == fast_row(text.encode("utf-8", "surrogatepass"), options), ascii(text)


def random_options(random):
    ranges = [None, (1, 1), (1, 2), (2, 2), (2, 4), (3, 5), (1, 3), (16, 16)]
    words = random.choice(ranges)
    return HashOptions(
        n_features=random.choice([1, 7, 1000, 2**22, 2**22, 2**28 - 1, 2**28]),
        ngram_range=words,
        char_ngram_range=random.choice([*ranges, *[None] * 4] if words else ranges[1:]),
        tokenizer=random.choice(["word", "word", "whitespace"]),
        lowercase=random.random() < 0.7,
        binary=random.random() < 0.2,
    )


def long_run_of_marks(text):
    visible = (c for c in unicodedata.normalize("NFD", text) if not unicode_tables.invisible(c))
    runs = groupby(visible, lambda c: unicodedata.combining(c) > 0)
    return any(marks and len(list(run)) > 32 for marks, run in runs)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.kernels
def test_fuzz_against_the_slow_hasher(seed):
    """1,000 texts for each seed, times FASTLIN_FUZZ."""
    random = Random(seed)
    for _ in range(int(40 * made_up_text.SCALE)):
        texts = [made_up_text.text(random) for _ in range(25)]
        check([text for text in texts if not long_run_of_marks(text)], random_options(random))


@pytest.mark.kernels
def test_fuzz_invalid_utf8_gives_rows_that_ignore_their_neighbours():
    """2,000 texts, times FASTLIN_FUZZ."""
    random = Random(0)
    for _ in range(int(80 * made_up_text.SCALE)):
        options = random_options(random)
        texts = [made_up_text.broken_utf8(random) for _ in range(25)]
        X = hash_texts(pa.array(texts, pa.binary()).view(pa.string()), options)
        assert X.indices.max(initial=0) < options.n_features
        for text, row in zip(texts, rows(X), strict=True):
            assert row == fast_row(text, options), (text, vars(options))


def test_a_character_cut_off_at_the_end_of_a_block_ignores_an_earlier_text():
    data, options = b"x" * 58 + b"\xc3\xffa\xf4", BOTH[1]
    assert fast_row(data, options, leftover=0) == fast_row(data, options, leftover=0xBF)


@pytest.mark.parametrize("options", BOTH)
def test_each_feature_at_every_position_in_a_block(options):
    pieces = ["a'b", "’", "é’É", "Ⱥ", "K", "\xad", "好", "😀", "𐐀", "e\u0301", "\u3000", "'", "\0"]
    for piece, filler in product(pieces, ["x", " ", "."]):
        check([filler * n + piece + end for n in range(135) for end in ("", "y")], options)


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.kernels
def test_han_and_its_neighbours_at_every_position_in_a_block(options):
    """U+4000 to U+9FFF are never decoded, and the characters on either side are."""
    for piece in "\u3fff\u4000", "\u4dc0\u4dff", "\u9fff\ua000", "好'a", "好\u0301", "好\xad吃":
        check(["x" * n + piece * 12 for n in range(70)], options)


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.kernels
def test_letters_that_are_marked_by_the_block_and_their_neighbours(options):
    for low, high in PLAIN_LETTERS:
        run = [chr(code) for code in range(ord(low) - 1, ord(high) + 2)]
        check([f"{c} a{c}b {c}'{c}{c}\u0301 {c}\u0654" for c in run] + run, options)
        for end in "", "a", "'a", "好", "É", "Ⱥ", "’" + low, "\xad" + high:
            check(["x" * n + low + high + end + low for n in range(52, 66)], options)


@pytest.mark.kernels
def test_tokens_of_every_length_in_every_lane():
    random = Random(0)
    words = [
        "".join(random.choices("abcz09_", k=n)) for n in [*range(1, 36), 48, 49, 128, 200, 259]
    ]
    check([" ".join(["a"] * lane + words) for lane in range(WIDE + 1)], HashOptions())
    check(["." * n for n in range(140)], HashOptions())  # Up to a token in each byte of a block.


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.kernels
def test_normalising_one_word_leaves_the_others_as_the_whole_would(options):
    doubtful = ["e\u0301", "\u0301", "\u1100\u1161", "\ufb2c" * 30, "a\xad\u0301", "\u2000"]
    others = ["", "Ⱥ" * 40, "K’\xad", "x\tÉ", "好" * 25]
    for word, other, gap in product(doubtful, others, [" ", "  ", "\n", ""]):
        orders = product([word, other], repeat=3)
        check([gap.join(order) + end for order in orders for end in ("", " ")], options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.kernels
def test_repeats_merge_whatever_the_table_holds(seed):
    random = np.random.default_rng(seed)
    slots = random.integers(0, 300, 3 << 9, np.uint32)  # Stale positions that look real.
    slots[-1] = [0, 100, 2**32 - 100][seed]
    for size in [*range(20), *random.integers(20, 480, 60)]:
        spacing = random.choice([1, 2**9])  # The second puts all indices in one slot.
        row = random.integers(0, random.integers(1, 2 * size + 2), size) * spacing
        indices, values = np.zeros(size + WIDE, np.uint32), np.zeros(size + WIDE, np.float32)
        indices[:size] = row
        kept = merge(indices, size, values, slots)
        found = zip(indices[:kept].tolist(), values[:kept].tolist(), strict=True)
        assert list(found) == list(Counter(row.tolist()).items())


@pytest.mark.parametrize("options", BOTH)
def test_every_length_and_alignment_up_to_a_protected_page(options):
    if os.name != "posix":
        pytest.skip("needs mprotect")
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, 3 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for guard in start, start + 2 * page:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), 0) == 0
    source = "It's a naïve Test, 好吃 😀 of l’Été and_more words; " * 5
    for length in range(len(source)):
        data, expected = source[:length].encode(), slow_hasher.row(source[:length], options)
        for at in [*range(page, page + 64), 2 * page - len(data)]:
            memory[at : at + len(data)] = data
            assert (
                fast_row(memoryview(memory)[at : at + len(data)].toreadonly(), options) == expected
            )


@frozen_unicode
@pytest.mark.parametrize("lowercase", [True, False])
def test_every_character(lowercase):
    chars = [c for c in made_up_text.assigned() if not "\U00020100" < c < "\U0002f800"]
    options = HashOptions(ngram_range=(1, 1), lowercase=lowercase)
    texts = [f"a{c}b {c}" for c in chars[:: 1 if made_up_text.SCALE > 1 else 11]]
    assert rows(hash_texts(texts, options)) == [slow_hasher.row(text, options) for text in texts]


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.kernels
def test_extremes(options):
    distinct = " ".join(map(str, range(24_000)))  # More entries than the smallest table has slots.
    growing = ["\U0001d160" * 300, "Ⱥ" * 300, "İ" * 300, "\u0344 " * 300, "\ufb2c" * 300]
    check(["", " ", "\0", "\xad" * 300, "!" * 999, "x" * 20_001, distinct, *growing], options)


def test_a_huge_token_and_a_huge_run_of_marks():
    options = HashOptions(ngram_range=(1, 1))
    check(["ab" * 550_001], options)
    assert hash_texts(["a" + "\u0301\u0323" * 200_000], options).values.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP_me, 3.5 'times'!", "don't stop_me , 3 . 5 ' times ' !"),
        ("L’E\u0301te\u0301\xa0ΟΔΟΣ οδος", "l'été οδοσ οδοσ"),
        ("हिन्दी भाषा 한국어", "हिन्दी भाषा 한국어"),
        ("很好吃ok ไทย👍❤\ufe0f", "很 好 吃 ok ไ ท ย 👍 ❤"),
        ("soft\xadware a\0b", "software a b"),
    ],
)
def test_tokens(text, expected):
    hashing, data = settings(HashOptions()), np.frombuffer(text.encode(), np.uint8)
    space = tight_space(hashing, len(data))
    _, count = trace_text(data, hashing, space.scratch, space.indices)
    spans = space.scratch.words[:2, :count].T
    found = [space.scratch.bytes[1, start:end].tobytes().decode() for start, end in spans]
    assert found == slow_hasher.tokens(text) == expected.split()


GOLDEN = [
    ("Hello, world", {}, [3468730, 2120938, 3016025, 3745209, 605526, 1050182, 1200640]),
    ("L’Été 好吃", {}, [4000331, 2561185, 3064080, 82506, 2106815, 854871, 2065796]),
    ("हिन्दी 😀", {"n_features": 1000}, [328, 659, 394, 380, 608]),
    (
        "Internationalisation's X.",
        {"tokenizer": "whitespace", "lowercase": False, "ngram_range": (1, 1)},
        [1861102, 2466350],
    ),
    (
        "né 好",
        {"ngram_range": None, "char_ngram_range": (2, 3)},
        [2549401, 1504272, 1658598, 1247230, 802015, 1108568, 2671226, 406310],
    ),
    (
        "a, 好吃",
        {"ngram_range": None, "char_ngram_range": (2, 2)},
        [399583, 2116433, 449467, 1247230, 130675, 1955692],
    ),
]


@pytest.mark.parametrize(("text", "options", "buckets"), GOLDEN)
@pytest.mark.kernels
def test_golden_values(text, options, buckets):
    """Saved models depend on these. A change needs a new hash version."""
    assert hash_texts([text], HashOptions(**options)).indices.tolist() == buckets


def test_no_character_hashes_to_the_edge_marker():
    assert all(slow_hasher.mix(code, 0, 0) % 2**32 != CHARACTER_EDGE for code in range(0x110000))


@frozen_unicode
def test_the_shipped_tables_are_the_derived_ones():
    with np.load(Path(unicode.__file__).with_name("unicode.npz")) as shipped:
        np.testing.assert_equal(dict(shipped), unicode_tables.derive())
