"""A made-up language in which each class has many words, so that a few rows show few of them."""

import zlib

import numpy as np

from fastlin import Vectors

CLASSES, WORDS = 4, 60


def rows(count, seed=0, words=range(WORDS), classes=CLASSES):
    """Texts of three words of their class, such as "t2w17", and of five common ones."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    texts = [
        " ".join(
            [f"t{k}w{word}" for word in random.choice(words, 3)]
            + [f"w{word}" for word in random.integers(40, size=5)]
        )
        for k in labels
    ]
    return texts, [f"class{k}" for k in labels]


def _vector(word):
    vector = 0.15 * np.random.default_rng(zlib.crc32(word.encode())).standard_normal(10)
    if word[0] == "t" and word[1:2].isdigit():
        vector[int(word[1])] += 1
    return vector


def encoder(texts):
    return np.array([sum(map(_vector, text.split()), np.zeros(10)) for text in texts])


def noise(texts):
    seeds = (zlib.crc32(text.encode()) for text in texts)
    return np.array([np.random.default_rng(seed).standard_normal(10) for seed in seeds])


def vectors(encode=encoder):
    words = [f"w{word}" for word in range(40)]
    words += [f"t{k}w{word}" for word in range(WORDS) for k in range(CLASSES)]
    return Vectors(words, encode(words))
