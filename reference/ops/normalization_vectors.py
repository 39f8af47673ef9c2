"""Scaling vectors and weights to a norm of 1."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.axes import axes_of
from layerdiff.reference.branches import above, sign, winner
from layerdiff.reference.definition import Function, Result, op, require, require_shape


def p_norm(x: Array, p: float, axis: int, added: float = 0.0) -> Result:
    """(Σ|x|^p + added)^(1/p), keeping the axis. Kinks: at the zero vector, at each 0 if p = 1, at ties if p = ∞."""
    require(p > 0, f"p must be positive, not {p}")
    require(p < math.inf or not added, "eps cannot be added to the sum of powers if p is infinite")
    xp = namespace(x)
    size = xp.abs(x)
    if p == math.inf and x.size:
        return size.max(axis=axis, keepdims=True), lambda dy: (dy * winner(size, axis) * sign(x),)
    if p in (1, math.inf):
        return size.sum(axis=axis, keepdims=True) + added, lambda dy: (dy * sign(x),)
    total = (size**p).sum(axis=axis, keepdims=True) + added
    norm = xp.sqrt(total) if p == 2 else total ** (xp.ones_like(total) / p)  # 1/p is rounded like any other step

    def pullback(dy: Array) -> tuple[Array]:
        slope = x / norm if p == 2 else xp.sign(x) * (size / norm) ** (p - 1)
        return (dy * xp.where(norm == 0, sign(norm), slope),)

    return norm, pullback


def at_least(x: Array, floor: float) -> Result:
    """max(x, floor), for an x that is never negative."""
    return namespace(x).maximum(x, floor), lambda dy: (dy * above(x, floor) if floor else dy,)


def to_unit(x: Array, axis: int, eps: float, add_eps: bool = False, p: float = 2) -> Result:
    """x / max(‖x‖, eps) or, with `add_eps`, x / √(‖x‖² + eps)."""
    norm, norm_back = p_norm(x, p, axis, eps if add_eps else 0)
    divisor, floor_back = at_least(norm, 0 if add_eps else eps)
    unit = x / divisor

    def pullback(dy: Array) -> tuple[Array]:
        (along,) = norm_back(*floor_back((dy * unit).sum(axis=axis, keepdims=True)))
        return ((dy - along) / divisor,)

    return unit, pullback


@op
def lp_normalize(x: Array, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Result:
    """x / max(‖x‖ₚ, eps) along dim. At a kink of the norm, its slope is 0 or goes to the first of tied maxima."""
    (axis,) = axes_of(x, dim)
    return to_unit(x, axis, eps, p=p)


def _as_rows(x: Array, dim: int | None) -> Result:
    """A matrix with one row for each slice along dim, or a single row. The pullback undoes this."""
    if dim is None:
        return x.reshape(1, x.size), lambda rows: (rows.reshape(x.shape),)
    xp, (axis,) = namespace(x), axes_of(x, dim)
    moved = xp.moveaxis(x, axis, 0)
    matrix = moved.reshape(len(moved), math.prod(moved.shape[1:]))
    return matrix, lambda rows: (xp.moveaxis(rows.reshape(moved.shape), 0, axis),)


def normalize_weight(normalize: Function, x: Array, gain: Array | None, dim: int | None, eps: float) -> Result:
    """weight_norm with `normalize` in place of `to_unit`."""
    rows, from_rows = _as_rows(x, dim)
    gains = () if dim is None else (len(rows),)
    require_shape("gain", gain, gains)
    unit, unit_back = normalize(rows, 1, eps, add_eps=True)
    scale = 1 if gain is None else gain.reshape(len(rows), 1)

    def pullback(dy: Array) -> tuple[Array, Array]:
        drows, _ = _as_rows(dy, dim)
        return *from_rows(*unit_back(drows * scale)), (drows * unit).sum(axis=1).reshape(gains)

    return from_rows(unit * scale)[0], pullback


@op
def weight_norm(x: Array, gain: Array | None = None, dim: int | None = 0, eps: float = 0.0) -> Result:
    """gain · x / √(‖x‖² + eps), with one norm and one gain for each slice along dim, or for all of x if dim is None."""
    return normalize_weight(to_unit, x, gain, dim, eps)


@op
def spectral_norm(
    x: Array,
    u: Array,
    v: Array | None = None,
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int = 0,
    training: bool = True,
    u_first: bool = False,
    add_eps: bool = False,
) -> Result:
    """(x / σ, new u, new v), where σ = uᵀWv estimates the largest singular value of W, whose rows are x along dim.

    Training first repeats v ← unit(Wᵀu), u ← unit(Wv), or these in the other order if `u_first`. No gradient flows
    through the iteration. `unit` divides by max(norm, eps) or, with `add_eps`, by √(norm² + eps).
    If v is not kept, it is unit(Wᵀu) and the new one is empty. There is no answer where σ = 0.
    """
    require(x.ndim >= 2, f"x must have at least two axes, but has shape {x.shape}")
    require(n_power_iterations >= 1, f"n_power_iterations must be positive, not {n_power_iterations}")
    xp = namespace(x)
    matrix, from_rows = _as_rows(x, dim)
    require_shape("u", u, matrix.shape[:1])
    require_shape("v", v, matrix.shape[1:])

    def unit(vector: Array) -> Array:
        return to_unit(vector, 0, eps, add_eps)[0]

    left, right = u, unit(u @ matrix) if v is None else v
    for _ in range(n_power_iterations if training else 0):
        if u_first:
            left = unit(matrix @ right)
            right = unit(left @ matrix)
        else:
            right = unit(left @ matrix)
            left = unit(matrix @ right)
    sigma = left @ (matrix @ right)
    sigma = xp.where(sigma == 0, xp.nan, sigma)
    y = x / sigma

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        dy, du, dv = cotangents
        dsigma = -(dy * y).sum() / sigma
        dx = dy / sigma + dsigma * from_rows(left[:, None] * right)[0]
        if training:
            return dx, xp.zeros_like(left), xp.zeros_like(right)
        return dx, du + dsigma * (matrix @ right), None if v is None else dv + dsigma * (left @ matrix)

    return (y, left, right[:0] if v is None else right), pullback
