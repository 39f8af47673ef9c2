"""Losses between embeddings in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding(
    "cosine_embedding_loss",
    api="torch.nn.functional.cosine_embedding_loss",
    note="it adds 1e-12 to each squared norm, which its documentation does not say",
)
def cosine_embedding_loss(x: Any, input2: Any, target: Any, *, margin: float, reduction: str, eps: float) -> Any:
    require(eps == 1e-12, "eps is fixed")
    return F.cosine_embedding_loss(x, input2, target, margin=margin, reduction=reduction)


@binding("triplet_margin_loss", api="torch.nn.functional.triplet_margin_loss")
def triplet_margin_loss(
    x: Any,
    positive: Any,
    negative: Any,
    *,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: str,
    dim: int,
    add_eps: bool,
) -> Any:
    require(dim == -1 and not add_eps, "vectors lie along the last axis, and eps is added to their difference")
    return F.triplet_margin_loss(x, positive, negative, margin=margin, p=p, eps=eps, swap=swap, reduction=reduction)


@binding("triplet_margin_loss", api="torch.nn.functional.triplet_margin_with_distance_loss")
def triplet_margin_with_distance_loss(
    x: Any,
    positive: Any,
    negative: Any,
    *,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: str,
    dim: int,
    add_eps: bool,
) -> Any:
    require(dim == -1 and not add_eps, "vectors lie along the last axis, and eps is added to their difference")
    distance = torch.nn.PairwiseDistance(p=p, eps=eps)
    return F.triplet_margin_with_distance_loss(
        x, positive, negative, distance_function=distance, margin=margin, swap=swap, reduction=reduction
    )
