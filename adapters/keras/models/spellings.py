"""Keras' stock layers and functions as ops of the catalogue. Each gives None for a call that is not certainly its op.

The apis are those of the tensorflow adapter, which names TensorFlow's function where Keras only calls that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import keras
import numpy as np

from ...windows import sizes

Arrange = Callable[[Any], Any]
SAME: Arrange = np.asarray


@dataclass(frozen=True)
class Spelling:
    op: str
    api: str
    tensors: Mapping[str, tuple[Any, Arrange]]  # None for an absent tensor
    options: Mapping[str, Any] = field(default_factory=dict)
    output: Arrange = SAME
    further: int = 0  # outputs of the op, which the call does not give
    indices: str = ""  # the tensor that holds integers


def _rank(x: Any) -> int:
    return len(getattr(x, "shape", ()))


def _channels_from(axis: int) -> Arrange:
    return partial(np.moveaxis, source=axis, destination=1)


def _images(data_format: str | None) -> Arrange:
    return _channels_from(-1) if (data_format or keras.config.image_data_format()) == "channels_last" else SAME


def _activation(op: str, api: str, *names: str) -> Callable[..., Spelling | None]:
    """`names` are the op's for the function's further arguments."""

    def spell(x: Any, *options: Any) -> Spelling | None:
        if len(options) != len(names) or not all(isinstance(one, int | float) for one in options):
            return None
        return Spelling(op, api, {"x": (x, SAME)}, dict(zip(names, options, strict=True)))

    return spell


def _elu(x: Any, alpha: Any) -> Spelling | None:
    return _activation("elu", "tf.nn.elu" if alpha == 1 else "keras.ops.nn.elu", "alpha")(x, alpha)


def _gelu(x: Any, approximate: bool) -> Spelling:
    return Spelling("gelu_tanh" if approximate else "gelu", "tf.nn.gelu", {"x": (x, SAME)})


def _matmul(x: Any, other: Any) -> Spelling | None:
    tensors = {"x": (x, SAME), "other": (other, SAME)}
    return Spelling("batched_matmul", "tf.linalg.matmul", tensors) if min(_rank(x), _rank(other)) > 1 else None


def _einsum(equation: str, *operands: Any, api: str = "keras.ops.einsum", **_: Any) -> Spelling | None:
    """The op has no `...` in its weight, no diagonal, no axis that only one term has, and no broadcast."""
    equation = equation.replace(" ", "")
    terms = equation.replace("->", ",").split(",")
    if len(operands) != 2 or len(terms) != 3 or "." in terms[1] or ("." in terms[0]) != ("." in terms[2]):
        return None
    labels = [term.replace("...", "") for term in terms]
    if any(len(set(own)) < len(own) for own in labels) or any("".join(labels).count(a) < 2 for a in "".join(labels)):
        return None
    x, weight = operands
    spread = terms[0].replace("...", "." * (_rank(x) - len(labels[0])))
    lengths = dict(zip(spread, getattr(x, "shape", ()), strict=False))
    if any(lengths.get(a, n) != n for a, n in zip(terms[1], getattr(weight, "shape", ()), strict=False)):
        return None
    return Spelling("einsum_dense", api, {"x": (x, SAME), "weight": (weight, SAME)}, {"equation": equation})


def _window(rank: int, strides: Any, padding: str, dilation: Any) -> dict[str, Any]:
    pads = "same" if padding.lower() == "same" else 0
    return {"stride": sizes(strides, rank), "padding": pads, "dilation": sizes(dilation, rank)}


def _kernel(kernel: Any) -> Any:
    return np.moveaxis(kernel, (-1, -2), (0, 1))


def _depthwise_kernel(kernel: Any) -> Any:
    return _kernel(kernel.reshape(*kernel.shape[:-2], 1, -1))


def _conv(
    x: Any, kernel: Any, strides: Any, padding: str, data_format: str | None, dilation: Any, bias: Any = None
) -> Spelling | None:
    rank, images = _rank(kernel) - 2, _images(data_format)
    if _rank(x) != rank + 2 or padding.lower() not in ("same", "valid"):
        return None
    groups = x.shape[1 if images is SAME else -1] // kernel.shape[-2]
    tensors = {"x": (x, images), "weight": (kernel, _kernel), "bias": (bias, SAME)}
    options = {**_window(rank, strides, padding, dilation), "groups": groups}
    return Spelling(f"conv{rank}d", f"tf.nn.conv{rank}d", tensors, options, images)


def _depthwise(
    x: Any,
    kernel: Any,
    strides: Any,
    padding: str,
    data_format: str | None,
    dilation: Any,
    bias: Any = None,
    api: str = "keras.ops.nn.depthwise_conv",
) -> Spelling:
    images = _images(data_format)
    tensors = {"x": (x, images), "weight": (kernel, _depthwise_kernel), "bias": (bias, SAME)}
    return Spelling("depthwise_conv", api, tensors, _window(_rank(x) - 2, strides, padding, dilation), images)


def _pool(kind: str, x: Any, size: Any, strides: Any, padding: str, data_format: str | None) -> Spelling | None:
    rank, images = _rank(x) - 2, _images(data_format)
    window, steps = sizes(size, rank), sizes(strides or size, rank)
    lengths = tuple(x.shape)[2:] if images is SAME else tuple(x.shape)[1:-1]
    axes = list(zip(lengths, window, steps, strict=True))
    totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) * (padding.lower() == "same") for n, k, s in axes]
    # Where SAME pads one more at the end, ceil mode must give the same windows.
    ceil = any(total % 2 for total in totals)
    for (n, k, s), total in zip(axes, totals, strict=True):
        count = -(-(n + total // 2 * 2 - k) // s) + 1
        if ceil and (n + total // 2 * 2 < k or count - ((count - 1) * s >= n + total // 2) != math.ceil(n / s)):
            return None
    options = {"kernel_size": window, "stride": steps, "padding": tuple(t // 2 for t in totals), "ceil_mode": ceil}
    options |= {"count_include_pad": False} if kind == "avg" else {}
    return Spelling(f"{kind}_pool{rank}d", f"tf.nn.{kind}_pool{rank}d", {"x": (x, images)}, options, images)


def _trailing_norm(op: str, api: str, x: Any, axis: Any, eps: Any, **tensors: Any) -> Spelling | None:
    axes = sorted(one % max(_rank(x), 1) for one in ([axis] if isinstance(axis, int) else axis))
    shape = tuple(getattr(x, "shape", ()))[-len(axes) :]
    if axes != list(range(_rank(x) - len(axes), _rank(x))):
        return None
    if any(one is not None and tuple(getattr(one, "shape", ())) != shape for one in tensors.values()):
        return None
    options = {"normalized_shape": shape, "eps": keras.config.epsilon() if eps is None else float(eps)}
    return Spelling(op, api, {name: (one, SAME) for name, one in {"x": x, **tensors}.items()}, options)


def _layer_norm_op(x: Any, gamma: Any, beta: Any, axis: Any, eps: Any, rms_scaling: bool) -> Spelling | None:
    api = "keras.ops.nn.layer_normalization"
    return None if rms_scaling else _trailing_norm("layer_norm", api, x, axis, eps, weight=gamma, bias=beta)


def _rms_norm_op(x: Any, scale: Any, axis: Any, eps: Any) -> Spelling | None:
    return _trailing_norm("rms_norm", "keras.ops.nn.rms_normalization", x, axis, eps, weight=scale)


def _dense(layer: Any, x: Any, _: Any) -> Spelling:
    transposed: Arrange = np.transpose
    tensors = {"x": (x, SAME), "weight": (layer._kernel, transposed), "bias": (layer.bias, SAME)}
    return Spelling("linear", "keras.layers.Dense", tensors)


def _einsum_dense(layer: Any, x: Any, _: Any) -> Spelling | None:
    found = _einsum(layer.equation, x, layer._kernel, api="keras.layers.EinsumDense")
    if found is None or layer.bias is None:
        return found
    outputs = layer.equation.partition("->")[2]
    if outputs.endswith("..."):
        return None
    # Keras gives the bias an axis of length 1 for each of the others that follows its first.
    labels = outputs[len(outputs) - _rank(layer.bias) :]
    shape = tuple(n for a, n in zip(labels, layer.bias.shape, strict=True) if a in layer.bias_axes)
    tensors: dict[str, tuple[Any, Arrange]] = {**found.tensors, "bias": (layer.bias, lambda bias: bias.reshape(shape))}
    return Spelling(found.op, found.api, tensors, {**found.options, "bias_axes": layer.bias_axes})


def _window_of(layer: Any) -> tuple[Any, ...]:
    return layer.strides, layer.padding, layer.data_format, layer.dilation_rate


def _conv_layer(layer: Any, x: Any, _: Any) -> Spelling | None:
    return _conv(x, layer._kernel, *_window_of(layer), layer.bias)  # type: ignore[call-arg]


def _depthwise_layer(layer: Any, x: Any, _: Any) -> Spelling:
    return _depthwise(x, layer.kernel, *_window_of(layer), layer.bias, f"keras.layers.{type(layer).__name__}")  # type: ignore[call-arg]


def _separable_layer(layer: Any, x: Any, _: Any) -> Spelling:
    images = _images(layer.data_format)
    tensors = {
        "x": (x, images),
        "depthwise_weight": (layer.depthwise_kernel, _depthwise_kernel),
        "pointwise_weight": (layer.pointwise_kernel, _kernel),
        "bias": (layer.bias, SAME),
    }
    options = _window(layer.rank, layer.strides, layer.padding, layer.dilation_rate)
    return Spelling("separable_conv", f"keras.layers.{type(layer).__name__}", tensors, options, images)


def _embedding(layer: Any, x: Any, _: Any) -> Spelling | None:
    """Keras counts a negative index from the end."""
    tensors = {"x": (x, SAME), "weight": (layer._embeddings, SAME)}
    negative = (keras.ops.convert_to_numpy(x) < 0).any()
    return None if negative else Spelling("embedding", "keras.layers.Embedding", tensors, indices="x")


def _layer_norm(layer: Any, x: Any, _: Any) -> Spelling | None:
    api, tensors = "keras.layers.LayerNormalization", {"weight": layer.gamma, "bias": layer.beta}
    return None if layer.rms_scaling else _trailing_norm("layer_norm", api, x, layer.axis, layer.epsilon, **tensors)


def _rms_norm(layer: Any, x: Any, _: Any) -> Spelling | None:
    return _trailing_norm("rms_norm", "keras.layers.RMSNormalization", x, layer.axis, layer.epsilon, weight=layer.scale)


def _batch_norm(layer: Any, x: Any, options: Mapping[str, Any]) -> Spelling | None:
    training = bool(options.get("training") and layer.trainable)
    if layer.axis % _rank(x) == 0 or (
        training and (options.get("mask") is not None or getattr(layer, "renorm", False))
    ):
        return None
    images = _channels_from(layer.axis)
    named = {"running_mean": layer.moving_mean, "running_var": layer.moving_variance}
    named |= {"weight": layer.gamma, "bias": layer.beta}
    tensors = {"x": (x, images), **{name: (one, SAME) for name, one in named.items()}}
    own = {"training": training, "momentum": 1 - layer.momentum, "eps": layer.epsilon, "unbiased": False}
    return Spelling("batch_norm", "keras.layers.BatchNormalization", tensors, own, images, further=2)


def _group_norm(layer: Any, x: Any, options: Mapping[str, Any]) -> Spelling | None:
    if layer.axis % _rank(x) not in (1, _rank(x) - 1) or options.get("mask") is not None:
        return None
    images, groups = _channels_from(layer.axis), x.shape[layer.axis] if layer.groups == -1 else layer.groups
    tensors = {"x": (x, images), "weight": (layer.gamma, SAME), "bias": (layer.beta, SAME)}
    own = {"num_groups": groups, "eps": layer.epsilon}
    return Spelling("group_norm", "keras.layers.GroupNormalization", tensors, own, images)


def _global_average(layer: Any, x: Any, options: Mapping[str, Any]) -> Spelling | None:
    if options.get("mask") is not None:
        return None
    images, api = _images(layer.data_format), f"keras.layers.{type(layer).__name__}"
    own = {"keepdim": bool(layer.keepdims)}
    return Spelling("global_avg_pool", api, {"x": (x, images)}, own, images if layer.keepdims else SAME)


# By their paths in a backend's package. Those with an underscore are in Keras' own `ops.nn`.
FUNCTIONS: dict[str, Callable[..., Spelling | None]] = {
    **{
        f"nn.{name}": _activation(name, f"tf.nn.{name}")
        for name in ("relu", "relu6", "selu", "silu", "sigmoid", "softplus", "softsign", "tanh")
    },
    **{f"nn.{name}": _activation(name, f"keras.ops.nn.{name}") for name in ("hard_sigmoid", "log_sigmoid")},
    **{f"nn.{name}": _activation(name, f"tf.nn.{name}", "dim") for name in ("softmax", "log_softmax")},
    "nn.hard_silu": _activation("hard_swish", "keras.ops.nn.hard_swish"),
    "nn.leaky_relu": _activation("leaky_relu", "tf.nn.leaky_relu", "negative_slope"),
    "nn.celu": _activation("celu", "keras.ops.nn.celu", "alpha"),
    "nn.elu": _elu,
    "nn.gelu": _gelu,
    "nn.conv": _conv,
    "nn.depthwise_conv": _depthwise,
    "nn.max_pool": partial(_pool, "max"),
    "nn.average_pool": partial(_pool, "avg"),
    "nn._layer_normalization": _layer_norm_op,
    "nn._rms_normalization": _rms_norm_op,
    "numpy.tanh": _activation("tanh", "tf.nn.tanh"),
    "numpy.matmul": _matmul,
    "numpy.einsum": _einsum,
}
# They take the layer, its input and the keywords of its `call`, and stand for what comes before its activation.
LAYERS: dict[str, Callable[[Any, Any, Mapping[str, Any]], Spelling | None]] = {
    "Dense": _dense,
    "EinsumDense": _einsum_dense,
    "Embedding": _embedding,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    **{f"Conv{rank}D": _conv_layer for rank in (1, 2, 3)},
    **{f"DepthwiseConv{rank}D": _depthwise_layer for rank in (1, 2)},
    **{f"SeparableConv{rank}D": _separable_layer for rank in (1, 2)},
    **{f"GlobalAveragePooling{rank}D": _global_average for rank in (1, 2, 3)},
}
