"""Calls of the stock norms and embeddings. linen's are named as nnx's, whose formulas and defects they share."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..libraries import EQUINOX, LINEN, NNX, is_module, package_of
from .spelling import Arguments, Reader, SpeltCall, batched, channels_first


def readers() -> Iterator[tuple[Any, Reader]]:
    in_flax: dict[str, Reader] = {
        "LayerNorm": partial(_trailing_norm, "layer_norm", "LayerNorm"),
        "RMSNorm": partial(_trailing_norm, "rms_norm", "RMSNorm"),
        "BatchNorm": _batch_norm,
        "GroupNorm": _group_norm,
        "Embed": _embed,
    }
    for library in filter(None, map(sys.modules.get, (NNX, LINEN))):
        for kind, reader in in_flax.items():
            yield getattr(library, kind).__call__, partial(_if_plain, reader)
    if equinox := sys.modules.get(EQUINOX):
        yield equinox.nn.LayerNorm.__call__, partial(_equinox_norm, "layer_norm", "LayerNorm")
        yield equinox.nn.RMSNorm.__call__, partial(_equinox_norm, "rms_norm", "RMSNorm")
        yield equinox.nn.GroupNorm.__call__, _equinox_group_norm
        yield equinox.nn.Embedding.__call__, _equinox_embedding


def _if_plain(reader: Reader, a: Arguments) -> SpeltCall | None:
    layer = a["self"]
    if a.get("mask") is not None or getattr(layer, "axis_name", None) is not None:
        return None
    if hasattr(layer, "promote_dtype") and package_of(layer.promote_dtype) != "flax":
        return None
    return reader(a) if getattr(layer, "force_float32_reductions", True) else None


def _variable(layer: Any, name: str, collection: str = "params") -> Any:
    if is_module(layer, NNX):
        return getattr(layer, name)[...]
    return sys.modules[LINEN].meta.unbox(layer.variables[collection][name])


def _affine(layer: Any) -> dict[str, Any]:
    weight = {"weight": _variable(layer, "scale")} if layer.use_scale else {}
    return weight | ({"bias": _variable(layer, "bias")} if getattr(layer, "use_bias", False) else {})


def _route(layer: Any, kind: str) -> tuple[str, tuple[str, str] | None]:
    """The api, and its trade."""
    stable = f"flax.nnx.{kind}(use_fast_variance=False)"
    if not layer.use_fast_variance:
        return stable, None
    return f"flax.nnx.{kind}", None if kind == "RMSNorm" else ("a one-pass variance", stable)


def _trailing_norm(op: str, kind: str, a: Arguments) -> SpeltCall | None:
    layer, x = a["self"], a["x"]
    reduced, features = (sorted(np.atleast_1d(axes) % x.ndim) for axes in (layer.reduction_axes, layer.feature_axes))
    shared, (api, trade) = _affine(layer), _route(layer, kind)
    if reduced != list(range(x.ndim - len(reduced), x.ndim)) or (shared and features != reduced):
        return None
    shape = x.shape[-len(reduced) :]
    options = {"normalized_shape": shape, "eps": layer.epsilon}
    return SpeltCall(op, api, {"x": x}, shared, options, arrange_shared=lambda w: w.reshape(shape), trade=trade)


def _batch_norm(a: Arguments) -> SpeltCall | None:
    layer, x = a["self"], a["x"]
    if not isinstance(layer.axis, int) or x.ndim < 2:
        return None
    training = not (layer.use_running_average if a["use_running_average"] is None else a["use_running_average"])

    def statistics() -> list[Any]:
        return [_variable(layer, name, "batch_stats") for name in ("mean", "var")]

    def arrange(y: Any) -> Any:
        return channels_first(x.ndim - 2)(np.moveaxis(y, layer.axis % x.ndim - x.ndim, -1))

    shared = dict(zip(("running_mean", "running_var"), statistics(), strict=True)) | _affine(layer)
    options = {"training": training, "momentum": 1 - layer.momentum, "eps": layer.epsilon, "unbiased": False}
    api, trade = _route(layer, "BatchNorm")
    updated = statistics if training else lambda: [None, None]
    return SpeltCall("batch_norm", api, {"x": x}, shared, options, arrange, np.asarray, trade, training, updated)


def _group_norm(a: Arguments) -> SpeltCall | None:
    layer, x = a["self"], a["x"]
    if layer.reduction_axes is not None or x.ndim < 2:
        return None
    options = {"num_groups": layer.num_groups or x.shape[-1] // layer.group_size, "eps": layer.epsilon}
    api, trade = _route(layer, "GroupNorm")
    return SpeltCall("group_norm", api, {"x": x}, _affine(layer), options, channels_first(x.ndim - 2), trade=trade)


def _embed(a: Arguments) -> SpeltCall | None:
    return _embedding("flax.nnx.Embed", a["inputs"], _variable(a["self"], "embedding"))


def _equinox_embedding(a: Arguments) -> SpeltCall | None:
    return _embedding("equinox.nn.Embedding", a["x"], a["self"].weight)


def _embedding(api: str, x: Any, table: Any) -> SpeltCall:
    """jax wraps, clamps or fills where an index is out of range."""
    return SpeltCall(
        "embedding",
        api,
        {"x": x},
        {"weight": table},
        holds=lambda t: ((t["x"] >= 0) & (t["x"] < len(t["weight"]))).all(),
    )


def _equinox_norm(op: str, kind: str, a: Arguments) -> SpeltCall | None:
    layer = a["self"]
    if op == "rms_norm" and layer.use_bias:
        return None
    shared = {"weight": layer.weight if layer.use_weight else None, "bias": layer.bias if layer.use_bias else None}
    return SpeltCall(
        op, f"equinox.nn.{kind}", {"x": a["x"]}, shared, {"normalized_shape": layer.shape, "eps": layer.eps}
    )


def _equinox_group_norm(a: Arguments) -> SpeltCall:
    layer, x = a["self"], a["x"]
    shared = {"weight": layer.weight, "bias": layer.bias} if layer.channelwise_affine else {}
    options = {"num_groups": layer.groups, "eps": layer.eps}
    return SpeltCall("group_norm", "equinox.nn.GroupNorm", {"x": x}, shared, options, batched(x.ndim))
