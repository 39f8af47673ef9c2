"""A call of a library's function or layer, in the terms of one of our ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Arrange = Callable[[Any], Any]
Arguments = Mapping[str, Any]  # of a Python function, by its parameters' names


@dataclass(frozen=True)
class SpeltCall:
    """Under `vmap`, `rows` and the first output gain leading axes, so their arrangements count axes from the end."""

    op: str
    api: str
    rows: Mapping[str, Any]
    shared: Mapping[str, Any] = field(default_factory=dict)  # the other tensors, or None
    options: Mapping[str, Any] = field(default_factory=dict)  # a number may be a tracer
    arrange: Arrange = np.asarray  # of the rows and the first output
    arrange_shared: Arrange = np.asarray
    trade: tuple[str, str] | None = None
    mixes_rows: bool = False
    updated: Callable[[], Sequence[Any]] = tuple  # the further outputs, once the call is over
    holds: Callable[[Mapping[str, Any]], bool] | None = None  # whether the op is defined on these arranged values


Reader = Callable[[Arguments], SpeltCall | None]


def batched(rank: int) -> Arrange:
    """With one axis before the last `rank`."""
    return lambda x: x.reshape(-1, *x.shape[x.ndim - rank :])


def channels_first(rank: int) -> Arrange:
    """From (..., *spatial, C), with `rank` spatial axes."""
    return lambda x: np.moveaxis(batched(rank + 1)(x), -1, 1)
