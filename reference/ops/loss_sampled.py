"""Losses over a large vocabulary that never compute all of its logits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Function, Result, op, require, require_shape

from .linear import linear
from .loss_binary import binary_cross_entropy_with_logits
from .softmax import log_softmax


def _require_classes(name: str, index: Indices, classes: int) -> None:
    require(((index >= 0) & (index < classes)).all(), f"{name} must hold classes from 0 to {classes - 1}")


def sampled_loss(
    loss: Function,
    x: Array,
    weight: Array,
    bias: Array,
    target: Indices,
    sampled: Indices,
    target_count: Array,
    sampled_count: Array,
    remove_accidental_hits: bool,
) -> Result:
    """`loss(logits, labels, kept)` of each example's true classes and then the sampled ones."""
    require(x.ndim == weight.ndim == target.ndim == 2, "x, weight and target must each have two axes")
    require(sampled.ndim == 1 and target.shape[1], "sampled must have one axis, and each example a true class")
    xp, classes, true = namespace(x), len(weight), target.shape[1]
    require_shape("weight", weight, (classes, x.shape[1]))
    require_shape("bias", bias, (classes,))
    require_shape("target", target, (len(x), true))
    require_shape("target_count", target_count, target.shape)
    require_shape("sampled_count", sampled_count, sampled.shape)
    _require_classes("target", target, classes)
    _require_classes("sampled", sampled, classes)
    own = weight[target]
    true_logits = (x[:, None] * own).sum(axis=-1) + bias[target] - xp.log(target_count)
    others, others_back = linear(x, weight[sampled], bias[sampled])
    logits = xp.concatenate([true_logits, others - xp.log(sampled_count)], axis=1)
    hits = (target[:, :, None] == sampled).any(axis=1) & remove_accidental_hits
    labels = xp.concatenate([xp.ones_like(true_logits) / true, xp.zeros_like(others)], axis=1)
    y, loss_back = loss(logits, labels, xp.concatenate([xp.ones(target.shape, bool), ~hits], axis=1))

    def pullback(dy: Array) -> tuple[Array | None, ...]:
        (dlogits,) = loss_back(dy)
        dtrue, dothers = dlogits[:, :true], dlogits[:, true:]
        dx, drows, dbiases = others_back(dothers)
        dweight = scatter_add(dtrue[..., None] * x[:, None], target, classes) + scatter_add(drows, sampled, classes)
        dbias = scatter_add(dtrue, target, classes) + scatter_add(dbiases, sampled, classes)
        dx = dx + (dtrue[..., None] * own).sum(axis=1)
        return dx, dweight, dbias, None, None, -dtrue / target_count, -dothers.sum(axis=0) / sampled_count

    return y, pullback


def contrastive(entropy: Function, logits: Array, labels: Array, kept: Array) -> Result:
    xp = namespace(logits)
    options = {"weight": None, "reduction": "none", "pos_weight": None, "label_smoothing": 0.0}
    losses, pullback = entropy(x=logits, target=labels, **options)
    return xp.where(kept, losses, 0).sum(axis=1), lambda dy: pullback(xp.where(kept, dy[:, None], 0))[:1]


def categorical(log_probabilities: Function, logits: Array, labels: Array, kept: Array) -> Result:
    xp = namespace(logits)
    logs, pullback = log_probabilities(xp.where(kept, logits, -xp.inf), -1)
    return -xp.where(labels > 0, labels * logs, 0).sum(axis=1), lambda dy: pullback(-dy[:, None] * labels)


@op
def nce_loss(
    x: Array,
    weight: Array,
    bias: Array,
    target: Indices,
    sampled: Indices,
    target_count: Array,
    sampled_count: Array,
    remove_accidental_hits: bool = False,
) -> Result:
    """For each row of x, the binary cross-entropies of its true classes and of the sampled ones, added up.

    A class's logit is x·weight[class] + bias[class] - log(its expected count in the sample). The target is (N, T), and
    each true class has the label 1/T. An accidental hit is a sampled class that is true for this row.
    """
    tensors = x, weight, bias, target, sampled, target_count, sampled_count
    return sampled_loss(lambda *z: contrastive(binary_cross_entropy_with_logits, *z), *tensors, remove_accidental_hits)


