"""The same random numbers in every run. TensorFlow's depend on the dtype, and some on how many came before."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import tensorflow as tf

from ...call import Tensor
from ...models.shelf import Read, Shelf
from ..tensors import from_tensorflow, to_tensorflow


class Draws:
    def __init__(self) -> None:
        self._shelf: Shelf | None = None
        self._first: dict[Hashable, Read] = {}

    def as_before(self, key: Hashable, drawn: Any) -> Any:
        """What the first run drew at this place, in the dtype of `drawn`."""
        key = key, tuple(drawn.shape), drawn.dtype.is_floating or drawn.dtype
        if key in self._first:
            return to_tensorflow(Tensor(self._first[key](), drawn.dtype.name))
        self._shelf = self._shelf or Shelf()
        self._first[key] = self._shelf.keep(from_tensorflow(tf.convert_to_tensor(drawn)).values)
        return drawn

    def __del__(self) -> None:
        if self._shelf:
            self._shelf.close()
