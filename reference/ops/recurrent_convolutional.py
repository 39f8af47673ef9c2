"""The LSTM whose linear maps are convolutions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from layerdiff.reference.arrays import Added, Array
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.windows import Sizes

from .convolution import conv1d, conv2d, conv3d
from .recurrent import initial_state
from .recurrent_steps import Gates, lstm_step, unroll


def unroll_conv_lstm(
    gates: Gates,
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None,
    h0: Array | None,
    c0: Array | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    activation: str | None,
    gate_activation: str | None,
    **course: Any,
) -> Result:
    valid = 4 <= x.ndim <= 6 and x.shape[1] >= 1
    require(valid, f"x must be (batch, time, channels) and 1 to 3 spatial axes, with a step, not {x.shape}")
    require(weight_hh.ndim == x.ndim - 1, "weight_hh must be (4 · hidden, hidden, *kernel)")
    (batch, time), hidden = x.shape[:2], weight_hh.shape[1]
    require_shape("weight_hh", weight_hh, (4 * hidden, *weight_hh.shape[1:]))
    require_shape("weight_ih", weight_ih, (4 * hidden, *weight_ih.shape[1:]))
    convolve: Function = (conv1d, conv2d, conv3d)[x.ndim - 4]
    frames, frames_back = convolve(x.reshape(batch * time, *x.shape[2:]), weight_ih, bias, stride, padding, dilation)
    state = initial_state(x, (batch, hidden, *frames.shape[2:]), h0=h0, c0=c0)
    step = functools.partial(
        lstm_step, gates.of(activation, gate_activation), functools.partial(convolve, padding="same")
    )
    outputs, unroll_back = unroll(step, frames.reshape(batch, time, *frames.shape[1:]), state, [weight_hh], **course)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        ddriven, dh0, dc0, dweight_hh = unroll_back(cotangents)
        dx, dweight_ih, dbias = frames_back(ddriven.reshape(frames.shape))
        return dx.reshape(x.shape), dweight_ih, dweight_hh, dbias, dh0, dc0

    return outputs, pullback


@op
def conv_lstm(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    c0: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    activation: str | None = None,
    gate_activation: str | None = None,
    reverse: bool = False,
    lengths: Sequence[int] | None = None,
    hold_output: bool = False,
    mask: Added | None = None,
) -> Result:
    """`lstm` over x, (batch, time, channels, *1 to 3 spatial axes), with a convolution for each linear map.

    Stride, padding and dilation are those of the input's convolution. That of h has neither stride nor dilation, and
    keeps its size.
    """
    return unroll_conv_lstm(Gates(), **locals())
