"""Which words made a fastText model's score. A word's share includes its character n-grams'."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlin.features.texts import check_column, not_text
from fastlin.kernels.fasttext.means import find_ngram_rows
from fastlin.kernels.fasttext.ngrams import CHAIN_MULTIPLIER
from fastlin.kernels.fasttext.outputs import SOFTMAX, TREE
from fastlin.kernels.fasttext.words import END_OF_LINE, FNV_BASIS, FNV_PRIME, LABEL_PREFIX, SPACES
from fastlin.kernels.numbers import Array
from fastlin.model.explain import Explanation, Feature

if TYPE_CHECKING:
    from fastlin.model.fasttext.predictor import FastTextPredictor

_TOKEN = re.compile(f"[^{SPACES}]+")
_END = END_OF_LINE.decode()
_SLICE_CELLS = 2**22  # Terms by outputs that are held at once.


def _word_outputs(predictor: "FastTextPredictor", words: list[str]) -> tuple[Array, Array]:
    """The outputs for the sum of each word's rows, and the number of those rows."""
    no_ending = predictor.embedding._replace(ending=np.zeros(0, np.uint8))
    parts = [predictor.means(chunk, no_ending) for chunk in predictor.chunks(words)]
    means, counts = map(np.concatenate, zip(*parts, strict=True))
    return predictor.project(means) * counts[:, None], counts


def _words(predictor: "FastTextPredictor", text: str, labels: set[str]) -> list[str]:
    """The tokens that fastText reads as words, with the one that ends the line."""
    tokens = [*_TOKEN.findall(text), _END]
    tokens = [token for token in tokens[: tokens.index(_END) + 1] if token not in labels]
    if prefixed := [token for token in tokens if token.startswith(LABEL_PREFIX)]:
        _, counts = _word_outputs(predictor, prefixed)  # A dictionary may hold one as a word.
        dropped = {token for token, count in zip(prefixed, counts, strict=True) if not count}
        return [token for token in tokens if token not in dropped]
    return tokens


def _terms(predictor: "FastTextPredictor", words: list[str]) -> Iterator[tuple[str, range]]:
    """Each word and word n-gram, and the places of its words."""
    for n in range(1, predictor.embedding.ngrams.most_words + 1):
        for start in range(len(words) + 1 - n):
            yield " ".join(words[start : start + n]), range(start, start + n)


def _ngram_hash(ngram: str) -> int:
    chain = 0
    for word in ngram.split(" "):
        state = FNV_BASIS
        for signed_byte in memoryview(word.encode(errors="surrogatepass")).cast("b"):
            state = (state ^ signed_byte) * FNV_PRIME % 2**32
        signed_state = state - 2**32 if state >= 2**31 else state
        chain = (chain * CHAIN_MULTIPLIER + signed_state) % 2**64
    return chain


