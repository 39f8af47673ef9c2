"""Dropout in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding("dropout", api="torch.nn.functional.dropout")
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    torch.manual_seed(seed)
    return F.dropout(x, p=p, training=training)


@binding("alpha_dropout", api="torch.nn.functional.alpha_dropout")
def alpha_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    torch.manual_seed(seed)
    return F.alpha_dropout(x, p=p, training=training)


@binding("feature_alpha_dropout", api="torch.nn.functional.feature_alpha_dropout")
def feature_alpha_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    torch.manual_seed(seed)
    return F.feature_alpha_dropout(x, p=p, training=training)


@binding("channel_dropout", api="torch.nn.functional.dropout2d")
def channel_dropout2d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 4, "it takes 2-d channels")
    torch.manual_seed(seed)
    return F.dropout2d(x, p=p, training=training)


@binding("channel_dropout", api="torch.nn.functional.dropout1d")
def channel_dropout1d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 3, "it takes 1-d channels")
    torch.manual_seed(seed)
    return F.dropout1d(x, p=p, training=training)


@binding("channel_dropout", api="torch.nn.functional.dropout3d")
def channel_dropout3d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 5, "it takes 3-d channels")
    torch.manual_seed(seed)
    return F.dropout3d(x, p=p, training=training)
