"""Recurrent layers over x, (batch, time, features), and their cells, which take one step. An absent state is zero."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from layerdiff.reference.arrays import Added, Array, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape

from .linear import linear
from .recurrent_steps import Gates, elman_step, gru_step, lstm_step, unroll


def initial_state(like: Array, shape: tuple[int, ...], **state: Array | None) -> list[Array]:
    for name, tensor in state.items():
        require_shape(name, tensor, shape)
    return [namespace(like).zeros_like(like, shape=shape) if tensor is None else tensor for tensor in state.values()]


def _layer(
    step: Function,
    count: int,
    x: Array,
    weight_ih: Array,
    bias: Array | None,
    weights: Sequence[Array],
    state: Mapping[str, Array],
    **course: Any,
) -> Result:
    """A layer of `count` gates, whose step takes `weights`: weight_hh, and perhaps a bias.

    The gradients are those of (x, weight_ih, weight_hh, bias, that other bias, *state).
    """
    require(x.ndim == 3 and x.shape[1] >= 1, f"x must be (batch, time, features) with a step, not {x.shape}")
    require(weights[0].ndim == 2, f"weight_hh must be ({count} · hidden, hidden)")
    hidden = weights[0].shape[1]
    require_shape("weight_ih", weight_ih, (count * hidden, x.shape[2]))
    require_shape("weight_hh", weights[0], (count * hidden, hidden))
    driven, driven_back = linear(x, weight_ih, bias)
    outputs, unroll_back = unroll(step, driven, initial_state(x, (len(x), hidden), **state), weights, **course)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        ddriven, *rest = unroll_back(cotangents)
        dx, dweight_ih, dbias = driven_back(ddriven)
        dweight_hh, *dbias_hh = rest[len(state) :]
        return dx, dweight_ih, dweight_hh, dbias, *dbias_hh, *rest[: len(state)]

    return outputs, pullback


def unroll_rnn(
    gates: Gates, x: Array, weight_ih: Array, weight_hh: Array, bias: Array, h0: Array, nonlinearity: str, **course: Any
) -> Result:
    return _layer(
        functools.partial(elman_step, gates, nonlinearity), 1, x, weight_ih, bias, [weight_hh], {"h0": h0}, **course
    )


def unroll_lstm(
    gates: Gates,
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array,
    h0: Array,
    c0: Array,
    activation: str | None = None,
    gate_activation: str | None = None,
    **course: Any,
) -> Result:
    step = functools.partial(lstm_step, gates.of(activation, gate_activation), linear)
    return _layer(step, 4, x, weight_ih, bias, [weight_hh], {"h0": h0, "c0": c0}, **course)


def unroll_gru(
    gates: Gates,
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array,
    bias_hh: Array,
    h0: Array,
    reset_after: bool = True,
    activation: str | None = None,
    gate_activation: str | None = None,
    **course: Any,
) -> Result:
    for name, bias in (("bias_ih", bias_ih), ("bias_hh", bias_hh)):
        require_shape(name, bias, weight_hh.shape[:1])
    step = functools.partial(gru_step, gates.of(activation, gate_activation), reset_after)
    return _layer(step, 3, x, weight_ih, bias_ih, [weight_hh, bias_hh], {"h0": h0}, **course)


def unroll_reset_before(gates: Gates, x: Array, weight_ih: Array, weight_hh: Array, bias: Array, h0: Array) -> Result:
    outputs, gru_back = unroll_gru(gates, x, weight_ih, weight_hh, bias, None, h0, reset_after=False)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        *others, _, dh0 = gru_back(cotangents)
        return *others, dh0

    return outputs, pullback


def one_step(layer: Function, gates: Gates, x: Array, *tensors: Array, **named: Any) -> Result:
    """A layer's cell: the state after a sequence of one step."""
    require(x.ndim == 2, f"x must be (batch, features), not {x.shape}")
    (y, *state), layer_back = layer(gates, x[:, None], *tensors, **named)
    several = len(state) > 1

    def pullback(dstate: Any) -> tuple[Array, ...]:
        dx, *others = layer_back((namespace(y).zeros_like(y), *(dstate if several else [dstate])))
        return dx[:, 0], *others

    return tuple(state) if several else state[0], pullback


@op
def rnn(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    nonlinearity: str = "tanh",
    reverse: bool = False,
    lengths: Sequence[int] | None = None,
    hold_output: bool = False,
    mask: Added | None = None,
) -> Result:
    """One Elman layer, giving (every h, the last h): h ← f(W_ih·x + W_hh·h + b).

    f is "tanh" or "relu", whose slope at 0 is taken as 0. With `reverse` the steps run from the last to the first,
    and each h stays at its own time. A sequence skips the steps beyond its length, and those that the mask, (batch,
    time), does not keep. There its state stays, and its output is 0 or, with `hold_output`, the latest that it gave.
    """
    return unroll_rnn(Gates(), **locals())


@op
def lstm(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    c0: Array | None = None,
    activation: str | None = None,
    gate_activation: str | None = None,
    reverse: bool = False,
    lengths: Sequence[int] | None = None,
    hold_output: bool = False,
    mask: Added | None = None,
) -> Result:
    """One LSTM layer over x, (batch, time, features), giving (every h, the last h, the last c).

    With i, f, g, o the quarters of W_ih·x + W_hh·h + b: c ← σ(f)c + σ(i)tanh(g), and h ← σ(o)tanh(c).
    The activation "relu" takes the place of tanh, and the gates' "hard_sigmoid" that of σ. The rest is as in `rnn`.
    """
    return unroll_lstm(Gates(), **locals())


