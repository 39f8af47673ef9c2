"""A user's Keras layer, on whichever backend is in use."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import keras

from ..user_objects import Module


def backend() -> str:
    return str(keras.backend.backend())


def opened(layer: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Module | None:
    """A layer casts to its own dtype, so there is one copy for each."""
    if not isinstance(layer, keras.Layer):
        return None
    if not layer.built:
        layer = type(layer).from_config(layer.get_config())
        layer(*arguments, **keywords)

    @functools.cache
    def in_dtype(dtype: str) -> Any:
        other = type(layer).from_config(_retyped(layer.get_config(), dtype))
        other.build_from_config(layer.get_build_config() or {})
        return other

    parameters, state = (_named(layer, group) for group in (layer.trainable_variables, layer.non_trainable_variables))
    # Made now, since a copy that is first asked for inside a trace would keep that trace's tensors.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that jax narrows the float64 copy's own values, which are never used
        for dtype in ("float64", "float32", "bfloat16", "float16"):
            in_dtype(dtype)

    def call(tensors: Mapping[str, Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        given = (x for x in keras.tree.flatten([list(arguments), dict(keywords), *tensors.values()]) if _is_float(x))
        own = in_dtype(keras.backend.standardize_dtype(next(given).dtype))
        values = ([tensors[name] for name in group] for group in (parameters, state))
        return own.stateless_call(*values, *arguments, **keywords)[0]

    return Module(parameters, call, state)


def _is_float(x: Any) -> bool:
    return hasattr(x, "dtype") and bool(keras.backend.is_float_dtype(x.dtype))


def _named(layer: Any, variables: Sequence[Any]) -> dict[str, Any]:
    """Without the layer's own name, which Keras numbers anew for each layer that is made."""
    paths = (variable.path.partition(f"{layer.name}/")[2] or variable.path for variable in variables)
    return {path.replace("/", "."): variable.value for path, variable in zip(paths, variables, strict=True)}


def _retyped(config: Any, dtype: str) -> Any:
    if isinstance(config, dict):
        return {key: dtype if key == "dtype" else _retyped(value, dtype) for key, value in config.items()}
    return [_retyped(part, dtype) for part in config] if isinstance(config, list) else config
