"""jax's primitives as steps of a program. The common ones run in NumPy, since jax would compile each for each shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import special

from ..program import Kind
from .driver import enable_x64

Params = Mapping[str, Any]
Run = Callable[..., Any]


def _divide(x: Any, y: Any) -> Any:
    if x.dtype.kind in "fc":
        return x / y
    return (np.sign(x) * np.sign(y) * (np.abs(x) // np.abs(y))).astype(x.dtype)


def _select(which: Any, *cases: Any) -> Any:
    return np.where(which, cases[1], cases[0]) if which.dtype == bool else np.choose(which, cases, mode="clip")


_ELEMENTWISE: dict[Kind, dict[str, Run]] = {
    Kind.EXACT: {
        **dict.fromkeys(("copy", "copy_p", "stop_gradient", "name"), np.asarray),
        **dict.fromkeys(("sharding_constraint", "layout_constraint", "reshard"), np.asarray),
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "not": np.invert,
        "neg": np.negative,
        "is_finite": np.isfinite,
        "select_n": _select,
        "real": np.real,
        "imag": np.imag,
        "conj": np.conj,
        "complex": lambda x, y: x + 1j * y,
    },
    Kind.KINK: {
        "abs": np.abs,
        "sign": np.sign,
        "max": np.maximum,
        "min": np.minimum,
        "floor": np.floor,
        "ceil": np.ceil,
        "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
        "eq": np.equal,
        "ne": np.not_equal,
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
    },
    Kind.ROUNDED: {"mul": np.multiply, "div": _divide, "sqrt": np.sqrt, "square": np.square, "rem": np.fmod},
    Kind.ADD: {"add": np.add, "add_any": np.add, "sub": np.subtract},
    Kind.LIBRARY: {
        **{name: getattr(np, name) for name in ("exp", "exp2", "log", "sin", "cos", "tan", "sinh", "cosh", "cbrt")},
        "pow": np.power,
        "rsqrt": lambda x: 1 / np.sqrt(x),
    },
    Kind.NEAR_ONE: {
        "tanh": np.tanh,
        "expm1": np.expm1,
        "log1p": np.log1p,
        "logistic": special.expit,
        "erf": special.erf,
        "erfc": special.erfc,
    },
}


def _broadcast(p: Params, x: Any) -> Any:
    lengths = dict(zip(p["broadcast_dimensions"], x.shape, strict=True))
    return np.broadcast_to(x.reshape([lengths.get(axis, 1) for axis in range(len(p["shape"]))]), p["shape"])


def _reshape(p: Params, x: Any) -> Any:
    return (x if p["dimensions"] is None else x.transpose(p["dimensions"])).reshape(p["new_sizes"])


def _slice(p: Params, x: Any) -> Any:
    return x[tuple(map(slice, p["start_indices"], p["limit_indices"], p["strides"] or [1] * x.ndim))]


def _pad(p: Params, x: Any, filler: Any) -> Any:
    config = p["padding_config"]
    spans = [max(n + (n - 1) * gap, 0) for n, (_, _, gap) in zip(x.shape, config, strict=True)]
    padded = np.full([max(lo, 0) + n + max(hi, 0) for n, (lo, hi, _) in zip(spans, config, strict=True)], filler)
    padded[tuple(slice(max(c[0], 0), max(c[0], 0) + n, c[2] + 1) for n, c in zip(spans, config, strict=True))] = x
    return padded[tuple(slice(max(-lo, 0), min(hi, 0) or None) for lo, hi, _ in config)]


def _window(shape: tuple[int, ...], sizes: tuple[int, ...], starts: tuple[Any, ...]) -> tuple[slice, ...]:
    firsts = (min(max(int(start), 0), n - size) for start, n, size in zip(starts, shape, sizes, strict=True))
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def _update(p: Params, x: Any, update: Any, *starts: Any) -> Any:
    updated = x.copy()
    updated[_window(x.shape, update.shape, starts)] = update
    return updated


def _iota(p: Params) -> Any:
    return _broadcast({**p, "broadcast_dimensions": [p["dimension"]]}, np.arange(p["shape"][p["dimension"]]))


def _cumsum(p: Params, x: Any) -> Any:
    return np.flip(np.flip(x, p["axis"]).cumsum(p["axis"]), p["axis"]) if p["reverse"] else x.cumsum(p["axis"])


def _scatter(function: Run, p: Params, x: Any, indices: Any, updates: Any) -> Any:
    with enable_x64(True):  # its own parameters hold a function in the recorded dtype
        return function(x, indices, updates, p["dimension_numbers"], mode=p["mode"])


_WITH_PARAMS: dict[str, tuple[Kind, Run]] = {
    "broadcast_in_dim": (Kind.EXACT, _broadcast),
    "reshape": (Kind.EXACT, _reshape),
    "slice": (Kind.EXACT, _slice),
    "pad": (Kind.EXACT, _pad),
    "iota": (Kind.EXACT, _iota),
    "dynamic_update_slice": (Kind.EXACT, _update),
    "dynamic_slice": (Kind.EXACT, lambda p, x, *starts: x[_window(x.shape, p["slice_sizes"], starts)]),
    "transpose": (Kind.EXACT, lambda p, x: x.transpose(p["permutation"])),
    "squeeze": (Kind.EXACT, lambda p, x: x.squeeze(tuple(p["dimensions"]))),
    "rev": (Kind.EXACT, lambda p, x: np.flip(x, p["dimensions"])),
    "concatenate": (Kind.EXACT, lambda p, *xs: np.concatenate(xs, p["dimension"])),
    "split": (Kind.EXACT, lambda p, x: np.split(x, np.cumsum(p["sizes"])[:-1], p["axis"])),
    "reduce_and": (Kind.EXACT, lambda p, x: np.bitwise_and.reduce(x, tuple(p["axes"]))),
    "reduce_or": (Kind.EXACT, lambda p, x: np.bitwise_or.reduce(x, tuple(p["axes"]))),
    **dict.fromkeys(("device_put", "optimization_barrier"), (Kind.EXACT, lambda p, *xs: list(xs))),
    # Under vmap, the collectives reduce over plain axes.
    **dict.fromkeys(("reduce_max", "pmax"), (Kind.RANK, lambda p, x: x.max(tuple(p["axes"])))),
    **dict.fromkeys(("reduce_min", "pmin"), (Kind.RANK, lambda p, x: x.min(tuple(p["axes"])))),
    "argmax": (Kind.RANK, lambda p, x: x.argmax(p["axes"][0])),
    "argmin": (Kind.RANK, lambda p, x: x.argmin(p["axes"][0])),
    "integer_pow": (Kind.LIBRARY, lambda p, x: x ** p["y"]),
    "reduce_prod": (Kind.LIBRARY, lambda p, x: x.prod(tuple(p["axes"]))),
    **dict.fromkeys(("reduce_sum", "psum"), (Kind.REDUCE, lambda p, x: x.sum(tuple(p["axes"])))),
    "cumsum": (Kind.SUM, _cumsum),
    **dict.fromkeys(("scatter-add", "scatter_add"), (Kind.SUM, partial(_scatter, jax.lax.scatter_add))),
    **dict.fromkeys(("scatter-max", "scatter_max"), (Kind.RANK, partial(_scatter, jax.lax.scatter_max))),
    **dict.fromkeys(("scatter-min", "scatter_min"), (Kind.RANK, partial(_scatter, jax.lax.scatter_min))),
}
_IN_JAX = {
    Kind.EXACT: "gather scatter stack unstack tile shift_left shift_right_arithmetic shift_right_logical",
    Kind.KINK: "round eq_to le_to lt_to reduce_precision",
    Kind.RANK: """
        sort top_k cummax cummin reduce_window_max reduce_window_min select_and_scatter_add select_and_gather_add
    """,
    Kind.LIBRARY: "acos acosh asin asinh atan atan2 bessel_i0e bessel_i1e cumprod erf_inv igamma igammac polygamma",
    Kind.NEAR_ONE: "atanh cumlogsumexp digamma lgamma",
    Kind.SUM: "conv_general_dilated reduce_window_sum",
}
_KINDS_IN_JAX = {name: kind for kind, names in _IN_JAX.items() for name in names.split()}


def step_of(primitive: Any, params: Params) -> tuple[Kind, Run] | None:
    name = primitive.name
    for kind, functions in _ELEMENTWISE.items():
        if name in functions:
            return kind, functions[name]
    if name in _WITH_PARAMS:
        return _WITH_PARAMS[name][0], partial(_WITH_PARAMS[name][1], params)
    return (_KINDS_IN_JAX[name], partial(_bind, primitive, params)) if name in _KINDS_IN_JAX else None


def _bind(primitive: Any, params: Params, *operands: Any) -> Any:
    if "preferred_element_type" in params:
        params = {**params, "preferred_element_type": None, "precision": None}
    with enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        return primitive.bind(*map(jax.numpy.asarray, operands), **params)
