"""Make Keras' layers compute in another dtype. They are changed in place, so take a `Snapshot` first."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import keras
import numpy as np
from keras.src.backend import config
from keras.src.backend.common import global_state, masking
from keras.src.models.functional import Functional


def dtype_of(x: Any) -> str:
    return str(keras.backend.standardize_dtype(x.dtype))


def is_float(x: Any) -> bool:
    return "float" in dtype_of(x)


def retype_layer(layer: Any, own: str, dtype: str) -> None:
    """A layer whose variables have another dtype than the model's stays as it is."""
    if layer.variable_dtype == own != dtype:
        policy = copy.copy(getattr(layer, "_own_dtype_policy", layer.dtype_policy))  # which may be a quantised one
        policy._name = policy._compute_dtype = policy._variable_dtype = dtype
        vars(layer)["_dtype_policy"] = policy
        if isinstance(layer, keras.Sequential):  # which would cast to its Input's dtype. Its layers cast too.
            vars(layer)["_convert_input_args"] = False


def renew_variable(variable: Any, dtype: str) -> None:
    """It gets a copy of its value, so that no update reaches the user's."""
    value = keras.ops.cast(keras.ops.convert_to_tensor(np.array(variable.numpy())), dtype)
    variable._value = keras.Variable(value, dtype=dtype, trainable=variable.trainable, name=variable.name)._value
    variable._dtype = dtype


def cast_floats(tree: Any, dtype: str) -> Any:
    def cast(x: Any) -> Any:
        if not (keras.ops.is_tensor(x) and is_float(x)) or dtype_of(x) == dtype:
            return x
        return with_mask_of(x, keras.ops.cast(x, dtype))

    return keras.tree.map_structure(cast, tree)


def with_mask_of(x: Any, y: Any) -> Any:
    if (mask := masking.get_keras_mask(x)) is not None:
        masking.set_keras_mask(y, mask)
    return y


@contextmanager
def settings(own: str, dtype: str) -> Iterator[None]:
    """Keras' global state for one run: the dtypes of what the call makes, and the seeds of what has none."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        random.seed(0)  # from which Keras draws its default seeds
        _set_global(stack, "global_seed_generator", keras.random.SeedGenerator(0, name="global"))
        if dtype != own:
            _set_global(stack, "dtype_policy", keras.DTypePolicy(dtype))
            stack.enter_context(mock.patch.object(Functional, "_convert_inputs_to_tensors", _taking_any_float(own)))
        if dtype == "float64":
            stack.callback(keras.config.set_floatx, keras.config.floatx())
            keras.config.set_floatx(dtype)
            if hasattr(keras.config, "x64_mode") and keras.config.x64_mode() == "off":
                stack.enter_context(mock.patch.object(config, "_X64_MODE", "explicit_x64"))
        yield


def seeds_drawn_in(context: Callable[[], Any]) -> Any:
    """While this is entered, each seed is drawn within `context()`."""
    original = keras.random.SeedGenerator.next

    def draw(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return original(*arguments, **keywords)

    return mock.patch.object(keras.random.SeedGenerator, "next", draw)


def _set_global(stack: ExitStack, name: str, value: Any) -> None:
    stack.callback(global_state.set_global_attribute, name, global_state.get_global_attribute(name))
    global_state.set_global_attribute(name, value)


def _taking_any_float(own: str) -> Any:
    """A functional model casts to the dtypes that its Inputs declare. Integers still are, since they may be indices."""
    original = Functional._convert_inputs_to_tensors

    def convert(model: Any, inputs: list[Any]) -> Any:
        for x, declared in zip(inputs, model._inputs, strict=False):
            if keras.ops.is_tensor(x) and is_float(x) and declared.dtype == own:
                declared._dtype = dtype_of(x)
        return original(model, inputs)

    return convert
