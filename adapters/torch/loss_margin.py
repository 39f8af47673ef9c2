"""Margin losses in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("margin_ranking_loss", api="torch.nn.functional.margin_ranking_loss")
def margin_ranking_loss(x: Any, input2: Any, target: Any, *, margin: float, reduction: str) -> Any:
    return F.margin_ranking_loss(x, input2, target, margin=margin, reduction=reduction)


@binding("hinge_embedding_loss", api="torch.nn.functional.hinge_embedding_loss")
def hinge_embedding_loss(x: Any, target: Any, *, margin: float, reduction: str) -> Any:
    return F.hinge_embedding_loss(x, target, margin=margin, reduction=reduction)


@binding("soft_margin_loss", api="torch.nn.functional.soft_margin_loss")
def soft_margin_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return F.soft_margin_loss(x, target, reduction=reduction)


@binding("multilabel_soft_margin_loss", api="torch.nn.functional.multilabel_soft_margin_loss")
def multilabel_soft_margin_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    return F.multilabel_soft_margin_loss(x, target, weight=weight, reduction=reduction)


@binding("multi_margin_loss", api="torch.nn.functional.multi_margin_loss")
def multi_margin_loss(x: Any, target: Any, weight: Any, *, p: int, margin: float, reduction: str) -> Any:
    return F.multi_margin_loss(x, target, p=p, margin=margin, weight=weight, reduction=reduction)


@binding("multilabel_margin_loss", api="torch.nn.functional.multilabel_margin_loss")
def multilabel_margin_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return F.multilabel_margin_loss(x, target, reduction=reduction)
