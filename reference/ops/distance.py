"""Distances and similarities between vectors."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Added, Array, broadcast, namespace, scatter_add, unbroadcast
from layerdiff.reference.axes import Dims, axes_of
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.hiding import hiding

from .normalization import mean_over
from .normalization_vectors import at_least, p_norm, to_unit


def _together(x: Array, x2: Array) -> Result:
    """Both, broadcast to one shape."""
    shape = broadcast(x.shape, x2.shape)
    require(shape is not None, f"the shapes {x.shape} and {x2.shape} do not broadcast")
    xp = namespace(x)
    pair = xp.broadcast_to(x, shape), xp.broadcast_to(x2, shape)
    return pair, lambda dpair: (unbroadcast(dpair[0], x.shape), unbroadcast(dpair[1], x2.shape))


def cosine(a: Array, b: Array, axis: int, eps: float, add_eps: bool = False, normalize: Function = to_unit) -> Result:
    """The inner product of the two unit vectors, keeping the axis."""
    (unit_a, a_back), (unit_b, b_back) = normalize(a, axis, eps, add_eps), normalize(b, axis, eps, add_eps)
    return (unit_a * unit_b).sum(axis=axis, keepdims=True), lambda dy: (*a_back(dy * unit_b), *b_back(dy * unit_a))


def _joint_cosine(a: Array, b: Array, axis: int, eps: float) -> Result:
    (norm_a, a_back), (norm_b, b_back) = p_norm(a, 2, axis), p_norm(b, 2, axis)
    divisor, floor_back = at_least(norm_a * norm_b, eps)
    y = (a * b).sum(axis=axis, keepdims=True) / divisor

    def pullback(dy: Array) -> tuple[Array, Array]:
        dinner = dy / divisor
        (dnorms,) = floor_back(-dinner * y)
        return dinner * b + a_back(dnorms * norm_b)[0], dinner * a + b_back(dnorms * norm_a)[0]

    return y, pullback


def similarity_by(normalize: Function, x: Array, x2: Array, dim: int, eps: float, joint_eps: bool) -> Result:
    """cosine_similarity with `normalize` in place of `to_unit`."""
    (a, b), together_back = _together(x, x2)
    (axis,) = axes_of(a, dim)
    y, cosine_back = _joint_cosine(a, b, axis, eps) if joint_eps else cosine(a, b, axis, eps, normalize=normalize)
    return y.squeeze(axis), lambda dy: together_back(cosine_back(dy.reshape(y.shape)))


@op
@hiding(x=0.0, x2=0.0)
def cosine_similarity(
    x: Array, x2: Array, dim: int = 1, eps: float = 1e-8, joint_eps: bool = False, where: Added | None = None
) -> Result:
    """x·x₂ / (max(‖x‖, eps) max(‖x₂‖, eps)) along dim, or with `joint_eps` x·x₂ / max(‖x‖‖x₂‖, eps).

    The elements that `where` does not keep count as 0.
    """
    return similarity_by(to_unit, x, x2, dim, eps, joint_eps)


@op
@hiding(x=0.0, x2=0.0)
def cosine_distance(x: Array, x2: Array, dim: int = 1, eps: float = 1e-8, where: Added | None = None) -> Result:
    """1 - x·x₂ / (max(‖x‖, eps) max(‖x₂‖, eps)) along dim, over the elements that `where` keeps."""
    similarity, pullback = cosine_similarity(x, x2, dim, eps)
    return 1 - similarity, lambda dy: pullback(-dy)


def separation(a: Array, b: Array, p: float, axis: int, eps: float, add_eps: bool = False) -> Result:
    """‖a - b + eps‖ₚ or, with `add_eps`, (Σ|a - b|^p + eps)^(1/p), keeping the axis."""
    y, norm_back = p_norm(a - b, p, axis, eps) if add_eps or not eps else p_norm(a - b + eps, p, axis)

    def pullback(dy: Array) -> tuple[Array, Array]:
        (da,) = norm_back(dy)
        return da, -da

    return y, pullback


@op
def pairwise_distance(x: Array, x2: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Result:
    """‖x - x₂ + eps‖ₚ along the last axis. At a kink, the slope is 0 or goes to the first of tied maxima."""
    (a, b), together_back = _together(x, x2)
    require(a.ndim, "x and x2 must have an axis")
    y, separation_back = separation(a, b, p, -1, eps)
    return y if keepdim else y.squeeze(-1), lambda dy: together_back(separation_back(dy.reshape(y.shape)))


@op
def pdist(x: Array, p: float = 2.0) -> Result:
    """‖xᵢ - xⱼ‖ₚ for the rows i < j, in order. At a kink, the slope is 0 or goes to the first of tied maxima."""
    require(x.ndim == 2, f"x must be a matrix, but has shape {x.shape}")
    xp = namespace(x)
    first, second = xp.triu_indices(len(x), 1)
    y, separation_back = separation(x[first], x[second], p, 1, 0)

    def pullback(dy: Array) -> tuple[Array]:
        return (scatter_add(xp.concatenate(separation_back(dy[:, None])), xp.concatenate([first, second]), len(x)),)

    return y[:, 0], pullback


@op
def psnr(x: Array, target: Array, max_val: float = 1.0, dim: Dims = None) -> Result:
    """The peak signal-to-noise ratio in decibels, 10 log₁₀(max_val² / mean((x - target)²)). The mean is over dim."""
    require_shape("target", target, x.shape)
    require(max_val > 0, f"max_val must be positive, not {max_val}")
    xp, axes = namespace(x), axes_of(x, dim)
    error = x - target
    power = mean_over(error * error, axes)
    count = math.prod(x.shape[axis] for axis in axes)
    decibel = 10 / xp.log(xp.full_like(power, 10))
    y = decibel * (2 * xp.log(xp.full_like(power, max_val)) - xp.log(power))

    def pullback(dy: Array) -> tuple[Array, Array]:
        dx = -decibel * dy.reshape(power.shape) / power * 2 * error / count
        return dx, -dx

    return y.squeeze(axes), pullback
