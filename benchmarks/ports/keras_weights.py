"""Load torch's weights into Keras layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np

from ports.checkpoint import Checkpoint, loaded


@contextmanager
def policy(dtype: str) -> Iterator[None]:
    """Layers made within are in this dtype, and their initial values repeat."""
    before = keras.config.dtype_policy()
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(dtype)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def assign(layer: keras.Layer, values: Sequence[np.ndarray]) -> None:
    layer.set_weights([loaded(new, old) for new, old in zip(values, layer.get_weights(), strict=True)])


def dense(weights: Checkpoint, name: str) -> list[np.ndarray]:
    return [weights[f"{name}.weight"].T, weights[f"{name}.bias"]]


def norm(weights: Checkpoint, name: str) -> list[np.ndarray]:
    return [weights[f"{name}.weight"], weights[f"{name}.bias"]]
