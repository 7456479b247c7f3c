"""Tiny models of every kind, trained by fastText itself, and awkward texts to try them on."""

import random
import tempfile
from functools import cache
from pathlib import Path

import fasttext

ALPHABETS = ["abcdefgh", "mnopéüßñ", "абвгдежз", "一丁七万丈三上下", "कखगघािीु", "😀😁😂xyz<>"]

# The number of labels, the options of training, and those of quantising.
KINDS = {
    "two classes": (2, {"wordNgrams": 2}, None),
    "words only": (3, {}, None),
    "one class": (1, {}, None),
    "folded": (5, {"wordNgrams": 3, "minn": 1, "maxn": 3, "dim": 20}, None),
    "many classes": (40, {"minn": 2, "maxn": 5, "dim": 20}, None),
    "one dimension": (4, {"dim": 1}, None),
    "hs": (40, {"loss": "hs", "minn": 2, "maxn": 4}, None),
    "hs folded": (6, {"loss": "hs", "wordNgrams": 2}, None),
    "hs of two": (2, {"loss": "hs"}, None),
    "hs of one": (1, {"loss": "hs"}, None),
    "ova": (20, {"loss": "ova", "wordNgrams": 2}, None),
    "ova of two": (2, {"loss": "ova"}, None),
    "ns": (5, {"loss": "ns", "neg": 2, "maxn": 2}, None),
    "own prefix": (3, {"label": "#", "wordNgrams": 2, "minn": 3, "maxn": 3}, None),
    "no end of line": (3, {"minCount": 700, "wordNgrams": 2, "maxn": 3}, None),
    "quantised": (3, {"wordNgrams": 2, "bucket": 300}, {"dsub": 4}),
    "pruned": (9, {"loss": "hs", "wordNgrams": 2, "maxn": 4}, {"cutoff": 300, "qnorm": True}),
    "quantised output": (260, {"dim": 4}, {"qout": True, "qnorm": True, "dsub": 3}),
}

_FOLDER = tempfile.TemporaryDirectory()


def _word(chance, alphabet):
    return "".join(chance.choices(alphabet, k=chance.choice([1, 2, 2, 3, 5, 9])))


@cache
def examples(labels):
    """Pairs of a label's number and a text. Labels differ in frequency, and some tie."""
    chance = random.Random(labels)
    shared = ["the"] * 9 + ["liquid", "x" * 15, "x" * 16, "x" * 17, "y" * 63, "y" * 64, "ж" * 70]
    own = [[_word(chance, ALPHABETS[k % 6]) for _ in range(6)] for k in range(labels)]
    numbers = [*range(labels), *chance.choices(range(labels), range(1, labels + 1), k=600 - labels)]
    chance.shuffle(numbers)
    return [(k, " ".join(chance.choices(own[k] * 3 + shared, k=8))) for k in numbers]


@cache
def training_file(kind):
    labels, options, _ = KINDS[kind]
    prefix = options.get("label", "__label__")
    lines = []
    for row, (k, text) in enumerate(examples(labels)):
        second = f" {prefix}c{(k + 1) % labels}" if "ova" in kind and row % 3 == 0 else ""
        word = " __label__word" if "label" in options and k == 0 else ""
        lines.append(f"{prefix}c{k}{second} {text}{word}\n")
    path = Path(_FOLDER.name, f"{kind}.txt")
    path.write_text("".join(lines), encoding="utf-8")
    return path


@cache
def model_file(kind):
    _, options, quantising = KINDS[kind]
    usual = {"dim": 6, "epoch": 6, "lr": 0.7, "bucket": 997, "thread": 1, "verbose": 0}
    model = fasttext.train_supervised(str(training_file(kind)), **usual | options)
    if quantising:
        model.quantize(**quantising)
    path = Path(_FOLDER.name, f"{kind}.model")
    model.save_model(str(path))
    return path


@cache
def oracle(kind):
    return fasttext.load_model(str(model_file(kind)))


@cache
def awkward_texts(kind):
    chance = random.Random(0)
    seen = [text for _, text in examples(KINDS[kind][0])[:30]]
    odd = ["</s>", "</s>x", "<", ">", "__label__c0", "__label__word", "__label__", "_label_", "#c1"]
    odd += ["#new", "\x1c", "\x85", "\xa0", "\u3000", "x" * 18, "y" * 62, "y" * 65, "ж" * 69]
    odd += ["costarring"]  # It has the hash of "liquid".
    words = " ".join(seen).split() + odd * 2 + [_word(chance, it) for it in ALPHABETS * 20]
    spaces = [" "] * 6 + ["\t", "\0", "\r", "\v", "\f", "  ", ""]
    mixed = [
        "".join(chance.choice(words) + chance.choice(spaces) for _ in range(chance.randrange(40)))
        for _ in range(120)
    ]
    long = [" ".join(seen * 3), "".join(seen).replace(" ", ""), "q " * 1500]
    return ["", " ", "\0", *odd, *seen, *mixed, *long]