@op
def sampled_softmax_loss(
    x: Array,
    weight: Array,
    bias: Array,
    target: Indices,
    sampled: Indices,
    target_count: Array,
    sampled_count: Array,
    remove_accidental_hits: bool = True,
) -> Result:
    """For each row of x, the cross-entropy of a softmax over its true classes and the sampled ones. See `nce_loss`."""
    tensors = x, weight, bias, target, sampled, target_count, sampled_count
    return sampled_loss(lambda *z: categorical(log_softmax, *z), *tensors, remove_accidental_hits)


def cluster_widths(features: int, clusters: int, div_value: float) -> list[int]:
    require(div_value >= 1, f"div_value must be at least 1, not {div_value}")
    return [int(features // div_value ** (number + 1)) for number in range(clusters)]


def adaptive_loss(
    log_probabilities: Function,
    x: Array,
    target: Indices,
    head_weight: Array,
    projection: Array,
    tail_weight: Array,
    cutoffs: Sequence[int],
    head_bias: Array | None,
    div_value: float,
) -> Result:
    """`adaptive_log_softmax_loss`, with `log_probabilities` in place of log_softmax."""
    require(x.ndim == 2 and tail_weight.ndim == 2 and cutoffs, "x and tail_weight must have two axes, and a cutoff")
    xp, short, widths = namespace(x), cutoffs[0], cluster_widths(x.shape[1], len(cutoffs), div_value)
    edges = [0, *cutoffs, short + len(tail_weight)]
    require(all(a < b for a, b in itertools.pairwise(edges)), f"cutoffs must rise from above 0 to below {edges[-1]}")
    require_shape("target", target, x.shape[:1])
    require_shape("head_weight", head_weight, (short + len(cutoffs), x.shape[1]))
    require_shape("projection", projection, (sum(widths), x.shape[1]))
    require_shape("tail_weight", tail_weight, (len(tail_weight), widths[0]))
    _require_classes("target", target, edges[-1])

    def chosen(inputs: Array, weight: Array, bias: Array | None, classes: Indices) -> Result:
        logits, linear_back = linear(inputs, weight, bias)
        logs, logs_back = log_probabilities(logits, -1)
        own = classes[:, None] == xp.arange(len(weight))
        return logs[xp.arange(len(logs)), classes], lambda dy: linear_back(*logs_back(xp.where(own, dy[:, None], 0)))

    cluster = (target[:, None] >= xp.asarray(cutoffs)).sum(axis=1)
    y, head_back = chosen(x, head_weight, head_bias, xp.where(cluster > 0, short + cluster - 1, target))
    tails = []
    for number, (width, low, high) in enumerate(zip(widths, edges[1:], edges[2:], strict=False)):
        (rows,), start = xp.nonzero(cluster == number + 1), sum(widths[:number])
        hidden, hidden_back = linear(x[rows], projection[start : start + width])
        within, within_back = chosen(hidden, tail_weight[low - short : high - short, :width], None, target[rows] - low)
        y = y + scatter_add(within, rows, len(x))
        tails.append((rows, hidden_back, within_back))

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array | None, ...]:
        dy = cotangents[0] - cotangents[1] / len(x)
        (dx, dhead, dbias), dprojections, dtails = head_back(dy), [], []
        for rows, hidden_back, within_back in tails:
            dhidden, dtail, _ = within_back(dy[rows])
            drows, dprojection, _ = hidden_back(dhidden)
            dx = dx + scatter_add(drows, rows, len(x))
            unused = xp.zeros_like(dtail, shape=(len(dtail), widths[0] - dtail.shape[1]))
            dprojections.append(dprojection)
            dtails.append(xp.concatenate([dtail, unused], axis=1))
        return dx, None, dhead, xp.concatenate(dprojections), xp.concatenate(dtails), dbias

    return (y, -y.sum() / len(x)), pullback


@op
def adaptive_log_softmax_loss(
    x: Array,
    target: Indices,
    head_weight: Array,
    projection: Array,
    tail_weight: Array,
    cutoffs: Sequence[int],
    head_bias: Array | None = None,
    div_value: float = 4.0,
) -> Result:
    """The log-probability of each row's target, and the negated mean of those.

    The head is a softmax over the classes below the first cutoff and one entry for each cluster of the others. Cluster
    i has a softmax of its own, over x projected to ⌊features / div_value^(i + 1)⌋ features. `projection` stacks the
    clusters' projections. `tail_weight` has a row for each class of a cluster, which uses as many columns as it needs.
    """
    return adaptive_loss(log_softmax, x, target, head_weight, projection, tail_weight, cutoffs, head_bias, div_value)
