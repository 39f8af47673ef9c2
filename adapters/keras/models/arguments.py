"""A user's inputs as a Keras model takes them: all of its input tensors in one first argument."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

_OPTIONS = ("training", "mask")


def packed(model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Tensors that `call` has no parameters for become a list or a dict in its first one."""
    arguments, keywords = list(arguments), dict(keywords)
    if not isinstance(model, keras.Layer):
        return arguments, keywords
    parameters = inspect.signature(model.call).parameters
    if not parameters:
        return arguments, keywords
    first, *others = parameters.values()
    if first.kind in (first.VAR_POSITIONAL, first.VAR_KEYWORD):
        return arguments, keywords
    if arguments:
        alone = all(one.name in _OPTIONS or one.kind in (one.KEYWORD_ONLY, one.VAR_KEYWORD) for one in others)
        return [arguments] if len(arguments) > 1 and alone else arguments, keywords
    declared = getattr(model, "_inputs_struct", None)  # of a functional model
    names = (
        set(declared) if isinstance(declared, dict) else {x.name for x in keras.tree.flatten(declared) if x is not None}
    )
    if first.name in keywords and first.name not in names:
        return [keywords.pop(first.name)], keywords
    own = [name for name in keywords if name in names or name not in (*parameters, "training")]
    inputs = {name: keywords.pop(name) for name in own}
    if len(inputs) == 1 and (isinstance(declared, keras.KerasTensor) or isinstance(model, keras.Sequential)):
        return list(inputs.values()), keywords
    return [inputs], keywords


def input_names(model: Any, count: int) -> list[str]:
    """Of the first `count` positional arguments."""
    try:
        parameters = inspect.signature(model.call if isinstance(model, keras.Layer) else model).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [names[position] if position < len(names) else str(position) for position in range(count)]


def is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) or bool(keras.ops.is_tensor(x))


def mapped(change: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """With `change(path, x)` in the place of each tensor or array."""

    def part(key: Any, x: Any) -> Any:
        return mapped(change, x, f"{path}.{key}" if path else str(key))

    if is_array(tree):
        return change(path, tree)
    if isinstance(tree, Mapping):
        return {key: part(key, x) for key, x in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(part, tree._fields, tree))
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(part(key, x) for key, x in enumerate(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        own = (field.name for field in dataclasses.fields(tree) if field.init)
        return dataclasses.replace(tree, **{name: part(name, getattr(tree, name)) for name in own})
    return tree


def tensors_in(tree: Any) -> dict[str, Any]:
    """By their paths."""
    found: dict[str, Any] = {}
    mapped(found.setdefault, tree)
    return found
