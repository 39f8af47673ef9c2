"""Images in our layout, with channels first, and in the framework's."""

from typing import Any

import keras


def channels_last(x: Any, rank: int) -> Any:
    """With a batch axis, if x has none."""
    return keras.ops.transpose(x if x.ndim == rank + 2 else x[None, ...], (0, *range(2, rank + 2), 1))


def channels_first(y: Any, ndim: int) -> Any:
    """Without the batch axis, if `ndim` has no room for it."""
    batch = keras.ops.transpose(y, (0, y.ndim - 1, *range(1, y.ndim - 1)))
    return batch if y.ndim == ndim else batch[0]