def _term_outputs(
    predictor: "FastTextPredictor", terms: list[str]
) -> Iterator[tuple[list[str], Array, Array]]:
    """Some terms at a time, with what `_word_outputs` gives for them."""
    table = predictor.state.table
    step = max(1, _SLICE_CELLS // max(len(predictor.classes), table.shape[1]))
    for start in range(0, len(terms), step):
        part = terms[start : start + step]
        if words := [term for term in part if " " not in term]:
            yield words, *_word_outputs(predictor, words)
        if ngrams := [term for term in part if " " in term]:
            hashes = np.array([_ngram_hash(ngram) for ngram in ngrams], np.uint64)
            rows = np.empty(len(ngrams), np.uint32)
            find_ngram_rows(predictor.embedding, hashes, rows)
            yield ngrams, predictor.project(table[rows]), rows < len(table) - 1


def _paths(predictor: "FastTextPredictor", classes: Iterable[int]) -> Iterator[dict[int, int]]:
    """For some classes, the outputs that the score depends on, and their signs.

    They are made one at a time, since a tree can be as deep as it has leaves.
    """
    if predictor.link.kind != TREE:
        binary = predictor.layout.binary
        yield from ({0: 1 if k else -1} if binary else {k: 1} for k in classes)
        return
    # Every node but the root is a child once, so this gives each node's place in `children`.
    places = predictor.link.children.argsort(axis=None).tolist()
    for node in classes:
        path = {}
        while node < len(places):
            parent, is_second = divmod(places[node], 2)
            path[parent] = 1 if is_second else -1
            node = len(predictor.classes) + parent
        yield path


def _along(outputs: Array, path: dict[int, int]) -> Array:
    signs = np.array(list(path.values()), float)
    return np.asarray(outputs[:, list(path)] * signs)


def _secants(log_odds: Array) -> Array:
    """The mean slope of the log-sigmoid from zero to each value."""
    rise = math.log(2) - np.logaddexp(0, -log_odds)
    return np.asarray(
        np.divide(rise, log_odds, np.full_like(rise, 0.5), where=abs(log_odds) > 1e-8)
    )


def explain(predictor: "FastTextPredictor", text: str, k: int) -> Explanation:
    """In a tree, each turn's log-probability is shared out in proportion to its log-odds."""
    words = _words(predictor, text, set(predictor.state.entries.labels))
    terms = list(_terms(predictor, words))
    repeats = Counter(term for term, _ in terms)
    [path] = _paths(predictor, [k])
    [mean] = (predictor.means(it, predictor.embedding) for it in predictor.chunks([text]))
    [log_odds] = _along(predictor.project(mean.values), path)
    if predictor.link.kind == TREE:
        slopes = _secants(log_odds)
        constant = -len(path) * math.log(2)
    else:
        slopes = np.ones(1)
        constant = 0.0

    each: dict[str, float] = {}
    for names, values, counts in _term_outputs(predictor, list(repeats)):
        shares = _along(values, path) @ slopes / max(mean.counts[0], 1)
        found = zip(names, shares.tolist(), counts, strict=True)
        each |= {name: share for name, share, count in found if count}
    intercept = constant + each.pop(_END, 0.0)  # Every text has it.
    heat = [0.0] * len(words)
    for term, places in terms:
        for place in places:
            heat[place] += each.get(term, 0.0) / len(places)
    totals = [(term, share * repeats[term]) for term, share in each.items()]
    [probabilities] = predictor.map(lambda scores: predictor.probabilities(scores.values), [text])
    return Explanation(
        label=predictor.classes[k],
        probability=float(probabilities[0, k]),
        score=constant + float(log_odds @ slopes),
        intercept=intercept,
        shares=dict(sorted(totals, key=lambda pair: -abs(pair[1]))),
        _tokens=[pair for pair in zip(words, heat, strict=True) if pair[0] != _END],
    )


def top_features(
    predictor: "FastTextPredictor", texts: Iterable[str], count: int
) -> dict[Any, list[Feature]]:
    """A weight is what a term adds to a score before the mean is taken; in a tree, at even odds."""
    check_column(texts)
    labels = set(predictor.state.entries.labels)
    terms: dict[str, None] = {}
    for row, text in enumerate(texts.to_pylist() if hasattr(texts, "to_pylist") else texts):
        if not isinstance(text, str):
            raise not_text(text, row)
        terms |= {term: None for term, _ in _terms(predictor, _words(predictor, text, labels))}
    terms.pop(_END, None)

    classes = len(predictor.classes)
    slope = 0.5 if predictor.link.kind == TREE else 1.0
    best: list[list[Feature]] = [[] for _ in range(classes)]
    for names, values, _ in _term_outputs(predictor, list(terms)):
        if predictor.link.kind == SOFTMAX and not predictor.layout.binary:
            values = values - values[:, :classes].mean(1, keepdims=True)  # Only leads count.
        for found, path in zip(best, _paths(predictor, range(classes)), strict=True):
            weights = slope * _along(values, path).sum(1)
            places = np.argsort(-weights, kind="stable")[:count]
            found += [Feature((names[at],), float(weights[at])) for at in places if weights[at] > 0]
            found.sort(key=lambda feature: -feature.weight)
            del found[count:]
    return dict(zip(predictor.classes, best, strict=True))