@op
def gru(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None = None,
    bias_hh: Array | None = None,
    h0: Array | None = None,
    reset_after: bool = True,
    activation: str | None = None,
    gate_activation: str | None = None,
    reverse: bool = False,
    lengths: Sequence[int] | None = None,
    hold_output: bool = False,
    mask: Added | None = None,
) -> Result:
    """One GRU layer, giving (every h, the last h).

    With r, z, n the thirds of W_ih·x + b_ih, and r', z', n' those of W_hh·h + b_hh:
    h ← σ(z + z')h + (1 - σ(z + z'))tanh(n + σ(r + r')n'). Unless `reset_after`, σ(r + r') scales the h in n' instead.
    The rest is as in `lstm`.
    """
    return unroll_gru(Gates(), **locals())


@op
def rnn_cell(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    nonlinearity: str = "tanh",
) -> Result:
    """One step of `rnn` on x, (batch, features), giving the new h."""
    return one_step(unroll_rnn, Gates(), x, weight_ih, weight_hh, bias, h0, nonlinearity)


@op
def lstm_cell(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    c0: Array | None = None,
    activation: str | None = None,
    gate_activation: str | None = None,
) -> Result:
    """One step of `lstm` on x, (batch, features), giving the new (h, c)."""
    return one_step(unroll_lstm, Gates(), x, weight_ih, weight_hh, bias, h0, c0, activation, gate_activation)


@op
def gru_cell(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None = None,
    bias_hh: Array | None = None,
    h0: Array | None = None,
    activation: str | None = None,
    gate_activation: str | None = None,
) -> Result:
    """One step of `gru` on x, (batch, features), giving the new h. The reset gate scales W_hn·h + b_hn."""
    return one_step(unroll_gru, Gates(), **locals())


@op
def gru_reset_before_cell(
    x: Array, weight_ih: Array, weight_hh: Array, bias: Array | None = None, h0: Array | None = None
) -> Result:
    """As `gru_cell`, but the reset gate scales h before W_hn does, so that one bias is enough."""
    return one_step(unroll_reset_before, Gates(), x, weight_ih, weight_hh, bias, h0)


def _merge(ahead: Array, back: Array, mode: str) -> Result:
    modes = ("concat", "sum", "mean", "product")
    require(mode in modes, f"merge must be one of {modes}, not {mode!r}")
    if mode == "concat":
        size = ahead.shape[-1]
        return namespace(ahead).concatenate([ahead, back], axis=-1), lambda dy: (dy[..., :size], dy[..., size:])
    if mode == "product":
        return ahead * back, lambda dy: (dy * back, dy * ahead)
    share = 0.5 if mode == "mean" else 1
    return (ahead + back) * share, lambda dy: (dy * share, dy * share)


def both_ways(
    gates: Gates,
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    weight_ih_reverse: Array,
    weight_hh_reverse: Array,
    bias: Array,
    bias_reverse: Array,
    h0: Array,
    nonlinearity: str,
    merge: str,
    **course: Any,
) -> Result:
    xp = namespace(x)
    require_shape("weight_ih_reverse", weight_ih_reverse, weight_ih.shape)
    require_shape("weight_hh_reverse", weight_hh_reverse, weight_hh.shape)
    require_shape("bias_reverse", bias_reverse, weight_hh.shape[:1])
    (start,) = initial_state(x, (2, *x.shape[:1], *weight_hh.shape[1:]), h0=h0)
    (ahead, last), ahead_back = unroll_rnn(gates, x, weight_ih, weight_hh, bias, start[0], nonlinearity, **course)
    (back, first), back_back = unroll_rnn(
        gates, x, weight_ih_reverse, weight_hh_reverse, bias_reverse, start[1], nonlinearity, reverse=True, **course
    )
    y, merge_back = _merge(ahead, back, merge)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dy, dh = cotangents
        dahead, dback = merge_back(dy)
        dx, *dweights, dbias, dh0 = ahead_back((dahead, dh[0]))
        dx_reverse, *dweights_reverse, dbias_reverse, dh0_reverse = back_back((dback, dh[1]))
        dx = dx + dx_reverse
        return dx, *dweights, *dweights_reverse, dbias, dbias_reverse, xp.stack([dh0, dh0_reverse])

    return (y, xp.stack([last, first])), pullback


@op
def bidirectional_rnn(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    weight_ih_reverse: Array,
    weight_hh_reverse: Array,
    bias: Array | None = None,
    bias_reverse: Array | None = None,
    h0: Array | None = None,
    nonlinearity: str = "tanh",
    merge: str = "concat",
    lengths: Sequence[int] | None = None,
    mask: Added | None = None,
) -> Result:
    """An `rnn` forwards through time and another backwards, giving (both h at each time, the last h of each).

    The state is (2, batch, hidden), forwards first. `merge` joins the two h: "concat", "sum", "mean" or "product".
    """
    return both_ways(Gates(), **locals())
