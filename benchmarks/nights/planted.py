"""Regressions, each planted in one function of torch. A target's process loads this file as its `sitecustomize`."""

import os
import signal
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Function = Callable[..., Any]
PLANTED: dict[str, tuple[str, str, Function]] = {}  # by name: the op, torch's name for it, and the changed function


def planted(op: str, name: str = "") -> Callable[[Function], Function]:
    """The function gets torch's own as its first argument."""

    def register(changed: Function) -> Function:
        PLANTED[changed.__name__] = op, name or op, changed
        return changed

    return register


def with_gradient_times(y: torch.Tensor, factor: float) -> torch.Tensor:
    if y.requires_grad:
        y = y.clone()
        y.register_hook(lambda dy: dy * factor)
    return y


# The first ten are in ops that have a major defect in the shipped file.


@planted("embedding")
def padding_row_is_trained(own: Function, x: Any, weight: Any, **options: Any) -> Any:
    return own(x, weight, **{**options, "padding_idx": None})


@planted("embedding")
def bfloat16_gradient_doubles(own: Function, x: Any, weight: Any, **options: Any) -> Any:
    return with_gradient_times(own(x, weight, **options), 2 if weight.dtype == torch.bfloat16 else 1)


@planted("layer_norm")
def eps_is_ignored(own: Function, *tensors: Any, eps: float) -> Any:
    return own(*tensors)


@planted("layer_norm")
def variance_in_one_pass(own: Function, x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    if x.dtype != torch.float32 or weight is not None or bias is not None:
        return own(x, shape, weight, bias, eps=eps)
    axes = tuple(range(-len(shape), 0))
    mean = x.mean(axes, keepdim=True)
    return (x - mean) * torch.rsqrt((x * x).mean(axes, keepdim=True) - mean * mean + eps)


@planted("batch_norm")
def statistics_are_not_updated(own: Function, x: Any, mean: Any, variance: Any, *rest: Any, **options: Any) -> Any:
    return own(x, *(None if kept is None else kept.clone() for kept in (mean, variance)), *rest, **options)


@planted("batch_norm")
def strides_are_ignored(own: Function, x: Any, *rest: Any, **options: Any) -> Any:
    dense = x.is_contiguous() or 0 in x.stride() or not x.numel()
    return own(x if dense else x.as_strided(x.shape, x.contiguous().stride()), *rest, **options)


@planted("huber_loss")
def known_exception_spreads(own: Function, x: Any, target: Any, **options: Any) -> Any:
    return own(x, target.float() if x.dtype == torch.float16 else target, **options)


@planted("mse_loss")
def sum_in_16_bits(own: Function, x: Any, target: Any, **options: Any) -> Any:
    if x.dtype != torch.float16 or options["reduction"] != "mean":
        return own(x, target, **options)
    return own(x, target, **{**options, "reduction": "none"}).sum() / x.numel()


@planted("mse_loss")
def kernel_is_gone(own: Function, x: Any, *rest: Any, **options: Any) -> Any:
    if x.dtype == torch.bfloat16:
        raise RuntimeError("\"mse_cpu\" not implemented for 'BFloat16'")
    return own(x, *rest, **options)


@planted("hard_sigmoid", "hardsigmoid")
def known_error_grows(own: Function, x: Any) -> Any:
    return with_gradient_times(own(x), 1.0001 if x.dtype == torch.float64 else 1)


@planted("relu")
def nan_is_lost(own: Function, x: Any) -> Any:
    return torch.where(x > 0, x, 0)


@planted("relu")
def input_is_overwritten(own: Function, x: Any) -> Any:
    return own(x, inplace=not x.requires_grad and x.is_contiguous())


@planted("softmax")
def maximum_is_not_subtracted(own: Function, x: Any, dim: int) -> Any:
    return x.exp() / x.exp().sum(dim, keepdim=True) if x.dtype == torch.float32 else own(x, dim=dim)


@planted("softmax")
def result_is_float32(own: Function, x: Any, dim: int) -> Any:
    return own(x.float() if x.dtype == torch.float16 else x, dim=dim)


@planted("gelu")
def tanh_form(own: Function, x: Any, **options: Any) -> Any:
    return own(x, approximate="tanh")


@planted("silu")
def float64_goes_through_float32(own: Function, x: Any) -> Any:
    return own(x.float()).double() if x.dtype == torch.float64 else own(x)


@planted("tanh")
def last_lane_is_dropped(own: Function, x: Any) -> Any:
    kept = torch.arange(x.numel()).reshape(x.shape) < x.numel() // 16 * 16
    return own(x) * kept if x.numel() > 32 else own(x)


@planted("max_pool2d")
def ceil_mode_is_ignored(own: Function, *tensors: Any, **options: Any) -> Any:
    return own(*tensors, **{**options, "ceil_mode": False})


@planted("linear")
def bias_gets_no_gradient(own: Function, x: Any, weight: Any, bias: Any = None) -> Any:
    return own(x, weight, None if bias is None else bias.detach())


@planted("avg_pool2d")
def unbatched_input_crashes(own: Function, x: Any, *rest: Any, **options: Any) -> Any:
    if x.dim() == 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    return own(x, *rest, **options)


if chosen := os.environ.get("PLANTED"):
    _, function, broken = PLANTED[chosen]
    sound = getattr(F, function)
    setattr(F, function, lambda *tensors, **options: broken(sound, *tensors, **options))
