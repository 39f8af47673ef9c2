"""Distances in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("cosine_similarity", api="torch.nn.functional.cosine_similarity")
def cosine_similarity(x: Any, x2: Any, *, dim: int, eps: float, joint_eps: bool) -> Any:
    require(not joint_eps, "eps is a floor for each norm")
    return F.cosine_similarity(x, x2, dim=dim, eps=eps)


@binding("pairwise_distance", api="torch.nn.functional.pairwise_distance")
def pairwise_distance(x: Any, x2: Any, *, p: float, eps: float, keepdim: bool) -> Any:
    return F.pairwise_distance(x, x2, p=p, eps=eps, keepdim=keepdim)


@binding("pdist", api="torch.nn.functional.pdist")
def pdist(x: Any, *, p: float) -> Any:
    return F.pdist(x, p=p)
