"""A call that a model makes, as a case of one of the catalogue's ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from ..call import Tensor


@dataclass(frozen=True)
class Arranged:
    """A value of the trace in the op's layout.

    `arrange` is applied to its gradient or cotangent too. So it may only move elements, and never repeat or drop any.
    A packed weight may be cut into parts that together are all of it. Masks and indices, which have no gradient, may be
    put in the op's terms.
    """

    value: int
    arrange: Callable[[npt.NDArray[Any]], npt.NDArray[Any]] = np.asarray
    plus: int | None = None  # a value that is added to it, as torch's second bias of a recurrent layer is

    def tensor(self, read: Callable[[int], Tensor]) -> Tensor:
        x = read(self.value)
        values = self.arrange(x.values if self.plus is None else x.values + read(self.plus).values)
        return x if values is x.values else Tensor(values, x.dtype)


@dataclass(frozen=True)
class OpCall:
    op: str
    api: str  # as the op's binding names it, where there is one
    tensors: Mapping[str, Arranged]  # by the op's names
    outputs: tuple[Arranged | None, ...]  # in the op's order. None for one that the call does not give.
    options: Mapping[str, Any] = field(default_factory=dict)
    trade: tuple[str, str] | None = None  # as a binding states it
    compute: str = ""  # the 16-bit dtype of mixed precision
