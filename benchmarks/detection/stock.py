"""torch's own ops, under layerdiff's names, argument names and defaults."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


def _batch_norm(x: Any, running_mean: Any, running_var: Any, **rest: Any) -> Any:
    mean, variance = running_mean.clone(), running_var.clone()
    return functional.batch_norm(x, mean, variance, **rest), mean, variance


def _layer_norm(x: Any, normalized_shape: Any = None, **rest: Any) -> Any:
    return functional.layer_norm(x, normalized_shape or x.shape[-1:], **rest)


def _rms_norm(x: Any, normalized_shape: Any = None, weight: Any = None, eps: float = 1e-6) -> Any:
    return functional.rms_norm(x, normalized_shape or x.shape[-1:], weight, eps)


def _lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any = None, h0: Any = None, c0: Any = None) -> Any:
    state = [x.new_zeros(1, len(x), weight_hh.shape[1]) if part is None else part[None] for part in (h0, c0)]
    parameters = [weight_ih, weight_hh] if bias is None else [weight_ih, weight_hh, bias, torch.zeros_like(bias)]
    y, h, c = torch.lstm(
        x,
        state,
        parameters,
        bias is not None,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=False,
        batch_first=True,
    )
    return y, h[0], c[0]


STOCK: dict[str, Callable[..., Any]] = {
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "elu": functional.elu,
    "selu": functional.selu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "hard_sigmoid": functional.hardsigmoid,
    "tanh": torch.tanh,
    "mish": functional.mish,
    "glu": functional.glu,
    "softplus": lambda x, beta=1.0: functional.softplus(x, beta, -math.log(torch.finfo(torch.float64).eps)),
    "softmax": lambda x, dim=-1: functional.softmax(x, dim),
    "log_softmax": lambda x, dim=-1: functional.log_softmax(x, dim),
    "logsumexp": lambda x: torch.logsumexp(x, -1),
    "linear": functional.linear,
    "batched_matmul": torch.matmul,
    "bias_add": lambda x, bias: x + bias,
    "conv1d": functional.conv1d,
    "conv2d": functional.conv2d,
    "max_pool2d": functional.max_pool2d,
    "avg_pool2d": functional.avg_pool2d,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": functional.group_norm,
    "scaled_dot_product_attention": functional.scaled_dot_product_attention,
    "lstm": _lstm,
    "embedding": functional.embedding,
    "pad_constant": functional.pad,
    "dropout": functional.dropout,
    "channel_dropout": functional.dropout1d,
    "mse_loss": functional.mse_loss,
    "huber_loss": functional.huber_loss,
    "sparse_softmax_cross_entropy": functional.cross_entropy,
}
