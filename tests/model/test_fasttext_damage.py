"""A model's file comes from a stranger: it is refused clearly, or it scores safely."""

import os
import random
import struct
import tracemalloc

import fasttext
import numpy as np
import pytest
from fasttext_models import awkward_texts, model_file, training_file

import fastlin
from fastlin.model.model import predictor_of
from fastlin.model.tensors import to_bytes

pytestmark = pytest.mark.kernels

ROUNDS = int(150 * float(os.environ.get("FASTLIN_FUZZ", 1)))
FUZZED = "folded", "hs", "pruned", "quantised output"
EXTREMES = 0, 1, -1, 2, 64, 65, 255, 2**16, 2**24, 2**31 - 1, -(2**31)
OFFSETS = {"version": 4, "dim": 8, "wordNgrams": 28, "loss": 32, "bucket": 40, "maxn": 48}
TEXTS = awkward_texts("folded")[::9]


def refusal(path, content):
    """The message, or None if the file opens and gives probabilities."""
    path.write_bytes(content)
    try:
        model = fastlin.load(path)
    except ValueError as error:
        return str(error)
    probabilities = model.predict_proba(TEXTS)
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    return None


def altered(kind, **fields):
    content = bytearray(model_file(kind).read_bytes())
    for name, value in fields.items():
        struct.pack_into("<i", content, OFFSETS[name], value)
    return content


def size_fields(content):
    """Where the header lies, and what looks like the numbers that describe a matrix."""
    dim = content[8:12]
    found = [at for at in range(92, len(content) - 24) if content[at : at + 4] == dim]
    near = [at + step for at in found[-12:] for step in (-10, -9, -8, -4, 0, 4, 8, 12)]
    return [*range(4, 92, 4), *near]


@pytest.mark.parametrize("kind", FUZZED)
def test_a_cut_file_is_refused(kind, tmp_path):
    content = model_file(kind).read_bytes()
    for size in [*range(4, 100, 3), *range(100, len(content), 499), len(content) - 1]:
        assert "damaged fastText model (it ends too early)" in refusal(
            tmp_path / "m", content[:size]
        )


@pytest.mark.parametrize("kind", FUZZED)
def test_an_altered_file_is_refused_or_scores_safely(kind, tmp_path):
    original, path, chance = model_file(kind).read_bytes(), tmp_path / "model", random.Random(kind)
    fields, messages = size_fields(original), []
    assert refusal(path, original) is None
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            content = bytearray(original)
            for _ in range(chance.choice([1, 1, 2, 8])):
                anywhere = chance.randrange(4, len(content) - 4)
                if chance.random() < 0.3:
                    content[anywhere] = chance.choice([0, 1, 127, 255, chance.randrange(256)])
                else:
                    at = chance.choice([anywhere, chance.choice(fields)])
                    struct.pack_into("<i", content, at, chance.choice(EXTREMES))
            messages.append(refusal(path, content))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8e6
    assert 0 < messages.count(None) < ROUNDS
    for message in filter(None, messages):
        assert message.startswith(str(path))
        assert any(
            it in message for it in ("can't be right", "too early", "version", "unsupervised")
        )


@pytest.mark.parametrize("kind", ["hs", "pruned"])
def test_an_altered_converted_file_is_refused_or_scores_safely(kind, tmp_path):
    header, tensors = predictor_of(fastlin.load(model_file(kind))).pack()
    files = []
    for name, tensor in tensors.items():
        wrong = [tensor[:-1], tensor[:0], tensor[::-1], np.tile(tensor, 2), tensor[None]]
        wrong += [tensor.astype(float), np.zeros_like(tensor), np.full_like(tensor, 255)]
        files += [(header, tensors | {name: np.ascontiguousarray(it)}) for it in wrong]
        files.append((header, {key: it for key, it in tensors.items() if key != name}))
    for value in *EXTREMES, 2**40, 1.5, None, "ova", [1]:
        files += [
            ({**header, "options": header["options"] | {it: value}}, tensors)
            for it in header["options"]
        ]
        counts = [value, [value], [value] * len(header["classes"])]
        files += [(header | {"label_counts": it}, tensors) for it in counts]
    messages = [refusal(tmp_path / "model", to_bytes(*it)) for it in files]
    assert 0 < messages.count(None) < len(files) / 2
    assert all("is damaged" in message for message in filter(None, messages))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize(("kind", "offset"), [("hs", -5000), ("hs", -100), ("folded", -5000)])
