"""How every loss is reduced to its result."""

from __future__ import annotations

from .arrays import Array
from .definition import Result, require


def reduce(losses: Array, reduction: str, count: Array) -> Result:
    """The losses, their sum, or their sum over `count`. The pullback gives the gradients of losses and count."""
    require(reduction in ("none", "mean", "sum"), f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    if reduction == "none":
        return losses, lambda dy: (dy, 0)
    if reduction == "sum":
        return losses.sum(), lambda dy: (dy, 0)
    y = losses.sum() / count
    return y, lambda dy: (dy / count, -dy * y / count)
