"""An explanation that lists as many n-grams as were asked for."""

from dataclasses import dataclass

from fastlin.escapes import printable
from fastlin.model.explain import Explanation


@dataclass(frozen=True)
class Listing(Explanation):
    count: int

    def _lines(self) -> list[tuple[str, float]]:
        shares = [(printable(name), share) for name, share in self.shares.items()]
        shown, rest = shares[: self.count], shares[self.count :]
        if rest:
            shown.append((f"({len(rest):,} more)", sum(share for _, share in rest)))
        return [*shown, ("(intercept)", self.intercept)]
