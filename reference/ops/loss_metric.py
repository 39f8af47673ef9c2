"""Losses that pull similar embeddings together and push the others apart."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, broadcast, namespace, unbroadcast
from layerdiff.reference.axes import axes_of
from layerdiff.reference.branches import above, below
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .distance import cosine, separation
from .normalization_vectors import to_unit
from .softmax import logsumexp


@op
@broadcasting("x", "input2")
def cosine_embedding_loss(
    x: Array, input2: Array, target: Array, margin: float = 0.0, reduction: str = "mean", eps: float = 1e-12
) -> Result:
    """1 - cos where the target is 1, and max(cos - margin, 0) where it is -1, with slope 0 at the hinge.

    cos is that of the angle between x and input2 along the last axis, with eps added to each squared norm.
    """
    return cosine_embedding(cosine, x, input2, target, margin, reduction, eps)


def cosine_embedding(
    cosine_of: Function, x: Array, input2: Array, target: Array, margin: float, reduction: str, eps: float
) -> Result:
    require(x.ndim, "x must have an axis")
    rows = x.shape[:-1]
    require(broadcast(target.shape, rows) == rows, f"target has shape {target.shape}, which does not fit {rows}")
    kept, cosine_back = cosine_of(x, input2, -1, eps, add_eps=True)
    cos, similar = kept[..., 0], (1 + target) / 2
    pull, push = 1 - cos, namespace(x).maximum(cos - margin, 0)
    losses = similar * pull + (1 - similar) * push
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dlosses, _ = reduce_back(dy)
        dcos = dlosses * ((1 - similar) * above(cos, margin) - similar)
        return *cosine_back(dcos[..., None]), unbroadcast(dlosses * (pull - push) / 2, target.shape)

    return y, pullback


@op
@broadcasting("x", "positive", "negative")
def triplet_margin_loss(
    x: Array,
    positive: Array,
    negative: Array,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    dim: int = -1,
    add_eps: bool = False,
) -> Result:
    """max(d(x, positive) - d(x, negative) + margin, 0), with slope 0 at the hinge.

    d(a, b) is ‖a - b + eps‖ₚ along dim or, with `add_eps`, (Σ|a - b|^p + eps)^(1/p).
    With `swap`, d(positive, negative) takes the place of d(x, negative) where it is smaller.
    """
    xp, (axis,) = namespace(x), axes_of(x, dim)
    near, near_back = separation(x, positive, p, axis, eps, add_eps)
    far, far_back = separation(x, negative, p, axis, eps, add_eps)
    other, other_back = separation(positive, negative, p, axis, eps, add_eps) if swap else (far, far_back)
    hardest = xp.minimum(far, other)
    losses = xp.maximum(near + margin - hardest, 0).squeeze(axis)
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dnear = xp.broadcast_to(reduce_back(dy)[0], losses.shape).reshape(near.shape) * above(near + margin, hardest)
        swapped = below(other, far) if swap else 0
        pull, dpositive = near_back(dnear)
        push, dnegative = far_back(-dnear * (1 - swapped))
        if not swap:
            return pull + push, dpositive, dnegative
        positive_push, negative_push = other_back(-dnear * swapped)
        return pull + push, dpositive + positive_push, dnegative + negative_push

    return y, pullback


@op
def contrastive_loss(x: Array, target: Array, margin: float = 1.0, reduction: str = "mean") -> Result:
    """(1 - t)x² + t·max(margin - x, 0)², for the distance x within a pair, whose target t is 1 if it is dissimilar."""
    require_shape("target", target, x.shape)
    require(margin >= 0, f"margin must not be negative, but is {margin}")
    short = namespace(x).maximum(margin - x, 0)
    y, reduce_back = reduce((1 - target) * x * x + target * short * short, reduction, x.size)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dlosses, _ = reduce_back(dy)
        return dlosses * 2 * ((1 - target) * x - target * short), dlosses * (short * short - x * x)

    return y, pullback


def row_log_sum_exp(logits: Array, kept: Array) -> Result:
    """log Σexp over the kept elements of each row, as a column. It is -∞ for a row that has none."""
    y, pullback = logsumexp(logits, 1, keepdim=True, mask=kept)
    return y, lambda dy: pullback(dy)[:1]


def _softplus(x: Array) -> Result:
    xp = namespace(x)
    return xp.logaddexp(0, x), lambda dy: (dy * xp.exp(-xp.logaddexp(0, -x)),)


def _require_labelled(name: str, embeddings: Array, labels_name: str, labels: Indices) -> None:
    require(embeddings.ndim == 2, f"{name} must be (batch, features), but has shape {embeddings.shape}")
    require_shape(labels_name, labels, embeddings.shape[:1])


@op
def ntxent_loss(
    x: Array, target: Indices, temperature: float = 0.07, reduction: str = "mean", eps: float = 0.0
) -> Result:
    """-log(exp sᵢⱼ / (exp sᵢⱼ + Σₖ exp sᵢₖ)) for each two rows i ≠ j of one label, where k runs over other labels.

    s is the cosine over the temperature, with norms of at least eps. The losses form a matrix that is 0 where there
    is no such pair, and the mean is over the pairs.
    """
    _require_labelled("x", x, "target", target)
    require(temperature > 0, f"temperature must be positive, not {temperature}")
    xp = namespace(x)
    same = target[:, None] == target
    pairs = same & ~xp.eye(len(x), dtype=bool)
    unit, unit_back = to_unit(x, 1, eps)
    logits = unit @ unit.T / temperature
    rivals, rivals_back = row_log_sum_exp(logits, ~same)
    losses, softplus_back = _softplus(rivals - logits)
    y, reduce_back = reduce(xp.where(pairs, losses, 0), reduction, pairs.sum())

    def pullback(dy: Array) -> tuple[Array, None]:
        dgaps = xp.where(pairs, softplus_back(reduce_back(dy)[0])[0], 0)
        dcos = (rivals_back(dgaps.sum(axis=1, keepdims=True))[0] - dgaps) / temperature
        return unit_back(dcos @ unit + dcos.T @ unit)[0], None

    return y, pullback


@op
def circle_loss(
    x: Array,
    target: Indices,
    ref_embeddings: Array | None = None,
    ref_labels: Indices | None = None,
    gamma: float = 80.0,
    margin: float = 0.4,
    remove_diagonal: bool = True,
    reduction: str = "mean",
    detach_weights: bool = False,
) -> Result:
    """log(1 + Σₚ exp(γαₚ(1 - m - sₚ)) · Σₙ exp(γαₙ(sₙ - m))) for each row of x, which should have a norm of 1.

    s is its inner product, at most 1, with the reference embeddings (by default x) of its own label, p, and of the
    others, n. `remove_diagonal` leaves the one at its own position out of p. The weights are αₚ = max(1 + m - s, 0)
    and αₙ = max(s + m, 0); the paper holds them constant, as `detach_weights` does. Each clamp has slope 0 at its kink.
    """
    return circle(
        row_log_sum_exp,
        x,
        target,
        ref_embeddings,
        ref_labels,
        gamma,
        margin,
        remove_diagonal,
        reduction,
        detach_weights,
    )


def circle(
    log_sum_exp: Function,
    x: Array,
    target: Indices,
    ref_embeddings: Array | None,
    ref_labels: Indices | None,
    gamma: float,
    margin: float,
    remove_diagonal: bool,
    reduction: str,
    detach_weights: bool,
) -> Result:
    keys = x if ref_embeddings is None else ref_embeddings
    labels = target if ref_labels is None else ref_labels
    _require_labelled("x", x, "target", target)
    _require_labelled("ref_embeddings", keys, "ref_labels", labels)
    require_shape("ref_embeddings", keys, (len(keys), x.shape[1]))
    xp = namespace(x)
    same = target[:, None] == labels
    positives = same & ~xp.eye(*same.shape, dtype=bool) if remove_diagonal else same
    inner = x @ keys.T
    distance = xp.maximum(1 - inner, 0)
    # Positive and negative pairs never coincide, so one matrix serves both. `side` is each logit's slope in s.
    side = xp.where(same, -1, 1)
    reach = xp.where(same, distance, 1 - distance)
    weights, excess = xp.maximum(reach + margin, 0), reach - margin
    logits = gamma * weights * excess
    (pull, pull_back), (push, push_back) = log_sum_exp(logits, positives), log_sum_exp(logits, ~same)
    losses, softplus_back = _softplus((pull + push)[:, 0])
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array | None, ...]:
        dtotal = softplus_back(reduce_back(dy)[0])[0][:, None]
        slope = weights if detach_weights else weights + above(reach, -margin) * excess
        dinner = (pull_back(dtotal)[0] + push_back(dtotal)[0]) * gamma * slope * side * below(inner, 1)
        dx, dkeys = dinner @ keys, dinner.T @ x
        return (dx + dkeys, None, None, None) if ref_embeddings is None else (dx, None, dkeys, None)

    return y, pullback
