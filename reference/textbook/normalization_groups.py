"""Group and instance norm, folded into one multiply and add for each element."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.normalization_groups import (
    each_example,
    group_norm,
    grouped_norm,
    in_groups,
    instance_norm,
    mask_in_groups,
)

from .normalization import batch_norm_folded, normalize_folded

standard(instance_norm)(functools.partial(each_example, batch_norm_folded))


@standard(group_norm)
def group_norm_folded(
    x: Array,
    num_groups: int,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    interleaved: bool,
    mask: Array | None,
) -> Result:
    """As in the folded batch norm, dweight comes from Σdy·x and Σdy."""
    y, unfolded_back = grouped_norm(normalize_folded, x, num_groups, weight, bias, eps, interleaved, mask)
    groups, axes = in_groups(x, num_groups, interleaved)
    (_, mean, variance), _ = normalize_folded(groups, axes, eps, True, mask_in_groups(mask, x, groups))

    def pullback(dy: Array) -> tuple[Array | None, ...]:
        dx, _, dbias = unfolded_back(dy)
        dgroups = dy.reshape(groups.shape)
        centered = (dgroups * groups).sum(axis=3, keepdims=True) - mean * dgroups.sum(axis=3, keepdims=True)
        return dx, (centered / namespace(x).sqrt(variance + eps)).sum(axis=0).reshape(x.shape[1]), dbias

    return y, pullback
