"""All that a call can change in Keras' layers, so that it can be put back."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import keras
from keras.src.utils.tracking import Tracker

_CONTAINERS = (OrderedDict, dict, list, set)
_OWNERS = (keras.Operation, keras.Variable, keras.KerasTensor, keras.Metric, keras.random.SeedGenerator, Tracker)


class Snapshot:
    """The attributes of these layers and of what they hold. It copies no tensor."""

    def __init__(self, layers: Iterable[Any]) -> None:
        self.variables: list[Any] = []
        self._contents: list[tuple[Any, Any, list[Any]]] = []
        seen, waiting = set[int](), list(layers)
        while waiting:
            if id(one := waiting.pop()) in seen:
                continue
            seen.add(id(one))
            if isinstance(one, keras.Variable):
                self.variables.append(one)
            # By its own type, since TensorFlow wraps a layer's dicts in proxies.
            if kind := next((kind for kind in _CONTAINERS if issubclass(type(one), kind)), None):
                self._contents.append((kind, one, _items(kind, one)))
            if isinstance(one, dict | list | tuple):
                waiting += one.values() if isinstance(one, dict) else one
            if hasattr(type(one), "__wrapped__") and isinstance(one, dict):
                waiting.append(one.__wrapped__)  # type: ignore[attr-defined]
            elif isinstance(one, _OWNERS) or (kind and hasattr(one, "__dict__")):
                waiting.append(vars(one))

    def restore(self) -> None:
        """Through the plain containers' methods, since Keras' own would track each entry anew."""
        for kind, container, items in self._contents:
            if list(map(id, _items(kind, container))) != list(map(id, items)):
                kind.clear(container)
                if issubclass(kind, dict):
                    for key, value in zip(items[::2], items[1::2], strict=True):
                        kind.__setitem__(container, key, value)
                else:
                    (list.extend if kind is list else kind.update)(container, items)


def _items(kind: Any, container: Any) -> list[Any]:
    if issubclass(kind, dict):
        return [x for pair in kind.items(container) for x in pair]
    return list(kind.__iter__(container))
