"""A residual connection and the norm that follows it, which kernels do in one pass."""

from __future__ import annotations

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Function, Result, op, require_shape

from .normalization import normalize_over, trailing_norm


def add_and_norm(
    normalize: Function,
    x: Array,
    residual: Array,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    center: bool = True,
) -> Result:
    require_shape("residual", residual, x.shape)
    total = x + residual
    y, norm_back = trailing_norm(normalize, total, None, weight, bias, eps, center=center)

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
        through_norm, dweight, dbias = norm_back(cotangents[0])
        dtotal = through_norm + cotangents[1]
        return dtotal, dtotal.copy(), dweight, dbias

    return (y, total), pullback


@op
def add_layer_norm(
    x: Array, residual: Array, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Result:
    """(layer_norm(s), s) over the last axis, where s = x + residual."""
    return add_and_norm(normalize_over, x, residual, weight, bias, eps)


@op
def add_rms_norm(x: Array, residual: Array, weight: Array | None = None, eps: float = 1e-6) -> Result:
    """(rms_norm(s), s) over the last axis, where s = x + residual."""
    outputs, pullback = add_and_norm(normalize_over, x, residual, weight, None, eps, center=False)
    return outputs, lambda cotangents: pullback(cotangents)[:3]
