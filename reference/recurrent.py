"""Recurrent layers. The pullback runs each step's pullbacks in reverse."""

from __future__ import annotations

from .activation import sigmoid, tanh
from .arrays import Array, namespace
from .definition import Function, Result, op, require, require_shape
from .linear import linear


def _lstm_step(gate: Function, squash: Function, z: Array, c: Array) -> Result:
    """From the four gates' inputs z, (batch, 4, hidden), and the cell state, to the next (h, c)."""
    xp = namespace(z)
    gates, gates_back = gate(z[:, [0, 1, 3]])
    i, f, o = gates[:, 0], gates[:, 1], gates[:, 2]
    g, g_back = squash(z[:, 2])
    new_c = f * c + i * g
    squashed, squashed_back = squash(new_c)

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, Array]:
        dh, dc = cotangents
        dc = dc + squashed_back(dh * o)[0]
        (dgates,) = gates_back(xp.stack([dc * g, dc * c, dh * squashed], axis=1))
        return xp.stack([dgates[:, 0], dgates[:, 1], *g_back(dc * i), dgates[:, 2]], axis=1), dc * f

    return (o * squashed, new_c), pullback


def unroll_lstm(
    gate: Function,
    squash: Function,
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None,
    h0: Array | None,
    c0: Array | None,
) -> Result:
    """An LSTM with `gate` as its sigmoid and `squash` as its tanh."""
    require(x.ndim == 3 and x.shape[1] >= 1, f"x must be (batch, time, features) with a step, not {x.shape}")
    require(weight_hh.ndim == 2, "weight_hh must be (4 · hidden, hidden)")
    xp = namespace(x)
    (batch, time, features), hidden = x.shape, weight_hh.shape[1]
    require_shape("weight_ih", weight_ih, (4 * hidden, features))
    require_shape("weight_hh", weight_hh, (4 * hidden, hidden))
    require_shape("h0", h0, (batch, hidden))
    require_shape("c0", c0, (batch, hidden))
    zeros = xp.zeros_like(x, shape=(batch, hidden))
    states, c = [zeros if h0 is None else h0], zeros if c0 is None else c0
    driven, driven_back = linear(x, weight_ih, bias)
    steps_back = []
    for t in range(time):
        z = driven[:, t] + states[-1] @ weight_hh.T
        (h, c), step_back = _lstm_step(gate, squash, z.reshape(batch, 4, hidden), c)
        states.append(h)
        steps_back.append(step_back)

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        dy, dh, dc = cotangents
        dzs = []
        for t in reversed(range(time)):
            dz, dc = steps_back[t]((dh + dy[:, t], dc))
            dzs.append(dz.reshape(batch, 4 * hidden))
            dh = dzs[-1] @ weight_hh
        dz = xp.stack(dzs[::-1], axis=1)
        dx, dweight_ih, dbias = driven_back(dz)
        before = xp.stack(states[:-1], axis=1).reshape(batch * time, hidden)
        return dx, dweight_ih, dz.reshape(batch * time, 4 * hidden).T @ before, dbias, dh, dc

    return (xp.stack(states[1:], axis=1), states[-1], c), pullback


@op
def lstm(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    h0: Array | None = None,
    c0: Array | None = None,
) -> Result:
    """One LSTM layer over x, (batch, time, features), giving (every h, the last h, the last c).

    With i, f, g, o the quarters of W_ih·x + W_hh·h + b: c ← σ(f)c + σ(i)tanh(g), and h ← σ(o)tanh(c).
    """
    return unroll_lstm(sigmoid, tanh, x, weight_ih, weight_hh, bias, h0, c0)
