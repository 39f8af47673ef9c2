"""The draws of random layers.

Such a layer is a plain function of its input and one draw. It takes the draw as `noise`, or else makes one from `seed`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .arrays import Array, namespace
from .definition import require_shape


def drawn(
    noise: Array | None, seed: int, x: Array, shape: tuple[int, ...], law: Callable[[np.random.Generator], Array]
) -> Array:
    """The draw of this shape, in the dtype of x."""
    draw = namespace(x).asarray(law(np.random.default_rng(seed)) if noise is None else noise).astype(x.dtype)
    require_shape("noise", draw, shape)
    return draw
