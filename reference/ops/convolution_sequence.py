"""Convolutions over time."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape

from .activation import silu
from .convolution import conv1d


def convolve_causally(
    gate: Function,
    x: Array,
    weight: Array,
    bias: Array | None,
    initial_state: Array | None,
    dilation: int,
    activation: str | None,
) -> Result:
    """`causal_conv1d`, with `gate` in place of silu."""
    require(x.ndim == 3 and weight.ndim in (2, 3) and weight.size, "x must have three axes, and weight two or three")
    require(activation in (None, "silu"), f"activation must be None or 'silu', not {activation!r}")
    require(x.shape[-1], "x has no steps")
    xp, filters = namespace(x), weight[:, None] if weight.ndim == 2 else weight
    before = (*x.shape[:2], dilation * (weight.shape[-1] - 1))
    require(dilation >= 1, f"dilation must be positive, not {dilation}")
    require_shape("initial_state", initial_state, before)
    whole = xp.concatenate([xp.zeros_like(x, shape=before) if initial_state is None else initial_state, x], axis=-1)
    z, convolution_back = conv1d(whole, filters, bias, dilation=dilation, groups=x.shape[1] // filters.shape[1])
    y, gate_back = gate(z) if activation else (z, lambda dy: (dy,))

    def pullback(dy: Array) -> tuple[Array, ...]:
        dwhole, dfilters, dbias = convolution_back(*gate_back(dy))
        return dwhole[..., before[-1] :], dfilters.reshape(weight.shape), dbias, dwhole[..., : before[-1]]

    return y, pullback


@op
def causal_conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    initial_state: Array | None = None,
    dilation: int = 1,
    activation: str | None = None,
) -> Result:
    """A convolution of x, (N, C, L), whose last tap reads the present step, and then silu if `activation` says so.

    The weight is (C, k) with a filter for each channel, or (out, C / groups, k). Before the first step come zeros, or
    the initial state, (N, C, dilation · (k - 1)).
    """
    return convolve_causally(silu, x, weight, bias, initial_state, dilation, activation)


@op
def conv_tbc(x: Array, weight: Array, bias: Array, pad: int = 0) -> Result:
    """`conv1d` for x of shape (time, batch, C) and a weight of shape (k, C, out), with `pad` zeros at either end."""
    require(x.ndim == 3 and weight.ndim == 3, "x and weight must each have three axes")
    y, convolution_back = conv1d(x.transpose(1, 2, 0), weight.transpose(2, 1, 0), bias, padding=pad)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dx, dweight, dbias = convolution_back(dy.transpose(1, 2, 0))
        return dx.transpose(2, 0, 1), dweight.transpose(2, 1, 0), dbias

    return y.transpose(2, 0, 1), pullback
