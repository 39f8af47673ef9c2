"""Normalization in Flux. Its layers take their arrays only by position, in the order of their fields."""

import math
from typing import Any

from ..binding import binding, require
from .program import Array, Code, Program, dtype_of, julia, or_false, reduced_axes, typed

AFFINE = {"weight": "γ", "bias": "β"}
MACHINE_EPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
FIELDS = "identity, $bias, $weight, $running_mean, $running_var, $eps, $momentum, $affine, $tracks, $active, $channels"


def _by_channel(layer: str, x: Array, eps: float, momentum: float, active: bool, **arrays: Any) -> Program:
    affine, tracks = arrays["weight"] is not None, arrays["running_mean"] is not None
    require(affine == (arrays["bias"] is not None), "it has both a weight and a bias, or neither")
    require(tracks == (arrays["running_var"] is not None), "it has both running statistics, or neither")
    settings = {"eps": typed(eps, x, "float32"), "momentum": typed(momentum, x, "float32"), "active": active}
    values = {**arrays, **settings, "affine": affine, "tracks": tracks, "channels": Code("size(x, ndims(x) - 1)")}
    program = julia("layer($x)", layer=layer, fields=AFFINE, x=x, **values)
    return program.having(state=("μ", "σ²"), picks=(0, 1, 2)) if tracks else program


@binding("batch_norm", api="Flux.BatchNorm", note="unless its mode is set, it trains inside a pullback and only there")
def batch_norm(
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Program:
    require(unbiased or not training or running_var is None, "the running variance is always unbiased")
    arrays = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    return _by_channel(f"Flux.BatchNorm({FIELDS})", x, eps, momentum, training, **arrays)


@binding("instance_norm", api="Flux.InstanceNorm")
def instance_norm(
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    *,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Program:
    arrays = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    return _by_channel(f"Flux.InstanceNorm({FIELDS})", x, eps, momentum, use_input_stats, **arrays)


@binding("group_norm", api="Flux.GroupNorm")
def group_norm(
    x: Array, weight: Array | None, bias: Array | None, *, num_groups: int, eps: float, interleaved: bool
) -> Program:
    require(not interleaved, "a group is a run of neighbouring channels")
    arrays = {"running_mean": None, "running_var": None, "weight": weight, "bias": bias, "groups": num_groups}
    return _by_channel(f"Flux.GroupNorm($groups, {FIELDS})", x, eps, 0.1, True, **arrays)


@binding("layer_norm", api="Flux.LayerNorm", defaults={"eps": 1e-10}, note="it squares its eps, which is 1e-5")
def layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, normalized_shape: tuple[int, ...] | None, eps: float
) -> Program:
    require(weight is not None or bias is None, "a bias needs a weight")
    scale = "identity" if weight is None else "Flux.Scale($weight, $bias)"
    layer = f"Flux.LayerNorm(identity, {scale}, $eps, size($x)[1:$axes], $affine)"
    values = {"eps": typed(math.sqrt(eps), x, "float32"), "axes": len(normalized_shape or (1,))}
    fields = {"weight": "diag.scale", "bias": "diag.bias"}
    arrays = {"x": x, "weight": weight, "bias": or_false(bias)}
    return julia("layer($x)", layer=layer, fields=fields, affine=weight is not None, **arrays, **values)


@binding(
    "standardize", api="Flux.normalise", defaults={"dim": 0, "eps": 1e-10}, note="it squares its eps, which is 1e-5"
)
def standardize(
    x: Array, mean: Array | None, variance: Array | None, mask: Array | None, *, dim: int | tuple[int, ...], eps: float
) -> Program:
    require(mean is None and variance is None and mask is None, "it takes no statistics and no mask")
    dims = reduced_axes(dim, x)
    call = "Flux.normalise($x; dims=$dims, eps=$eps)"
    return julia(call, x=x, dims=dims[0] if len(dims) == 1 else dims, eps=math.sqrt(eps))


@binding("weight_norm", api="Flux.WeightNorm", note="its dims are those of the norm, and its eps is that of the dtype")
def weight_norm(x: Array, gain: Array | None, *, dim: int | None, eps: float) -> Program:
    require(gain is not None, "there is always a gain")
    assert gain is not None
    require(eps == MACHINE_EPS.get(dtype_of(gain)), "eps is that of the gain's dtype")
    others = [other for other in range(x.ndim) if dim is None or other != dim % x.ndim]
    spread = gain.reshape([1 if other in others else length for other, length in enumerate(x.shape)])
    layer, fields = "Flux.WeightNorm(Flux.Scale($x, false), $gain, :scale, $dims)", {"x": "layer.scale", "gain": "g"}
    call = "Flux.reparametrize(layer).scale"
    return julia(call, layer=layer, fields=fields, x=x, gain=spread, dims=reduced_axes(others, x))
