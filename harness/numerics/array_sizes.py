"""Find the largest array that a NumPy formula makes, such as the scores of attention."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from layerdiff.cases.model.dtypes import Values


class _Measured(np.ndarray[Any, Any]):
    sizes: list[int]  # shared by all that is computed from it

    def __array_finalize__(self, source: Any) -> None:
        self.sizes = getattr(source, "sizes", [])
        self.sizes.append(self.size)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _measured(super().__array_function__(function, types, args, kwargs), self.sizes)


def _measured(x: Any, sizes: list[int]) -> Any:
    if type(x) is not np.ndarray:
        return x
    view = x.view(_Measured)
    view.sizes = sizes
    sizes.append(x.size)
    return view


def with_peak(formula: Callable[..., Any], tensors: Mapping[str, Values]) -> tuple[Any, int]:
    """What the formula returns, and the elements of its largest array."""
    sizes = [0]
    result = formula(**{name: _measured(x, sizes) for name, x in tensors.items()})
    return result, max(sizes)
