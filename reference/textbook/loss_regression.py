"""Regression losses, as frameworks compose them."""

from __future__ import annotations

from ..arrays import Array, namespace
from ..definition import Result, standard
from ..loss_regression import huber_loss, regression


@standard(huber_loss)
def huber_by_clipping(x: Array, target: Array, weight: Array | None, reduction: str, delta: float) -> Result:
    """½q² + δ(|e| - q) with q = min(|e|, δ), differentiated term by term: inside, δ is added and taken away."""
    xp = namespace(x)
    error = x - target
    size = xp.abs(error)
    inner = xp.minimum(size, delta)
    slope = xp.sign(error) * (delta + xp.where(size < delta, inner - delta, 0))
    return regression(0.5 * inner * inner + delta * (size - inner), slope, weight, reduction, by_weight=False)
