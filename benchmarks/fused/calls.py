"""Call a function of either framework on NumPy inputs, without layerdiff."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fused.examples import Draw
from fused.function import Function, Fused


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def native(framework: str, value: Any, dtype: str = "float32") -> Any:
    """An array as the framework's tensor, in `dtype` if it is a float. Anything else is left as it is."""
    if not isinstance(value, np.ndarray):
        return value
    if framework == "torch":
        return torch.tensor(value, dtype=getattr(torch, dtype) if is_float(value) else None)
    import jax.numpy as jnp

    return jnp.asarray(value, dtype if is_float(value) else None)


def variant(function: Fused, which: str) -> Function:
    """One of the twins, or "faulty"."""
    if which != "compiled":
        return getattr(function, which)
    if function.framework == "torch":
        torch.compiler.reset()
        torch._dynamo.config.recompile_limit = 256  # past it torch runs eagerly, and a check soon needs the default 8
        return torch.compile(function.reference)
    return _jitted(function.reference, function.inputs(Draw(0)))


def _jitted(call: Function, inputs: Sequence[Any]) -> Function:
    import jax

    return jax.jit(call, static_argnums=[i for i, value in enumerate(inputs) if not isinstance(value, np.ndarray)])


def results(
    function: Fused, call: Function, inputs: Sequence[Any], dtype: str, *, transposed: bool = False
) -> list[torch.Tensor]:
    """The outputs, then the gradient of each float input. `transposed` reverses the strides of torch's tensors."""
    if function.framework == "torch":
        return _torch_results(call, inputs, dtype, function.gradients, transposed)
    return _jax_results(call, inputs, dtype, function.gradients)


def _cotangents(outputs: Sequence[Any]) -> list[np.ndarray]:
    """Sixteenths, which every dtype holds exactly, and none of them zero."""
    draw = Draw(1)
    return [np.asarray((np.floor(draw.normal(*output.shape) * 8) + 0.5) / 8) for output in outputs]


def _several(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _torch_results(
    call: Function, inputs: Sequence[Any], dtype: str, gradients: bool, transposed: bool
) -> list[torch.Tensor]:
    def tensor(value: Any) -> Any:
        value = native("torch", value, dtype)
        if transposed and torch.is_tensor(value):
            axes = tuple(reversed(range(value.ndim)))
            return value.permute(axes).contiguous().permute(axes)
        return value

    args = [tensor(value) for value in inputs]
    primals = [arg.requires_grad_(gradients) for arg, value in zip(args, inputs, strict=True) if is_float(value)]
    outputs = _several(call(*args))
    if gradients:
        cotangents = [tensor(dy) for dy in _cotangents(outputs)]
        outputs += torch.autograd.grad(outputs, primals, cotangents, materialize_grads=True)
    return [output.detach() for output in outputs]


def _jax_results(call: Function, inputs: Sequence[Any], dtype: str, gradients: bool) -> list[torch.Tensor]:
    import jax

    def both(*args: Any) -> tuple[Any, ...]:
        def of_floats(floats: dict[int, Any]) -> tuple[Any, ...]:
            return _several(call(*(floats.get(i, arg) for i, arg in enumerate(args))))

        if not gradients:
            return of_floats({})
        outputs, pullback = jax.vjp(of_floats, {i: arg for i, arg in enumerate(args) if is_float(inputs[i])})
        cotangents = (dy.astype(y.dtype) for dy, y in zip(_cotangents(outputs), outputs, strict=True))
        return (*outputs, *pullback(tuple(cotangents))[0].values())

    # Step by step is how a test would call it. In float64 that changes nothing, and one compilation is faster.
    exact = dtype == "float64"
    with jax.enable_x64(exact):
        arrays = (_jitted(both, inputs) if exact else both)(*(native("jax", value, dtype) for value in inputs))
    return [torch.tensor(np.asarray(a, np.float64), dtype=getattr(torch, a.dtype.name)) for a in arrays]