def test_weights_that_would_overflow_are_refused(kind, offset, value, tmp_path):
    content = altered(kind)
    start = offset - (offset < -1000)  # A flag of one byte stands between the matrices.
    content[start : start + 4] = struct.pack("<f", value)
    assert "the weights can't be right" in refusal(tmp_path / "model", content)


def test_a_small_file_that_would_decode_to_gigabytes_is_refused(tmp_path):
    dim, rows = 1000, 500_000
    content = altered("one class", dim=dim, bucket=rows)[:64]
    content += struct.pack("<3i2q", 1, 0, 1, 0, -1) + b"a\0" + struct.pack("<qb", 1, 1)
    content += struct.pack("<bbqqi", 1, 0, rows, dim, rows) + bytes(rows)
    content += struct.pack("<4i", dim, 1, dim, dim) + bytes(4 * 256 * dim)
    content += struct.pack("<bqq", 0, 1, dim) + bytes(4 * dim)
    assert "would take 2,000,004,000 bytes" in refusal(tmp_path / "model", content)


def test_an_unknown_version_is_refused_by_name(tmp_path):
    assert "has version 13 of fastText's format" in refusal(
        tmp_path / "m", altered("hs", version=13)
    )


@pytest.mark.parametrize("name", ["cbow", "skipgram"])
def test_word_vectors_are_refused_by_name(name, tmp_path):
    options = {"dim": 2, "epoch": 1, "bucket": 10, "thread": 1, "verbose": 0, "loss": "hs"}
    model = fasttext.train_unsupervised(str(training_file("one class")), name, **options)
    model.save_model(str(tmp_path / "vectors.bin"))
    with pytest.raises(ValueError, match=rf"is an unsupervised fastText model \({name}\)"):
        fastlin.load(tmp_path / "vectors.bin")


def file_of(words, labels, kind="one class", dim=1):
    """A model whose weights and counts are all zero."""
    content = altered(kind, dim=dim, bucket=0)[:64]
    content += struct.pack("<3i2q", len(words) + len(labels), len(words), len(labels), 0, -1)
    for is_label, spellings in enumerate([words, labels]):
        content += b"".join(it + struct.pack("<xqb", 0, is_label) for it in spellings)
    for rows in len(words), len(labels):
        content += struct.pack("<bqq", 0, rows, dim) + bytes(4 * rows * dim)
    return content


def test_odd_dictionaries(tmp_path):
    path = tmp_path / "model"
    assert "the words can't be right" in refusal(path, file_of([b"same"] * 2000, [b"a"]))
    assert "list of labels" in refusal(path, file_of([], [b"a", b"__label__a"]))
    assert refusal(path, file_of([], [b""])) is None
    assert refusal(path, file_of([b"", b"a b", b"\x80" * 300], [b"__label__\xff", b"b"])) is None
    assert fastlin.load(path).classes_.tolist() == ["\\xff", "b"]


def test_a_width_that_padding_would_multiply_is_refused(tmp_path):
    content = file_of([], [b"a"], dim=2**16 + 1)
    assert "the dimension can't be right" in refusal(tmp_path / "model", content)


def test_a_tree_as_deep_as_its_labels_is_explained_in_little_memory(tmp_path):
    labels = [b"%04d" % k for k in range(2000)]
    (path := tmp_path / "model").write_bytes(file_of([b"a"], labels, kind="hs"))
    model = fastlin.load(path)
    model.explain("a")
    tracemalloc.start()
    try:
        deepest = model.explain("a", "1999")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert deepest.score == pytest.approx(1999 * np.log(0.5))
    assert peak < 2e6
