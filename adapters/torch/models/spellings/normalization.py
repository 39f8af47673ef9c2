"""Calls of normalisation layers."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .readers import F, Moved, Spelt, along_axis, reads, reshaped, sizes


def _shape(normalized_shape: Any) -> tuple[int, ...]:
    return tuple(int(size) for size in np.atleast_1d(normalized_shape))


def _with_statistics(updated: bool) -> tuple[Moved | None, ...]:
    return (Moved(0), Moved(1), Moved(2)) if updated else (Moved(0), None, None)


@reads("F.layer_norm layer_norm")
def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn_enable: Any = True
) -> Spelt:
    options = {"normalized_shape": _shape(normalized_shape), "eps": float(eps)}
    return Spelt("layer_norm", F + "layer_norm", {"x": input, "weight": weight, "bias": bias}, options)


@reads("F.rms_norm rms_norm")
def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Spelt | None:
    if eps is None:
        if input.element_size() == 2 and torch.__version__ < "2.9":  # releases differ on whose epsilon 16 bits get
            return None
        eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps
    options = {"normalized_shape": _shape(normalized_shape), "eps": float(eps)}
    return Spelt("rms_norm", F + "rms_norm", {"x": input, "weight": weight}, options)


@reads("F.group_norm group_norm")
def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn_enabled: bool = True
) -> Spelt:
    options = {"num_groups": num_groups, "eps": float(eps)}
    return Spelt("group_norm", F + "group_norm", {"x": input, "weight": weight, "bias": bias}, options)


@reads("F.batch_norm")
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Spelt:
    tensors = {"x": input, "running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    updated = bool(training) and running_mean is not None
    options = {"training": bool(training), "eps": float(eps)} | ({"momentum": float(momentum)} if updated else {})
    return Spelt("batch_norm", F + "batch_norm", tensors, options, _with_statistics(updated))


@reads("F.instance_norm")
def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Spelt:
    like = batch_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)
    options = {"use_input_stats" if name == "training" else name: option for name, option in like.options.items()}
    return Spelt("instance_norm", F + "instance_norm", like.tensors, options, like.outputs)


@reads("batch_norm")
def native_batch_norm(
    input: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Spelt:
    return batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


@reads("instance_norm")
def native_instance_norm(
    input: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Spelt:
    return instance_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)


@reads("F.local_response_norm")
def local_response_norm(input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Spelt:
    options = {"size": size, "alpha": float(alpha), "beta": float(beta), "k": float(k)}
    return Spelt("local_response_norm", F + "local_response_norm", {"x": input}, options)


@reads("F.normalize")
def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Spelt:
    options = {"p": float(p), "dim": sizes(dim), "eps": float(eps)}
    if isinstance(options["dim"], int):
        return along_axis("lp_normalize", F + "normalize", input, options)
    axes = tuple(range(input.ndim) if options["dim"] is None else map(int, dim))

    def joined(array: Any) -> Any:
        moved = np.moveaxis(array, axes, range(-len(axes), 0))
        return moved.reshape(*moved.shape[: moved.ndim - len(axes)], -1)

    tensors, outputs = {"x": Moved(input, joined)}, (Moved(0, joined),)
    return Spelt("lp_normalize", F + "normalize", tensors, {**options, "dim": -1}, outputs)


@reads("_weight_norm")
def weight_norm(v: Any, g: Any, dim: int = 0) -> Spelt | None:
    """Here a dim of -1 stands for all axes."""
    whole = dim == -1
    if not whole and g.shape != tuple(size if axis == dim % v.ndim else 1 for axis, size in enumerate(v.shape)):
        return None
    tensors = {"x": v, "gain": Moved(g, reshaped() if whole else np.ravel)}
    return Spelt("weight_norm", "torch.nn.utils.parametrizations.weight_norm", tensors, {"dim": None if whole else dim})


@reads("var_mean")
def var_mean(
    input: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Spelt:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    options = {"dim": sizes(dim), "correction": int(unbiased) if correction is None else correction, "keepdim": keepdim}
    return along_axis("moments", "torch.var_mean", input, options, results=(1, 0))
