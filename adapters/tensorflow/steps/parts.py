"""Fused ops in terms of plainer ones. Those work in float64, so that no part overflows where the kernel does not."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..eager_ops import EagerOp, current, watched_by
from .einsum import einsum

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_TRANSPOSES = (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))


def parts_of(op: EagerOp) -> Callable[..., Sequence[Any]] | None:
    if any(op.attrs.get(attr) for pair in _TRANSPOSES for attr in pair) and op.name.startswith(("MatMul", "BatchMat")):
        return functools.partial(_product, op)
    if op.name in _IN_OWN_DTYPE:
        return lambda *inputs: [_IN_OWN_DTYPE[op.name](op, *inputs)]
    if op.name in _WIDENED and tf.as_dtype(op.attrs["T"]).is_floating:
        return functools.partial(_widened, op)
    return None


def _widened(op: EagerOp, *inputs: Any) -> list[Any]:
    results = _WIDENED[op.name](op, *(tf.cast(x, tf.float64) if x.dtype.is_floating else x for x in inputs))
    dtypes = [op.attrs[one.type_attr] if one.type_attr else one.type for one in op.definition.output_arg]
    return [tf.cast(y, tf.as_dtype(dtype)) for y, dtype in zip(tf.nest.flatten(results), dtypes, strict=True)]


def _product(op: EagerOp, *operands: Any) -> list[Any]:
    def turned(x: Any, transpose: str, adjoint: str) -> Any:
        flipped = op.attrs.get(transpose) or op.attrs.get(adjoint)
        return tf.linalg.matrix_transpose(x, conjugate=bool(op.attrs.get(adjoint))) if flipped else x

    return [tf.matmul(*(turned(x, *attrs) for x, attrs in zip(operands, _TRANSPOSES, strict=True)))]


def _channel(op: EagerOp, x: Any) -> int:
    return 1 if op.text("data_format").startswith("NC") else int(x.shape.rank) - 1


def _others(op: EagerOp, x: Any) -> list[int]:
    return [axis for axis in range(x.shape.rank) if axis != _channel(op, x)]


def _spread(op: EagerOp, x: Any, channels: Any) -> Any:
    after = x.shape.rank - 1 - _channel(op, x)
    return tf.reshape(channels, [-1] + [1] * after) if after else channels


def _bias_add(op: EagerOp, x: Any, bias: Any) -> Any:
    if x.shape.rank < 2 or bias.shape != [x.shape[_channel(op, x)]]:
        raise ValueError(f"a bias of shape {bias.shape} does not fit a tensor of shape {x.shape}")
    return x + _spread(op, x, bias)


def _mean(op: EagerOp, x: Any, axes: Any) -> Any:
    total = tf.reduce_sum(x, axes, keepdims=op.attrs["keep_dims"])
    return total / (x.shape.num_elements() // max(total.shape.num_elements(), 1))


def _shifted(x: Any) -> Any:
    return x - tf.reduce_max(x, -1, keepdims=True)


def _softmax(op: EagerOp, x: Any) -> Any:
    powers = tf.exp(_shifted(x))
    return powers / tf.reduce_sum(powers, -1, keepdims=True)


def _log_softmax(op: EagerOp, x: Any) -> Any:
    return (shifted := _shifted(x)) - tf.math.log(tf.reduce_sum(tf.exp(shifted), -1, keepdims=True))


def _cross_entropy(op: EagerOp, x: Any, labels: Any) -> Any:
    """The loss and its gradient."""
    logs = _log_softmax(op, x)
    if not labels.dtype.is_floating:
        labels = tf.one_hot(labels, x.shape[-1], dtype=x.dtype)
        logs = tf.where(labels > 0, logs, 0)
    return -tf.reduce_sum(labels * logs, -1), _softmax(op, x) - labels


def _elu(x: Any, alpha: float = 1) -> Any:
    below = tf.math.expm1(tf.minimum(x, 0))
    return tf.where(x < 0, below if alpha == 1 else alpha * below, x)


def _batch_norm(op: EagerOp, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
    """The gradient gets the statistics that were used as the fourth and fifth results."""
    running = mean, variance
    if op.attrs["is_training"]:
        mean = tf.reduce_mean(x, _others(op, x))
        variance = tf.reduce_mean(tf.square(x - _spread(op, x, mean)), _others(op, x))
        count, new = x.shape.num_elements() // scale.shape[0], op.attrs["exponential_avg_factor"]
        batch = mean, variance * (count / max(count - 1, 1))
        running = batch if new == 1 else tuple((1 - new) * a + new * b for a, b in zip(running, batch, strict=True))
    factor = tf.math.rsqrt(variance + op.attrs["epsilon"]) * scale
    y = (x - _spread(op, x, mean)) * _spread(op, x, factor) + _spread(op, x, offset)
    return y, *running, mean, variance, tf.zeros([], x.dtype)


def _batch_norm_gradient(op: EagerOp, dy: Any, x: Any, scale: Any, mean: Any, variance: Any, _: Any) -> Any:
    axes, inverse = _others(op, x), tf.math.rsqrt(variance + op.attrs["epsilon"])
    normal = (x - _spread(op, x, mean)) * _spread(op, x, inverse)
    dscale, doffset = tf.reduce_sum(dy * normal, axes), tf.reduce_sum(dy, axes)
    if op.attrs["is_training"]:
        count = x.shape.num_elements() // scale.shape[0]
        dy = dy - _spread(op, x, doffset / count) - normal * _spread(op, x, dscale / count)
    return dy * _spread(op, x, scale * inverse), dscale, doffset, tf.zeros([0], x.dtype), tf.zeros([0], x.dtype)


def _interpolation(op: EagerOp, old: int, new: int) -> Any:
    """The (new, old) weights along one axis. They are the kernel's own, since it rounds its coordinates to float32."""
    options = {name: op.attrs[name] for name in ("align_corners", "half_pixel_centers")}
    with watched_by(None):
        resized = tf.raw_ops.ResizeBilinear(images=tf.eye(old)[None, :, None], size=[new, 1], **options)
        return resized.numpy()[0, :, 0].astype(np.float64)


