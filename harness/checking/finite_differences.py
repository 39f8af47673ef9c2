"""Gradients by finite differences, for a user's reference that has no pullback."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import ORDINARY
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.noise import plain

MOST = 4  # elements of each tensor: each costs four evaluations
STEP = 2.0**-20
_EPS = 2.0**-52  # the function may compute in float64, whatever it is given


def slopes(
    function: Callable[[Mapping[str, Values]], Any], tensors: Mapping[str, Values], dy: Any, side: int
) -> dict[str, Values]:
    """The gradient of Σ dy·y, or for side ±1 the ends of its error bar. NaN stands for no answer."""
    tensors = {name: plain(x) for name, x in tensors.items()}
    gradients = {name: np.full(x.shape, np.nan, x.dtype) for name, x in tensors.items()}
    if not all((abs(x) <= ORDINARY).all() for x in tensors.values()):
        return gradients
    weights, centre = _joined(dy), _joined(function(tensors))
    for name, x in tensors.items():
        # Relative to the element, but not so small that a neighbour's size drowns the change.
        steps = STEP * np.maximum(np.abs(x), min(float(np.abs(x).max(initial=0)) or 1e-3, 1))
        for flat in np.unique(np.linspace(0, x.size - 1, min(x.size, MOST)).round().astype(int)):
            index = np.unravel_index(flat, x.shape)
            h, changes = steps[index], {}
            for k in (-2, -1, 1, 2):
                moved = x.copy()
                moved[index] += k * h
                changes[k] = weights @ (_joined(function({**tensors, name: moved})) - centre)
            left, right = ((4 * changes[s] - changes[2 * s]) / (2 * s * h) for s in (-1, 1))
            middle = (8 * (changes[1] - changes[-1]) - changes[2] + changes[-2]) / (12 * h)
            # Truncation and kinks show as disagreement. Rounding need not, so it is added.
            terms = np.abs(weights) @ (np.abs(centre) + np.abs(x[index]) + 1)
            error = 4 * (abs(left - middle) + abs(right - middle)) + 8 * _EPS * terms / h
            gradients[name][index] = middle + side * error
    return gradients


def _joined(y: Any) -> Values:
    return np.concatenate([np.ravel(plain(part)) for part in (y if isinstance(y, tuple) else (y,))])
