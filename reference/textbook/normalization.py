"""Norms that are folded into one multiply and add for each element."""

from __future__ import annotations

from functools import partial
from typing import Any

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.normalization import averages, batch_norm, channel_norm, layer_norm, trailing_norm


def normalize_folded(x: Array, axes: tuple[int, ...], eps: float, center: bool, mask: Array | None = None) -> Result:
    """Two-pass statistics, folded into one multiply and add for each element: a·x + c, and a·dy + b·x + c."""
    average, back = averages(x, axes, mask)
    mean = average(x)
    variance = average((x - mean) * (x - mean))
    a = 1 / namespace(x).sqrt(variance + eps)

    def pullback(dy: Array) -> tuple[Array]:
        b = (back(dy) * mean - back(dy * x)) * a * a * a
        return (a * dy + b * x - (b * mean + back(dy) * a),)

    return (a * x - a * mean, mean, variance), pullback


layer_norm_folded = standard(layer_norm)(partial(trailing_norm, normalize_folded))


@standard(batch_norm)
def batch_norm_folded(x: Array, weight: Array | None, bias: Array | None, **others: Any) -> Result:
    """Scale and shift are folded too: y = a·x + (bias - a·mean), and dweight comes from Σdy·x and Σdy."""
    (_, *state), unfolded_back = channel_norm(normalize_folded, x, weight=weight, bias=bias, **others)
    axes, shape = (0, *range(2, x.ndim)), (x.shape[1],) + (1,) * (x.ndim - 2)
    mean, variance = others["running_mean"], others["running_var"]
    if others["training"]:
        average, _ = averages(x, axes, others.get("mask"))
        mean = average(x).reshape(x.shape[1])
        variance = average((x - mean.reshape(shape)) ** 2).reshape(x.shape[1])
    inverse = 1 / namespace(x).sqrt(variance + others["eps"])
    a = inverse if weight is None else inverse * weight
    shift = -a * mean if bias is None else bias - a * mean

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array | None, ...]:
        *before, _, dbias = unfolded_back(cotangents)
        dy = cotangents[0]
        dweight = None if weight is None else ((dy * x).sum(axis=axes) - mean * dy.sum(axis=axes)) * inverse
        return (*before, dweight, dbias)

    return (a.reshape(shape) * x + shift.reshape(shape), *state), pullback
