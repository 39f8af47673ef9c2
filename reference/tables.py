"""Numbers that a layer works out from its options alone, such as angles and filter banks.

A sound 16-bit kernel computes them in float32. The judge's arrays have rules of their own for `table`, so that its
bounds allow for the roundings of float32 in such steps, and not for those of 16 bits.
"""

from __future__ import annotations

import functools
from typing import Any

from .arrays import Array, namespace


@functools.singledispatch
def table(like: Array, values: Any) -> Array:
    """The values as floats, for a formula whose input is `like`. Pass what is made of them through `bare`."""
    return namespace(like).asarray(values).astype(like.dtype)


def half_turn(like: Array) -> Array:
    """π, to all the digits of long double."""
    xp = namespace(like)
    return xp.arccos(xp.asarray(-1).astype(like.dtype))
