"""Images in our layout, with channels first, and in the framework's."""

from typing import Any

import tensorflow as tf


def channels_last(x: Any, rank: int) -> Any:
    """With a batch axis, if x has none."""
    batch = x if x.ndim >= rank + 2 else x[None]
    channels = batch.ndim - rank - 1
    return tf.transpose(batch, (*range(channels), *range(channels + 1, batch.ndim), channels))


def channels_first(y: Any, ndim: int, batch_axes: int = 1) -> Any:
    """Without the batch axis, if `ndim` has no room for it."""
    batch = tf.transpose(y, (*range(batch_axes), y.ndim - 1, *range(batch_axes, y.ndim - 1)))
    return batch if y.ndim == ndim else batch[0]
