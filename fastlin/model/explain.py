"""Which n-grams made a score. A model holds only hashes, so their spelling comes from text."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastlin.dataset.labels import require_label
from fastlin.escapes import printable
from fastlin.features.hashing import hash_texts
from fastlin.features.spelling import Spelling
from fastlin.features.texts import check_column
from fastlin.kernels.learning.weighting import weigh_rows
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Csr
from fastlin.model.contents import Contents
from fastlin.model.scorer import Scorer

_FOR, _AGAINST = (
    (0, 140, 200),
    (230, 110, 0),
)  # Blue and orange, which colour-blind eyes tell apart.


class Feature(NamedTuple):
    """The n-grams that share one bucket, the commonest first, and the weight that they share."""

    ngrams: tuple[str, ...]
    weight: float


@dataclass(frozen=True)
class Explanation:
    """`score` is `intercept` plus the `shares` of the n-grams, which come strongest first.

    A notebook shows it as HTML, and `rich.print` in colour.
    """

    label: Any
    probability: float
    score: float
    intercept: float
    shares: dict[str, float]
    _tokens: list[tuple[str, float]] = field(repr=False)
    _listed: int = field(default=10, repr=False)  # The n-grams to show; the rest are summed.

    def _heading(self) -> str:
        return (
            f"{printable(self.label)}: probability {self.probability:.3f}, score {self.score:+.3f}"
        )

    def _lines(self) -> list[tuple[str, float]]:
        shares = [(printable(name), share) for name, share in self.shares.items()]
        lines, rest = shares[: self._listed], shares[self._listed :]
        if rest:
            lines.append((f"({len(rest):,} more)", sum(share for _, share in rest)))
        return [*lines, ("(intercept)", self.intercept)]

    def _tinted(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each token, and a background that goes from white to the colour of its side."""
        top = max((abs(share) for _, share in self._tokens), default=0) or 1

        def tint(share: float) -> tuple[int, ...]:
            depth = 0.7 * abs(share) / top
            return tuple(round(255 - depth * (255 - c)) for c in (_FOR if share > 0 else _AGAINST))

        return [(printable(token), tint(share)) for token, share in self._tokens]

    def __str__(self) -> str:
        return "\n".join([self._heading(), *(f"{s:+9.3f}  {name}" for name, s in self._lines())])

    def __rich__(self) -> Any:
        from rich.text import Text

        tokens = (Text(token, "black on rgb({},{},{})".format(*c)) for token, c in self._tinted())
        lines = (
            Text.assemble((f"{share:+9.3f}  ", "rgb({},{},{})".format(*side)), name)
            for name, share in self._lines()
            for side in [_FOR if share > 0 else _AGAINST]
        )
        return Text("\n").join([Text(self._heading(), "bold"), Text(" ").join(tokens), *lines])

    def _repr_html_(self) -> str:
        tokens = " ".join(
            f'<span style="color:black;background:rgb{colour}">{html.escape(token)}</span>'
            for token, colour in self._tinted()
        )
        lines = "".join(
            f'<tr><td>{share:+.3f}</td><td style="text-align:left">{html.escape(name)}</td></tr>'
            for name, share in self._lines()
        )
        heading = html.escape(self._heading())  # The classes keep MathJax off dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{heading}</b></p>'
            f"<p>{tokens}</p><table>{lines}</table></div>"
        )


def _for_class(table: Array, k: int) -> Array:
    """Class `k`'s column. Of two classes, the first has the second's, negated."""
    return table[:, 0] * (2 * k - 1) if table.shape[1] == 1 else table[:, k]


def _require_text(contents: Contents) -> None:
    if contents.matrix:
        raise ValueError("this model learned from numbers, so it has no n-grams to show")


def explain(contents: Contents, scorer: Scorer, text: str, label: Any) -> Explanation:
    _require_text(contents)
    if not isinstance(text, str):
        raise TypeError(f"explain takes one text, as a str, not {type(text).__name__}")
    scores, tables = scorer.scores([text]), scorer.tables
    k = int(scorer.best([text])[0]) if label is None else require_label(label, contents.classes)
    spelling = Spelling(text, scorer.hashing)
    buckets, places, counts = np.unique(spelling.buckets, return_inverse=True, return_counts=True)
    rows, values = tables.rows[buckets], (counts ** (not contents.text.binary)).astype(np.float32)
    weigh_rows(Csr(np.array([0, len(rows)]), rows, values), tables.scale, tables.scaling)
    each = (_for_class(tables.table[rows], k).astype(float) * values / counts)[places]
    shares: dict[str, float] = defaultdict(float)
    heat = [0.0] * len(spelling.tokens)
    for at, share in enumerate(each.tolist()):
        name, tokens = spelling.ngram(at)
        shares[name] += share
        for token in tokens:
            heat[token] += share / len(tokens)
    constant = tables.table[0] if rows.any() else tables.blank
    return Explanation(
        contents.classes[k],
        float(contents.probabilities(scores)[0, k]),
        float(_for_class(scores.reshape(1, -1)[:, :1], k)[0] if scores.ndim == 1 else scores[0, k]),
        float(_for_class(constant[None], k)[0]),
        dict(sorted(shares.items(), key=lambda pair: -abs(pair[1]))),
        list(zip(spelling.tokens, heat, strict=True)),
    )


def top_features(
    contents: Contents, scorer: Scorer, texts: Iterable[str], k: int
) -> dict[Any, list[Feature]]:
    _require_text(contents)
    check_column(texts)
    sample = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    tables, wanted = scorer.tables, np.zeros(len(scorer.tables.rows), bool)
    wanted[hash_texts(sample, contents.text).indices] = True
    buckets = np.flatnonzero(wanted & (tables.rows > 0))
    rows = tables.rows[buckets]
    weights = tables.table[rows] * (tables.scale[rows, None] if len(tables.scale) else 1)
    if contents.columns > 1 and not contents.multilabel:
        weights -= weights[:, : contents.columns].mean(1, keepdims=True)  # Only leads count.
    best, wanted[:] = {}, False
    for number, label in enumerate(contents.classes):
        column = _for_class(weights, number)
        places = np.flatnonzero(column > 0)
        places = places[np.argsort(-column[places], kind="stable")[:k]]
        best[label] = list(zip(buckets[places].tolist(), column[places].tolist(), strict=True))
        wanted[buckets[places]] = True
    names: dict[int, Counter[str]] = defaultdict(Counter)
    for text in sample:
        spelling = Spelling(text, scorer.hashing)
        for at in np.flatnonzero(wanted[spelling.buckets]).tolist():
            names[int(spelling.buckets[at])][spelling.ngram(at)[0]] += 1
    return {
        label: [Feature(tuple(n for n, _ in names[b].most_common()), weight) for b, weight in found]
        for label, found in best.items()
    }
