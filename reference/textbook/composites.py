"""Layers that hold an activation, a softmax, a norm or a loss, with each standard algorithm of that part."""

from __future__ import annotations

from functools import partial

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import STANDARD, Function, Result, standard
from layerdiff.reference.ops import activation_gated, convolution_sequence, loss_sampled
from layerdiff.reference.ops.linear_quantized import ternary, ternary_dense, ternary_product
from layerdiff.reference.ops.normalization_residual import add_and_norm, add_layer_norm
from layerdiff.reference.ops.softmax_routing import chosen_scores, top_k_routing

from . import activation, loss_binary, normalization, softmax  # noqa: F401 (importing them registers the parts)


def _route_by_division(
    by_softmax: Function, by_sigmoid: Function, x: Array, k: int, score: str, renormalize: bool, scale: float
) -> Result:
    (scores, indices), scores_back = chosen_scores(
        partial(by_softmax, dim=-1) if score == "softmax" else by_sigmoid, x, k
    )
    total = scores.sum(axis=-1, keepdims=True) if renormalize else 1
    weights = scores / total

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
        dy = scale * cotangents[0] / total
        return scores_back(dy - (dy * weights).sum(axis=-1, keepdims=True) if renormalize else dy)

    return (scale * weights, indices), pullback


def _ternary_by_difference(weight: Array, threshold: Array | float) -> Array:
    """The usual way to write a straight-through estimator."""
    return weight + (ternary(weight, threshold) - weight)


standard(ternary_dense)(partial(ternary_product, _ternary_by_difference))
standard(add_layer_norm)(partial(add_and_norm, normalization.normalize_folded))
for _part in STANDARD["silu"]:
    standard(activation_gated.swiglu)(partial(activation_gated.gate_with, _part))
    standard(convolution_sequence.causal_conv1d)(partial(convolution_sequence.convolve_causally, _part))
for _part in STANDARD["gelu"]:
    standard(activation_gated.geglu)(partial(activation_gated.gate_with, _part))
for _part in STANDARD["softmax"]:
    standard(top_k_routing)(partial(_route_by_division, _part, activation.sigmoid_by_exp))
for _part in STANDARD["log_softmax"]:
    standard(loss_sampled.adaptive_log_softmax_loss)(partial(loss_sampled.adaptive_loss, _part))
    _loss = partial(loss_sampled.categorical, _part)
    standard(loss_sampled.sampled_softmax_loss)(partial(loss_sampled.sampled_loss, _loss))
for _part in STANDARD["binary_cross_entropy_with_logits"]:
    standard(loss_sampled.nce_loss)(partial(loss_sampled.sampled_loss, partial(loss_sampled.contrastive, _part)))
