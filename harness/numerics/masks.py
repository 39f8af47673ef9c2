"""Tests and masks for the judge's inner loops, where NumPy's own cost more than the arithmetic on a small case."""

from __future__ import annotations

from typing import Any

import numpy as np

from layerdiff.cases.model.dtypes import Values


def anywhere(mask: Values) -> bool:
    return bool(np.count_nonzero(mask))


def everywhere(mask: Values) -> bool:
    return bool(np.count_nonzero(mask) == mask.size)


def as_array(values: Any) -> Values:
    """NumPy gives a scalar for an array of no axes. Unlike `np.asarray`, this leaves an array on its device."""
    array: Values = np.asarray(values) if np.isscalar(values) else values
    return array


def finite(values: Values) -> Values:
    """With 0 in place of each NaN and infinity."""
    kept = np.isfinite(values)
    return values if everywhere(kept) else np.where(kept, values, 0)
