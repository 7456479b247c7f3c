"""The shares of a score, and how they are shown in a terminal or a notebook."""

import html
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastlin.escapes import printable

# Blue and orange, which colour-blind eyes tell apart.
_FOR = 0, 140, 200
_AGAINST = 230, 110, 0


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
    probability: float | None  # A regressor gives neither of these.
    score: float
    intercept: float
    shares: dict[str, float]
    _tokens: list[tuple[str, float]] = field(repr=False)
    _listed: int = field(default=10, repr=False)  # The n-grams to show; the rest are summed.

    def _heading(self) -> str:
        if self.probability is None:
            return f"score {self.score:.6g}"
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
