"""What the bindings of Keras layers share."""

from typing import Any

CACHE_SIZE = 256  # built layers of each kind


def one_float_dtype(*tensors: Any) -> bool:
    """Whether a layer can take these tensors without casting a float to another dtype."""
    return len({x.dtype for x in tensors if x is not None and x.dtype.is_floating}) <= 1
