"""What every fused kernel does around its formula: load into float32, and store in the input's dtype."""

from collections.abc import Iterator, Sequence
from functools import wraps
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from fused.function import Function


def wide(value: Any) -> Any:
    """At least float32, so that a twin can still be compared with its reference in float64."""
    return value.to(torch.promote_types(value.dtype, torch.float32)) if _is_float(value) else value


def tiles(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def as_if_contiguous(x: torch.Tensor) -> torch.Tensor:
    """What a kernel reads when it takes the pointer and ignores the strides."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def _is_float(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def _stored(outputs: Any, args: Sequence[Any]) -> Any:
    if isinstance(outputs, tuple):
        return tuple(_stored(output, args) for output in outputs)
    return outputs.to(next(filter(_is_float, args)).dtype, copy=True)


def in_float32(formula: Function) -> Function:
    """A kernel whose backward pass is left to autograd."""

    @wraps(formula)
    def kernel(*args: Any) -> Any:
        return _stored(formula(*map(wide, args)), args)

    return kernel


def by_hand(rule: Function) -> Function:
    """A kernel from a rule that returns its outputs and a pullback, which gives one gradient per float tensor."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Any) -> Any:
            with torch.autocast(next(filter(_is_float, args)).device.type, enabled=False):
                outputs, ctx.pullback = rule(*map(wide, args))
            ctx.dtypes = [arg.dtype if _is_float(arg) else None for arg in args]
            return _stored(outputs, args)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, *cotangents: Any) -> Any:
            gradients = iter(ctx.pullback(*map(wide, cotangents)))
            return tuple(None if dtype is None else next(gradients).to(dtype) for dtype in ctx.dtypes)

    @wraps(rule)
    def kernel(*args: Any) -> Any:
        return Kernel.apply(*args)

    return kernel
