"""A whole Keras model. Its backend's tracer sees the operations, and Keras gives the layers' names and dtypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from ...discovery.builtin import KERAS_TRACERS
from ...discovery.registry import load_named
from ...models.trace import Model
from .network import Network


def keras_model(model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Model:
    if (backend := keras.backend.backend()) not in KERAS_TRACERS:
        raise ValueError(f"Keras' backend must be one of {', '.join(KERAS_TRACERS)}, and it is {backend}")
    opened: Model = load_named(KERAS_TRACERS[backend])(Network(model, arguments, keywords))
    return opened
