"""Linear maps in jax and flax."""

from typing import Any

import jax
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


@binding("linear", api="flax.nnx.Linear", note="the kernel is (in, out)")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    layer = nnx.Linear(
        weight.shape[1],
        weight.shape[0],
        use_bias=bias is not None,
        dtype=compute_dtype(),
        param_dtype=weight.dtype,
        kernel_init=lambda *_: weight.T,
        bias_init=lambda *_: bias,
        rngs=nnx.Rngs(0),
    )
    return layer(x)


@binding("lora_linear", api="flax.nnx.LoRALinear", note="all three matrices are (in, out)")
def lora_linear(x: Any, weight: Any, lora_a: Any, lora_b: Any, bias: Any, *, scale: float) -> Any:
    require(scale == 1, "the update is not scaled")
    layer = nnx.LoRALinear(
        weight.shape[1],
        weight.shape[0],
        lora_rank=lora_a.shape[0],
        use_bias=bias is not None,
        dtype=compute_dtype(),
        param_dtype=weight.dtype,
        lora_dtype=compute_dtype(),
        lora_param_dtype=lora_a.dtype,
        kernel_init=lambda *_: weight.T,
        bias_init=lambda *_: bias,
        a_initializer=lambda *_: lora_a.T,
        b_initializer=lambda *_: lora_b.T,
        rngs=nnx.Rngs(0),
    )
    return layer(x)


@binding("einsum_dense", api="flax.nnx.Einsum")
def einsum_dense(x: Any, weight: Any, bias: Any, *, equation: str, bias_axes: str | None) -> Any:
    require(bias is None or bias_axes is None, "the bias has the axes that the kernel gives to the output")
    layer = nnx.Einsum(
        equation,
        weight.shape,
        None if bias is None else bias.shape,
        dtype=compute_dtype(),
        param_dtype=weight.dtype,
        kernel_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        rngs=nnx.Rngs(0),
    )
    return layer(x)


@binding("batched_matmul", api="jax.lax.batch_matmul")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    require(x.shape[:-2] == other.shape[:-2], "the batch axes are not broadcast")
    a = x.mT if transpose_x else x
    b = other.mT if transpose_other else other
    return jax.lax.batch_matmul(a, b)


@binding("batched_matmul", api="jax.numpy.matmul", back_end=True, settings={"widest": None})
@binding(
    "batched_matmul",
    api="jax.numpy.matmul(preferred_element_type=float32)",
    back_end=True,
    settings={"widest": "float32"},
    returns="float32",
)
def matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool, widest: str | None) -> Any:
    require(
        not widest or max(x.dtype.itemsize, other.dtype.itemsize) <= 4, "the result cannot be narrower than the input"
    )
    a = x.mT if transpose_x else x
    b = other.mT if transpose_other else other
    return jax.numpy.matmul(a, b, preferred_element_type=widest)
