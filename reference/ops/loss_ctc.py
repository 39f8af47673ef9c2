"""Connectionist temporal classification, by the forward-backward algorithm in log space.

A path gives each frame a class, and spells the labels once its repeats are merged and its blanks dropped. Its states
are the labels with a blank before, between and after them. In each frame it stays, moves on by one state, or skips a
blank that lies between two different labels.
"""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .softmax import log_softmax


def padded_labels(targets: Indices, lengths: Indices, blank: int) -> Indices:
    """One row of labels for each sequence, with blanks after its end."""
    xp = namespace(targets)
    require(targets.ndim in (1, 2), f"targets must be padded rows, or all sequences end to end, not {targets.shape}")
    require((lengths >= 0).all(), "target_lengths must not be negative")
    used = xp.arange(int(lengths.max()) if lengths.size else 0) < lengths[:, None]
    if targets.ndim == 1:
        require(lengths.sum() == targets.size, "target_lengths must add up to the length of targets")
    else:
        require(len(targets) == len(lengths), f"targets must have {len(lengths)} rows, not {len(targets)}")
        require(used.shape[1] <= targets.shape[1], f"target_lengths must be at most {targets.shape[1]}")
        targets = targets[:, : used.shape[1]][used]
    require((targets != blank).all(), "targets must not hold the blank")
    labels = xp.full(used.shape, blank)
    labels[used] = targets
    return labels


def _shifted(scores: Array, by: int) -> Array:
    """Each state's score, moved on by this many states, or back if it is negative."""
    xp = namespace(scores)
    edge = xp.full((len(scores), 2), -xp.inf, scores.dtype)
    return xp.concatenate([edge, scores, edge], axis=1)[:, 2 - by : 2 - by + scores.shape[1]]


def _step(scores: Array, skips: Array, direction: int) -> Array:
    """The log of the total chance of getting to each state. `skips` marks those that a skip can reach."""
    xp = namespace(scores)
    near = xp.logaddexp(scores, _shifted(scores, direction))
    return xp.where(skips, xp.logaddexp(near, _shifted(scores, 2 * direction)), near)


def _path_losses(log_p: Array, labels: Indices, frames: Indices, lengths: Indices, blank: int) -> Result:
    """-log of the total chance of each sequence's paths, for log-probabilities (T, N, C)."""
    xp = namespace(log_p)
    states = xp.full((len(labels), 2 * labels.shape[1] + 1), blank)
    states[:, 1::2] = labels
    place = xp.arange(states.shape[1])
    skips = (place >= 2) & (states != xp.roll(states, 2, axis=1))
    emitted = log_p[:, xp.arange(len(states))[:, None], states]
    running = xp.arange(len(log_p))[:, None, None] < frames[:, None]

    # α[t + 1] holds the paths up to frame t, with it. Before the first frame, all are in the first blank.
    alphas = [xp.where(place == 0, 0, xp.full(states.shape, -xp.inf, log_p.dtype))]
    for t in range(len(log_p)):
        alphas.append(xp.where(running[t], _step(alphas[t], skips, 1) + emitted[t], alphas[t]))
    sequences, end = xp.arange(len(states)), 2 * lengths
    log_total = xp.logaddexp(alphas[-1], _shifted(alphas[-1], 1))[sequences, end]

    def pullback(dy: Array) -> tuple[Array]:
        # β holds the ways to finish after frame t, so α + β - log_total is the log of a state's share of all paths.
        final = (place == end[:, None]) | (place == end[:, None] - 1)
        beta, skips_back = xp.where(final, 0, xp.full(states.shape, -xp.inf, log_p.dtype)), xp.roll(skips, -2, axis=1)
        shares = []
        for t in reversed(range(len(log_p))):
            shares.append(xp.where(running[t], xp.exp(alphas[t + 1] + beta - log_total[:, None]), 0))
            beta = xp.where(running[t], _step(beta + emitted[t], skips_back, -1), beta)
        classes = (states[..., None] == xp.arange(log_p.shape[-1])).astype(log_p.dtype)
        return (-dy[..., None] * (xp.stack(shares[::-1], axis=1) @ classes).swapaxes(0, 1),)

    return -log_total, pullback


def alignment_loss(
    log_normalize: Function,
    x: Array,
    targets: Indices,
    input_lengths: Indices,
    target_lengths: Indices,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Result:
    """`ctc_loss` with `log_normalize` as its log_softmax."""
    require(x.ndim in (2, 3) and len(x), f"x must be (T, N, C) or (T, C) with at least one frame, not {x.shape}")
    require_shape("input_lengths", input_lengths, x.shape[1:-1])
    require_shape("target_lengths", target_lengths, x.shape[1:-1])
    xp, classes = namespace(x), x.shape[-1]
    frames, lengths = input_lengths.ravel(), target_lengths.ravel()
    require(0 <= blank < classes, f"blank must be a class from 0 to {classes - 1}, not {blank}")
    require(((frames >= 0) & (frames <= len(x))).all(), f"input_lengths must be from 0 to {len(x)}")
    labels = padded_labels(targets, lengths, blank)
    require(((labels >= 0) & (labels < classes)).all(), f"targets must hold classes from 0 to {classes - 1}")

    log_p, log_p_back = log_normalize(x if x.ndim == 3 else x[:, None], dim=-1)
    losses, losses_back = _path_losses(log_p, labels, frames, lengths, blank)
    dropped = (losses == xp.inf) & zero_infinity
    divisors = xp.maximum(lengths, 1) if reduction == "mean" else 1
    y, reduce_back = reduce((xp.where(dropped, 0, losses) / divisors).reshape(x.shape[1:-1]), reduction, len(lengths))

    def pullback(dy: Array) -> tuple[Array, None, None, None]:
        (dx,) = log_p_back(*losses_back(reduce_back(dy)[0] / divisors))
        return xp.where(dropped[:, None], 0, dx).reshape(x.shape), None, None, None

    return y, pullback


@op
def ctc_loss(
    x: Array,
    targets: Indices,
    input_lengths: Indices,
    target_lengths: Indices,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Result:
    """-log of the chance that a path through softmax(x) spells the targets, for x of shape (T, N, C) or (T, C).

    x may hold logits or log-probabilities. The targets are padded rows, or all sequences end to end. Where no path
    fits, the loss is infinite, or 0 if `zero_infinity`. The mean first divides each loss by its target's length, or 1.
    """
    return alignment_loss(log_softmax, x, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
