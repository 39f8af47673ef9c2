"""Linear layers in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, holding, layer_dtype


@binding("linear", api="keras.layers.Dense", note="the kernel is (in, out)")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    require(x.ndim >= 2, "the input needs a batch axis")
    dtype = layer_dtype(x, weight, bias)
    layer = keras.layers.Dense(weight.shape[0], use_bias=bias is not None, kernel_initializer="zeros", dtype=dtype)
    layer.build(x.shape)
    return call_with(layer, [keras.ops.transpose(weight), bias], x)


@binding(
    "lora_linear",
    api="keras.layers.Dense",
    note="all three matrices are (in, out), and the scale is lora_alpha / lora_rank",
    precision="float32",  # in which it stores the low-rank factors on purpose
)
def lora_linear(x: Any, weight: Any, lora_a: Any, lora_b: Any, bias: Any, *, scale: float) -> Any:
    require(x.ndim >= 2, "the input needs a batch axis")
    dtype = layer_dtype(x, weight, lora_a, lora_b, bias)
    layer = keras.layers.Dense(weight.shape[0], use_bias=bias is not None, kernel_initializer="zeros", dtype=dtype)
    layer.build(x.shape)
    layer.enable_lora(lora_a.shape[0], lora_alpha=scale * lora_a.shape[0], a_initializer="zeros")
    low_rank = [keras.ops.transpose(lora_a), keras.ops.transpose(lora_b)]
    variables = layer.trainable_variables + layer.non_trainable_variables  # the kernel itself is frozen
    with holding(variables, [bias, *low_rank, keras.ops.transpose(weight)]):
        y = layer(x)
    return y  # noqa: RET504 (a binding ends with its only return)


def sample_shape(equation: str, x_shape: Any, weight_shape: Any) -> tuple[int, ...]:
    """The output's shape as EinsumDense wants it: without the batch axis, or those that `...` stands for."""
    inputs, weights, outputs = equation.replace("->", ",").split(",")
    named = inputs.strip(".")
    sizes = dict(zip(weights, weight_shape, strict=True))
    sizes.update(zip(named, x_shape[-len(named) :] if inputs.startswith("...") else x_shape, strict=False))
    return tuple(sizes[label] for label in (outputs[3:] if outputs.startswith("...") else outputs[1:].strip(".")))


def weight_axes(equation: str) -> str:
    """The labels that the weight gives to the output."""
    _, weights, outputs = equation.replace("->", ",").split(",")
    return "".join(label for label in outputs if label in weights)


@binding("einsum_dense", api="keras.layers.EinsumDense", note="there is a bias only if bias_axes is given")
def einsum_dense(x: Any, weight: Any, bias: Any, *, equation: str, bias_axes: str | None) -> Any:
    require(not equation.startswith("...") or x.ndim > equation.index(",") - 3, "the input needs a batch axis")
    axes = None if bias is None else bias_axes or weight_axes(equation)
    require(axes != "", "a bias needs an axis")
    shape = sample_shape(equation, x.shape, weight.shape)
    dtype = layer_dtype(x, weight, bias)
    layer = keras.layers.EinsumDense(equation, shape, bias_axes=axes, kernel_initializer="zeros", dtype=dtype)
    layer.build(x.shape)
    return call_with(layer, [weight, None if bias is None else keras.ops.reshape(bias, layer.bias.shape)], x)


@binding("batched_matmul", api="keras.ops.matmul")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    a = keras.ops.swapaxes(x, -1, -2) if transpose_x else x
    b = keras.ops.swapaxes(other, -1, -2) if transpose_other else other
    return keras.ops.matmul(a, b)
