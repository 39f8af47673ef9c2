"""What the declarations of all losses share."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, Options, each
from layerdiff.cases.declare.draw import Draw


def other_reductions(options: Options) -> list[Convention]:
    return each("reduction", "mean", "sum", "none")


def reduction(d: Draw) -> str:
    """Frameworks that give only the losses themselves need "none" often. A long case is there for its long sums."""
    return str(d.option("reduction", ("none", "sum") if d.regime == "long" else ("none", "sum", "none")))
