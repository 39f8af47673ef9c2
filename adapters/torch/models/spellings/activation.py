"""Calls of activations, softmaxes and dropouts."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .readers import F, Moved, Spelt, along_axis, reads, sizes


@reads("F.relu relu", "relu", F + "relu")
@reads("F.relu6 relu6", "relu6", F + "relu6")
@reads("F.selu selu", "selu", F + "selu")
@reads("F.silu silu", "silu", F + "silu")
@reads("F.mish mish", "mish", F + "mish")
@reads("sigmoid special_expit", "sigmoid", F + "sigmoid")
@reads("F.hardsigmoid hardsigmoid", "hard_sigmoid", F + "hardsigmoid")
@reads("F.hardswish hardswish", "hard_swish", F + "hardswish")
@reads("tanh", "tanh", F + "tanh")
@reads("log_sigmoid", "log_sigmoid", F + "logsigmoid")
@reads("F.softsign", "softsign", F + "softsign")
@reads("F.tanhshrink", "tanh_shrink", F + "tanhshrink")
@reads("exp", "exponential", "torch.exp")
def plain(op: str, api: str, input: Any, inplace: bool = False) -> Spelt:
    return Spelt(op, api, {"x": input})


@reads("F.leaky_relu leaky_relu")
def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Spelt:
    return Spelt("leaky_relu", F + "leaky_relu", {"x": input}, {"negative_slope": float(negative_slope)})


@reads("F.elu", "elu")
@reads("F.celu celu", "celu")
def exponential_unit(op: str, input: Any, alpha: float = 1.0, inplace: bool = False) -> Spelt:
    return Spelt(op, F + op, {"x": input}, {"alpha": float(alpha)})


@reads("elu")
def native_elu(input: Any, alpha: float = 1.0, scale: float = 1, input_scale: float = 1) -> Spelt | None:
    return exponential_unit("elu", input, alpha) if scale == input_scale == 1 else None


@reads("gelu")
def gelu(input: Any, approximate: str = "none") -> Spelt:
    return Spelt({"none": "gelu", "tanh": "gelu_tanh"}[approximate], F + "gelu", {"x": input})


@reads("softplus")
def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Spelt:
    return Spelt("softplus", F + "softplus", {"x": input}, {"beta": float(beta), "threshold": float(threshold)})


@reads("F.hardtanh hardtanh")
def hard_tanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Spelt:
    return Spelt("hard_tanh", F + "hardtanh", {"x": input}, {"min_val": float(min_val), "max_val": float(max_val)})


@reads("softshrink", "soft_shrink", F + "softshrink")
@reads("hardshrink", "hard_shrink", F + "hardshrink")
def shrink(op: str, api: str, input: Any, lambd: float = 0.5) -> Spelt:
    return Spelt(op, api, {"x": input}, {"lambd": float(lambd)})


@reads("F._threshold F.threshold threshold")
def threshold(input: Any, threshold: float, value: float, inplace: bool = False) -> Spelt:
    return Spelt("threshold", F + "threshold", {"x": input}, {"threshold": float(threshold), "value": float(value)})


@reads("prelu")
def prelu(input: Any, weight: Any) -> Spelt:
    return Spelt("prelu", F + "prelu", {"x": input, "weight": Moved(weight, np.atleast_1d)})


@reads("F.glu glu")
def glu(input: Any, dim: int = -1) -> Spelt:
    return Spelt("glu", F + "glu", {"x": input}, {"dim": dim})


@reads("F.rrelu rrelu")
def rrelu(
    input: Any,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
    generator: Any = None,
) -> Spelt | None:
    options = {"lower": float(lower), "upper": float(upper), "training": False}
    return None if training else Spelt("rrelu", F + "rrelu", {"x": input}, options)


@reads("softmax special_softmax", "softmax")
@reads("log_softmax special_log_softmax", "log_softmax")
def softmax(op: str, input: Any, dim: int, dtype: Any = None) -> Spelt | None:
    """A wider dtype changes only how the result is stored. A narrower one rounds the input first."""
    exact = dtype is None or torch.promote_types(input.dtype, dtype) == dtype
    return along_axis(op, F + op, input, {"dim": int(dim)}) if exact else None


@reads("F.softmax", "softmax")
@reads("F.log_softmax", "log_softmax")
@reads("F.softmin", "softmin")
def functional_softmax(
    op: str, input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None
) -> Spelt | None:
    implicit = 0 if input.ndim in (0, 1, 3) else 1
    return softmax(op, input, implicit if dim is None else dim, dtype)


@reads("logsumexp special_logsumexp")
def logsumexp(input: Any, dim: Any, keepdim: bool = False) -> Spelt:
    return along_axis("logsumexp", "torch.logsumexp", input, {"dim": sizes(dim), "keepdim": keepdim})


@reads("dropout", "dropout", "dropout")
@reads("alpha_dropout", "alpha_dropout", "alpha_dropout")
@reads("feature_alpha_dropout", "feature_alpha_dropout", "feature_alpha_dropout")
@reads("feature_dropout", "channel_dropout", "dropout2d")
def dropout(op: str, name: str, input: Any, p: float, train: bool) -> Spelt | None:
    if train and p:
        return None
    # At rest it is the identity, so a tensor with too few axes for channels may be given more.
    arrange = np.atleast_2d if op in ("channel_dropout", "feature_alpha_dropout") else np.asarray
    options = {"p": float(p), "training": False}
    return Spelt(op, F + name, {"x": Moved(input, arrange)}, options, (Moved(0, arrange),))


@reads("F.dropout", "dropout", "dropout")
@reads("F.dropout1d", "channel_dropout", "dropout1d")
@reads("F.dropout2d", "channel_dropout", "dropout2d")
@reads("F.dropout3d", "channel_dropout", "dropout3d")
def functional_dropout(
    op: str, name: str, input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Spelt | None:
    return dropout(op, name, input, p, training)


@reads("F.alpha_dropout", "alpha_dropout")
@reads("F.feature_alpha_dropout", "feature_alpha_dropout")
def alpha_dropout(op: str, input: Any, p: float = 0.5, training: bool = False, inplace: bool = False) -> Spelt | None:
    return dropout(op, op, input, p, training)
