"""What recurrent layers are made of: one step of each kind, and the loop that runs a step through time.

A step takes the input's share of the gates (W_ih·x + b), then the state, then its own weights. It gives the new state,
with h first, and a pullback to each of its arguments.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above, below
from layerdiff.reference.definition import Function, Result, require
from layerdiff.reference.hiding import stretched_mask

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


def _clip(z: Array) -> Result:
    """hard_sigmoid inside a layer."""
    xp = namespace(z)
    slope = xp.where(xp.isnan(z), z, above(z, -3) * below(z, 3) / 6)
    return xp.clip(z / 6 + 0.5, 0, 1), lambda dy: (dy * slope,)


def _clipped_blend(z: Array, old: Array, new: Array) -> Result:
    kept, kept_back = _clip(z)
    return kept * old + (1 - kept) * new, lambda dy: (*kept_back(dy * old - dy * new), dy * kept, dy * (1 - kept))


@dataclass(frozen=True)
class Gates:
    """The formulas that a standard algorithm may replace."""

    sigmoid: Function = sigmoid
    tanh: Function = tanh
    blend: Function = _blend

    def of(self, activation: str | None, gate_activation: str | None) -> Gates:
        """With these in place of tanh and σ."""
        require(activation in (None, "relu"), f"activation must be None or 'relu', not {activation!r}")
        known = gate_activation in (None, "hard_sigmoid")
        require(known, f"gate_activation must be None or 'hard_sigmoid', not {gate_activation!r}")
        gates = replace(self, tanh=rectify) if activation else self
        return replace(gates, sigmoid=_clip, blend=_clipped_blend) if gate_activation else gates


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


def _taken(driven: Array, mask: Array | None, lengths: Sequence[int] | None) -> Array | None:
    """The steps that each sequence takes, as (batch, time) and an axis of 1 for each of the state's others."""
    xp, shape = namespace(driven), driven.shape[:2]
    taken = None if mask is None else stretched_mask("mask", mask, shape)
    if lengths is not None:
        require(len(lengths) == len(driven), f"there are {len(lengths)} lengths for {len(driven)} sequences")
        inside = xp.arange(shape[1]) < xp.asarray(lengths).reshape(-1, 1)
        taken = inside if taken is None else taken & inside
    return None if taken is None else taken.reshape(*shape, *[1] * (driven.ndim - 2))


def _skipping(step: Function, taken: Array, driven: Array, state: Sequence[Array], *weights: Array | None) -> Result:
    """A step that leaves the state of the other sequences as it is."""
    xp = namespace(driven)
    new, step_back = step(driven, *state, *weights)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dz, *rest = step_back([xp.where(taken, dy, 0) for dy in cotangents])
        dstate = (xp.where(taken, through, dy) for through, dy in zip(rest, cotangents, strict=False))
        return dz, *dstate, *rest[len(state) :]

    return tuple(xp.where(taken, *pair) for pair in zip(new, state, strict=True)), pullback


def unroll(
    step: Function,
    driven: Array,
    state: Sequence[Array],
    weights: Sequence[Array | None],
    reverse: bool = False,
    lengths: Sequence[int] | None = None,
    hold_output: bool = False,
    mask: Array | None = None,
) -> Result:
    """Run a step along axis 1 of `driven`, giving (every h, *the last state). `rnn` says what the options mean.

    The pullback runs the steps' pullbacks in reverse, and gives (ddriven, *dstate, *dweights).
    """
    xp, order = namespace(driven), slice(None, None, -1 if reverse else 1)
    times, taken = range(driven.shape[1])[order], _taken(driven, mask, lengths)
    shown = xp.cumsum(taken[:, order], axis=1)[:, order] > 0 if hold_output and taken is not None else taken
    outputs, steps_back = [], []
    for t in times:
        if taken is None:
            state, step_back = step(driven[:, t], *state, *weights)
        else:
            state, step_back = _skipping(step, taken[:, t], driven[:, t], state, *weights)
        outputs.append(state[0])
        steps_back.append(step_back)

    def only_shown(y: Array) -> Array:
        return y if shown is None else xp.where(shown, y, 0)

    def pullback(cotangents: Sequence[Array]) -> tuple[Array, ...]:
        dy, *dstate = only_shown(cotangents[0]), *cotangents[1:]
        ddriven, shares = [], []
        for t, step_back in zip(times[::-1], steps_back[::-1], strict=True):
            dz, *rest = step_back((dstate[0] + dy[:, t], *dstate[1:]))
            dstate = rest[: len(state)]
            ddriven.append(dz)
            shares.append(rest[len(state) :])
        dweights = (None if terms[0] is None else sum(terms[1:], terms[0]) for terms in zip(*shares, strict=True))
        return xp.stack(ddriven[::-1][order], axis=1), *dstate, *dweights

    return (only_shown(xp.stack(outputs[order], axis=1)), *state), pullback
