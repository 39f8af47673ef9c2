"""What recurrent layers are made of: one step of each kind, and the loop that runs a step through time.

A step takes the input's share of the gates (W_ih·x + b), then the state, then its own weights. It gives the new state,
with h first, and a pullback to each of its arguments.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above
from layerdiff.reference.definition import Function, Result, require

from .activation import sigmoid, tanh
from .linear import linear


def rectify(x: Array) -> Result:
    """relu inside a layer, where the kink is not at a value of the layer's input."""
    xp = namespace(x)
    slope = xp.where(xp.isnan(x), x, above(x))  # NaN is on neither side, and frameworks differ on it
    return xp.maximum(x, 0), lambda dy: (dy * slope,)


def _blend(z: Array, old: Array, new: Array) -> Result:
    """σ(z) · old + (1 - σ(z)) · new. The second share is σ(-z), which does not cancel."""
    (kept, kept_back), (rest, _) = sigmoid(z), sigmoid(-z)
    return kept * old + rest * new, lambda dy: (*kept_back(dy * (old - new)), dy * kept, dy * rest)


@dataclass(frozen=True)
class Gates:
    """The formulas that a standard algorithm may replace."""

    sigmoid: Function = sigmoid
    tanh: Function = tanh
    blend: Function = _blend


def elman_step(gates: Gates, nonlinearity: str, driven: Array, h: Array, weight_hh: Array) -> Result:
    require(nonlinearity in ("tanh", "relu"), f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    new_h, new_h_back = (gates.tanh if nonlinearity == "tanh" else rectify)(driven + h @ weight_hh.T)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        (dz,) = new_h_back(cotangents[0])
        return dz, dz @ weight_hh, dz.T @ h

    return (new_h,), pullback


def lstm_step(gates: Gates, recur: Function, driven: Array, h: Array, c: Array, weight_hh: Array) -> Result:
    """`recur` applies weight_hh to h: a linear map or a convolution. The four gates lie along axis 1."""
    xp = namespace(driven)
    fed_back, recur_back = recur(h, weight_hh)
    z = (driven + fed_back).reshape(len(h), 4, *h.shape[1:])
    opened, opened_back = gates.sigmoid(z[:, [0, 1, 3]])
    i, f, o = opened[:, 0], opened[:, 1], opened[:, 2]
    g, g_back = gates.tanh(z[:, 2])
    new_c = f * c + i * g
    squashed, squashed_back = gates.tanh(new_c)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dh, dc = cotangents
        dc = dc + squashed_back(dh * o)[0]
        (dopened,) = opened_back(xp.stack([dc * g, dc * c, dh * squashed], axis=1))
        dz = xp.concatenate([dopened[:, 0], dopened[:, 1], *g_back(dc * i), dopened[:, 2]], axis=1)
        dh, dweight_hh, _ = recur_back(dz)
        return dz, dh, dc * f, dweight_hh

    return (o * squashed, new_c), pullback


def gru_step(
    gates: Gates, reset_after: bool, driven: Array, h: Array, weight_hh: Array, bias_hh: Array | None
) -> Result:
    """The reset gate r scales the result of the candidate's linear map if `reset_after`, and otherwise its input."""
    xp, size = namespace(driven), h.shape[1]
    rz, n = slice(2 * size), slice(2 * size, None)
    bias_rz, bias_n = (None, None) if bias_hh is None else (bias_hh[rz], bias_hh[n])
    fed_rz, fed_rz_back = linear(h, weight_hh[rz], bias_rz)
    logits = driven[:, rz] + fed_rz
    r, r_back = gates.sigmoid(logits[:, :size])
    fed_n, fed_n_back = linear(h if reset_after else r * h, weight_hh[n], bias_n)
    candidate, candidate_back = gates.tanh(driven[:, n] + (r * fed_n if reset_after else fed_n))
    new_h, blend_back = gates.blend(logits[:, size:], h, candidate)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dz, dh_kept, dcandidate = blend_back(cotangents[0])
        (dn,) = candidate_back(dcandidate)
        dinput, dweight_n, dbias_n = fed_n_back(dn * r if reset_after else dn)
        dr, dh_n = (dn * fed_n, dinput) if reset_after else (dinput * h, dinput * r)
        dlogits = xp.concatenate([*r_back(dr), dz], axis=1)
        dh_rz, dweight_rz, dbias_rz = fed_rz_back(dlogits)
        return (
            xp.concatenate([dlogits, dn], axis=1),
            dh_kept + dh_n + dh_rz,
            xp.concatenate([dweight_rz, dweight_n]),
            None if bias_hh is None else xp.concatenate([dbias_rz, dbias_n]),
        )

    return (new_h,), pullback


def unroll(step: Function, driven: Array, state: Sequence[Array], weights: Sequence[Array | None]) -> Result:
    """Run a step along axis 1 of `driven`, giving (every h, *the last state).

    The pullback runs the steps' pullbacks in reverse, and gives (ddriven, *dstate, *dweights).
    """
    xp = namespace(driven)
    outputs, steps_back = [], []
    for t in range(driven.shape[1]):
        state, step_back = step(driven[:, t], *state, *weights)
        outputs.append(state[0])
        steps_back.append(step_back)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dy, *dstate = cotangents
        ddriven, shares = [], []
        for t in reversed(range(driven.shape[1])):
            dz, *rest = steps_back[t]((dstate[0] + dy[:, t], *dstate[1:]))
            dstate = rest[: len(state)]
            ddriven.append(dz)
            shares.append(rest[len(state) :])
        dweights = (None if terms[0] is None else sum(terms[1:], terms[0]) for terms in zip(*shares, strict=True))
        return xp.stack(ddriven[::-1], axis=1), *dstate, *dweights

    return (xp.stack(outputs, axis=1), *state), pullback
