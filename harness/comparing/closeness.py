"""How near two values are. Only `Estimate` decides that they agree; `apart` ranks the candidates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.numerics.masks import finite

from .layouts import SAMPLE, sample

MASKED = -9e3  # bfloat16 rounds the mildest mask in use, -1e4, to a little more
OUTLIER = 8.0  # spreads. An element further off sends its value on to the derived bound.
# In units of `apart`, where unrelated values give about 1.
ALIKE = 0.1  # further off, a value is no evidence of a pairing, however wide the noise is
RELATED = 0.5
MANY = 2**16  # elements that are enough to rank by


def typical(x: Values) -> float:
    """The mean size of the elements that are no mask."""
    some = x.reshape(-1)[sample(x.size, MANY)]
    sizes = np.abs(some[np.isfinite(some) & (some > MASKED)])
    return float(sizes.mean()) if sizes.size else 0.0


def gaps(want: Values, got: Values) -> Values:
    """Zero between equal infinities or two NaNs, and infinite if only one is a number."""
    gap = np.asarray(np.abs(got - want), np.float64)
    if np.isfinite(gap).all():
        return gap
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, np.where(np.isnan(gap), np.inf, gap))


def shares(want: Values, got: Values, scale: float) -> Values:
    """Each element's gap as a share of its size, so that no outlier, mask or NaN outweighs the rest."""
    return np.asarray(np.minimum(gaps(want, got) / (np.abs(finite(want)) + scale + 1e-300), 2))


def apart(want: Values, got: Values) -> float:
    flat = sample(want.size, MANY)
    want, got = want.reshape(-1)[flat], got.reshape(-1)[flat]
    return rms(shares(want, got, typical(want)))


def rms(x: Values) -> float:
    return float(np.sqrt(np.mean(np.square(x, dtype=np.float64)))) if x.size else 0.0


def relative_error(want: Values, got: Values) -> float | None:
    """The norm of the difference over that of `want`, masks left out. None if that is no number."""
    kept = ~((want <= MASKED) & (got <= MASKED))
    gap, size = rms(np.where(kept, gaps(want, got), 0)), rms(np.where(kept, finite(want), 0))
    return 0.0 if not gap else gap / size if size and np.isfinite(gap) else None


def same_weights(one: Values, other: Values, precision: Precision) -> bool:
    """Whether they differ by no more than storing them, or their sum, in the coarser dtype does."""
    return bool((gaps(one, other) <= precision.eps * (np.abs(finite(one)) + typical(one)) + precision.quantum).all())


@dataclass(frozen=True)
class Estimate:
    """A value in float64, and how far typical rounding moves each element."""

    want: Values
    spread: Values
    lost: Values | None = None  # where the original's own run overflows, so that the port's may too

    @classmethod
    def of(cls, copies: Sequence[Values], precision: Precision, lost: Values | None = None) -> Estimate:
        """From the exact copy and the noisy ones."""
        want = np.asarray(copies[0], np.float64)
        spread = np.asarray(np.sqrt(sum(np.square(gaps(want, copy)) for copy in copies[1:]) / (len(copies) - 1)))
        flat = sample(want.size, MANY)
        usual = spread.reshape(-1)[flat]
        usual = usual[(usual > 0) & np.isfinite(usual) & (want.reshape(-1)[flat] > MASKED)]
        # A few trials leave some elements almost unmoved by chance.
        floor = float(np.median(usual)) / 2 if usual.size else 0.0
        underflow = precision.quantum if precision.short_range else precision.tiny / precision.eps
        spread = np.maximum(spread, np.maximum(precision.eps / 2 * np.abs(finite(want)), floor + underflow))
        return cls(want, np.asarray(spread), lost)

    @classmethod
    def rough(cls, want: Values, share: float) -> Estimate:
        want = np.asarray(want, np.float64)
        return cls(want, np.asarray(share * (np.abs(finite(want)) + typical(want)) + 1e-300))

    @cached_property
    def noise(self) -> float:
        """In units of `apart`."""
        return apart(self.want, self.want + self.spread)

    @cached_property
    def telling(self) -> Values:
        """Flat indices that tell layouts apart, even if most elements are zero."""
        if self.want.size <= SAMPLE:
            return sample(self.want.size)
        filled = np.flatnonzero(self.want)
        return np.concatenate([sample(self.want.size), filled[sample(filled.size, SAMPLE // 4)]])

    def errors(self, got: Values) -> Values:
        gap = gaps(self.want, got)
        return gap if self.lost is None else np.where(self.lost & ~np.isfinite(got), 0, gap)

    def excess(self, got: Values) -> float:
        """At most 1 if typical rounding explains `got`: on the whole, and in each element."""
        errors = self.errors(got)
        spreads = np.where(np.isinf(errors), np.inf, errors / self.spread)
        return max(rms(spreads), float(spreads.max(initial=0)) / OUTLIER)

    def apart(self, got: Values) -> float:
        return apart(self.want, got if self.lost is None else np.where(self.lost & ~np.isfinite(got), self.want, got))
