"""Sizes and errors of a model's values, in which the huge negative numbers of an attention mask do not count."""

from __future__ import annotations

import math

import numpy as np

from layerdiff.cases.model.dtypes import Values

MASKED = -9_900  # and below. The mildest mask in use is -10,000, which 16 bits round.


def is_mask(x: Values) -> bool:
    return x.dtype.kind == "f" and bool(x.min(initial=0) <= MASKED and ((x == 0) | (x <= MASKED)).all())


def widened(x: Values) -> Values:
    """NumPy is slow in float16."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def largest(x: Values, *, masked: bool = False) -> float:
    """Of its finite elements."""
    x = widened(x)
    high, low = float(x.max(initial=0)), float(x.min(initial=0))
    if math.isfinite(high - low) and not (masked and low <= MASKED):
        return max(high, -low)
    return float(np.abs(x).max(initial=0, where=np.isfinite(x) & ((x > MASKED) | (not masked))))


def norm(x: Values) -> float:
    flat = x.reshape(-1)
    return math.sqrt(float(np.einsum("i,i->", flat, flat, dtype=np.float64)))


@np.errstate(all="ignore")
def relative_error(got: Values, want: Values) -> float | None:
    """The norm of the difference over that of `want`. None if that has nothing to go by."""
    got, want = widened(got), widened(want)
    if not (counts := np.isfinite(want) & ~((want <= MASKED) & (got <= MASKED))).all():
        got, want = got[counts], want[counts]
    error, size = norm(np.asarray(got - want)), norm(want)
    return math.inf if not math.isfinite(error) else error / size if size else None if error else 0.0


def worst(errors: list[float | None]) -> float | None:
    return max((error for error in errors if error is not None), default=None)
