"""Scaling vectors and weights to a norm of 1, in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


def holder(like: Any) -> Any:
    """A module with a weight for torch to reparametrise. Our tensors then take the place of what it stores."""
    module = torch.nn.Identity()
    module.weight = torch.nn.Parameter(torch.ones_like(like))
    return module


# Registering makes a new class each time, and torch.compile would compile again for each.
@torch._disable_dynamo  # type: ignore[untyped-decorator]
def parametrization(register: Any, like: Any, **options: Any) -> Any:
    return register(holder(like), **options).parametrizations.weight[0]


@binding("lp_normalize", api="torch.nn.functional.normalize")
def lp_normalize(x: Any, *, p: float, dim: int, eps: float) -> Any:
    return F.normalize(x, p=p, dim=dim, eps=eps)


@binding(
    "weight_norm",
    api="torch.nn.utils.parametrizations.weight_norm",
    note="the gain has the weight's rank, and dim=-1 means None, not the last axis",
)
def weight_norm(x: Any, gain: Any, *, dim: int | None, eps: float) -> Any:
    require(gain is not None, "there is always a gain")
    require(eps == 0, "there is no eps")
    axis = None if dim is None else dim % x.ndim
    layer = parametrization(torch.nn.utils.parametrizations.weight_norm, x, dim=axis)
    shape = () if axis is None else tuple(size if i == axis else 1 for i, size in enumerate(x.shape))
    return layer(gain.reshape(shape), x)


@binding(
    "spectral_norm",
    api="torch.nn.utils.parametrizations.spectral_norm",
    defaults={"u_first": True},
    note="dim defaults to 1 for transposed convolutions",
)
def spectral_norm(
    x: Any,
    u: Any,
    v: Any,
    *,
    n_power_iterations: int,
    eps: float,
    dim: int,
    training: bool,
    u_first: bool,
    add_eps: bool,
) -> Any:
    require(v is not None and not add_eps, "it keeps v, and eps is a floor")
    require(u_first or not training, "it updates u first")
    layer = parametrization(
        torch.nn.utils.parametrizations.spectral_norm, x, n_power_iterations=n_power_iterations, eps=eps, dim=dim
    )
    layer.train(training)
    layer._u, layer._v = u.clone(), v.clone()  # updated in place, by design
    y = layer(x)
    return y, layer._u, layer._v


@binding("spectral_norm", api="torch.nn.utils.spectral_norm", note="dim defaults to 1 for transposed convolutions")
def spectral_norm_by_hook(
    x: Any,
    u: Any,
    v: Any,
    *,
    n_power_iterations: int,
    eps: float,
    dim: int,
    training: bool,
    u_first: bool,
    add_eps: bool,
) -> Any:
    require(v is not None and not add_eps, "it keeps v, and eps is a floor")
    require(not (u_first and training), "it updates v first")
    module = torch.nn.utils.spectral_norm(holder(x), n_power_iterations=n_power_iterations, eps=eps, dim=dim % x.ndim)
    state = {"weight_orig": x, "weight_u": u.clone(), "weight_v": v.clone()}
    torch.func.functional_call(module.train(training), state, x)
    return module.weight, state["weight_u"], state["weight_v"]
