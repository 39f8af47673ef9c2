"""The choices that a formula makes at a kink or a tie, where more than one derivative is right.

A formula that takes its slopes from these functions needs to declare nothing else. The judge evaluates it again under
`leaning`, with the choices made in other ways, and accepts anything between the results.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from .arrays import Array, namespace

WAYS = 8  # the low side or the first; the high side or the last; an even split; GENEROUS; and the rest at random
GENEROUS = 3  # every tied maximum gets the most that it could get in any split. It bounds gradients, and no output.


@dataclass
class Lean:
    """One way to choose. Values count as equal if they are `relative` of their size, plus `absolute`, apart."""

    way: int | None  # None makes the usual choices, and only notes whether the formula has any
    relative: float = 0.0
    absolute: float = 0.0
    met: int = 0  # how many times there was a choice to make

    def equal(self, a: Array, b: Array | float) -> Array:
        xp = namespace(a)
        gap = xp.abs(a - b)
        return xp.isfinite(gap) & (gap <= self.relative * xp.maximum(xp.abs(a), xp.abs(b)) + self.absolute)

    def random(self, like: Array) -> Array:
        return namespace(like).asarray(np.random.default_rng([self.way or 0, self.met]).random(like.shape))

    def share(self, kink: Array, usual: Array) -> Array:
        """`usual`, but a number from 0 to 1 on the kink."""
        if not kink.any():
            return usual
        self.met += 1
        shares = {0: 0, 1: 1, 2: 0.5}
        return namespace(kink).where(kink, shares[self.way] if self.way in shares else self.random(kink) < 0.5, usual)


_LEAN: ContextVar[Lean | None] = ContextVar("lean", default=None)


@contextmanager
def leaning(lean: Lean) -> Iterator[Lean]:
    token = _LEAN.set(lean)
    try:
        yield lean
    finally:
        _LEAN.reset(token)


def _lean() -> Lean | None:
    lean = _LEAN.get()
    if lean and lean.way is None:
        lean.met += 1
        return None
    return lean


def _ones_where(condition: Array, like: Array) -> Array:
    """An array of the same kind as `like`, so that the judge's noise follows into sums of slopes."""
    xp = namespace(like)
    return xp.where(condition, xp.ones_like(like), 0)


def above(a: Array, b: Array | float = 0) -> Array:
    """1 where a > b, else 0: the slope of max(a, b) in a. Where they are equal, anything from 0 to 1 is right."""
    usual, lean = _ones_where(a > b, a), _lean()
    return lean.share(lean.equal(a, b), usual) if lean else usual


def below(a: Array, b: Array | float = 0) -> Array:
    """1 where a < b, else 0: the slope of min(a, b) in a."""
    return above(-a, -b)


def sign(a: Array, b: Array | float = 0) -> Array:
    """The slope of |a - b| in a. Where they are equal it is 0, and anything from -1 to 1 is right."""
    xp, lean = namespace(a), _lean()
    usual = xp.sign(a - b)
    return 2 * lean.share(lean.equal(a, b), (usual + 1) / 2) - 1 if lean else usual


def winner(x: Array, axis: int = -1) -> Array:
    """1 at the first maximum along the axis, else 0: the slope of the maximum. Tied maxima may share it in any way."""
    xp, lean = namespace(x), _lean()
    top = x.max(axis=axis, keepdims=True) if x.size else x
    best = xp.asarray((x == top) | xp.isnan(x))
    if lean and (tied := best | lean.equal(x, top)).sum() > top.size:
        lean.met += 1
        if lean.way == 2:
            return tied.astype(x.dtype) / tied.sum(axis=axis, keepdims=True)
        if lean.way == GENEROUS:
            return tied.astype(x.dtype)
        order = xp.cumsum(tied, axis=axis)
        rank = xp.where(tied, -order if lean.way == 0 else order if lean.way == 1 else lean.random(tied), -xp.inf)
        best = rank == rank.max(axis=axis, keepdims=True)
    return _ones_where(best & (xp.cumsum(best, axis=axis) == 1), x)
