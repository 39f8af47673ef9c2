"""A user's TensorFlow tensors."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..user_objects import Objects


class TensorFlowObjects(Objects):
    def transposed(self, x: Any) -> Any:
        return tf.transpose(x)
