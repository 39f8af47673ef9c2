"""Distances in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "cosine_similarity",
    api="keras.losses.cosine_similarity",
    defaults={"dim": -1, "eps": 1e-7},
    note="it is negated, to serve as a loss",
)
def cosine_similarity(x: Any, x2: Any, *, dim: int, eps: float, joint_eps: bool) -> Any:
    require(eps == 1e-7 and not joint_eps, "the floor of each norm is keras.config.epsilon()")
    return -keras.losses.cosine_similarity(y_true=x2, y_pred=x, axis=dim)


@binding("psnr", api="keras.ops.nn.psnr")
def psnr(x: Any, target: Any, *, max_val: float, dim: int | tuple[int, ...] | None) -> Any:
    require(dim is None, "it averages over all axes")
    return keras.ops.nn.psnr(x, target, max_val=max_val)