def _resize(op: EagerOp, x: Any, size: Any) -> Any:
    for axis in (2, 1):
        weights = _interpolation(op, x.shape[axis], int(size.numpy()[axis - 1]))
        lower = (weights != 0).argmax(axis=1)
        upper = np.minimum(lower + 1, x.shape[axis] - 1)
        share = np.where(upper > lower, weights[np.arange(len(weights)), upper], 0).reshape(-1, *[1] * (3 - axis))
        first = tf.gather(x, lower, axis=axis)
        x = first + (tf.gather(x, upper, axis=axis) - first) * share
    return x


def _resize_gradient(op: EagerOp, dy: Any, x: Any) -> Any:
    rows, columns = (tf.constant(_interpolation(op, x.shape[axis], dy.shape[axis])) for axis in (1, 2))
    return einsum("nhjc,jw->nhwc", einsum("nijc,ih->nhjc", dy, rows), columns)


def _max_pool_gradient(op: EagerOp, x: Any, _: Any, dy: Any) -> Any:
    """A choice, and then a sum where windows overlap."""
    writer = current()
    with watched_by(None):
        (taps,) = writer.executes(EagerOp("LargestTap", op.attrs), [x], None)
        return writer.executes(EagerOp("ToTaps", op.attrs), [tf.constant(x.shape), taps, dy], None)[0]


# These are as exact as one step, or sums whose own dtype the judge must know.
_IN_OWN_DTYPE: dict[str, Callable[..., Any]] = {
    "BiasAdd": _bias_add,
    "BiasAddGrad": lambda op, dy: tf.reduce_sum(dy, _others(op, dy)),
    "AddN": lambda op, *terms: functools.reduce(tf.add, terms),
    "Einsum": lambda op, *operands: einsum(op.text("equation"), *operands),
    "ReluGrad": lambda op, dy, x: tf.where(x > 0, dy, tf.zeros([], dy.dtype)),
    "Relu6Grad": lambda op, dy, x: tf.where((x > 0) & (x < 6), dy, tf.zeros([], dy.dtype)),
    **dict.fromkeys(("MaxPoolGrad", "MaxPool3DGrad"), _max_pool_gradient),
}
_WIDENED: dict[str, Callable[..., Any]] = {
    "Mean": _mean,
    "L2Loss": lambda op, x: tf.reduce_sum(tf.square(x)) / 2,
    "SquaredDifference": lambda op, x, y: tf.square(x - y),
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    **dict.fromkeys(("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"), _cross_entropy),
    "LeakyRelu": lambda op, x: tf.where(x > 0, x, op.attrs["alpha"] * x),
    "LeakyReluGrad": lambda op, dy, x: tf.where(x > 0, dy, op.attrs["alpha"] * dy),
    "Elu": lambda op, x: _elu(x),
    "EluGrad": lambda op, dy, y: tf.where(y < 0, dy * (y + 1), dy),
    "Selu": lambda op, x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "SeluGrad": lambda op, dy, y: dy * tf.where(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "Softsign": lambda op, x: x / (1 + tf.abs(x)),
    "SoftsignGrad": lambda op, dy, x: dy / tf.square(1 + tf.abs(x)),
    "SoftplusGrad": lambda op, dy, x: dy * tf.sigmoid(x),
    "SigmoidGrad": lambda op, y, dy: dy * y * (1 - y),
    "TanhGrad": lambda op, y, dy: dy * (1 - y * y),
    "SqrtGrad": lambda op, y, dy: 0.5 * dy / y,
    "RsqrtGrad": lambda op, y, dy: -0.5 * dy * y * (y * y),
    **dict.fromkeys(("ReciprocalGrad", "InvGrad"), lambda op, y, dy: -dy * y * y),
    "FusedBatchNormV3": _batch_norm,
    "FusedBatchNormGradV3": _batch_norm_gradient,
    "ResizeBilinear": _resize,
    "ResizeBilinearGrad": _resize_gradient,
}
