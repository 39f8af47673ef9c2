"""flax and equinox are never imported here: a model that uses one has done that."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

NNX, LINEN, EQUINOX = "flax.nnx", "flax.linen", "equinox"


def is_module(x: Any, library: str) -> bool:
    return library in sys.modules and isinstance(x, sys.modules[library].Module)


def package_of(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """An attribute, even of a frozen object, for a while."""
    put = setattr if isinstance(owner, type) else object.__setattr__
    before = {**vars(owner)}
    put(owner, name, value)
    try:
        yield
    finally:
        if name in before:
            put(owner, name, before[name])
        else:
            delattr(owner, name)
