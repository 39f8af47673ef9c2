"""What is measured of a fault, in the form in which it is stored and compared with later runs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

NUMBER, NON_FINITE, SPECIAL = NUMERIC = "wrong number", "NaN or inf", "wrong for NaN or inf"
RAISES = "raises"
# What differs between cases of one exception: shapes, names in quotes or brackets, numbers and dtypes.
_PARTICULARS = re.compile(
    r"\{[^}]*\}+|\[[^]]*\]|\([^)]*\)|(?<!\w)'[^']*'|\"[^\"]*\"|\S*[\d/]\S*|\b(?:half|float|double|int|long|bool)\b",
    re.IGNORECASE,
)
# A layer passes on an exception from below with some words before it, and the name of the failing op may follow.
_WRAPPER = re.compile(r"Exception encountered when calling (?:layer .*?\)|\S+)\.\s*|\[Op:.*")

_GIST = 8  # words


@dataclass(frozen=True)
class Measure:
    """How a fault shows, apart from what is inferred of its cause. An error is |got - want| / max(|want|, 1)."""

    symptom: str = ""  # such as "NaN or inf". Empty if it was not recorded
    only_with: str = ""  # the corner that it keeps to, such as "mixed dtypes"
    error: float | None = None  # of a wrong number, on the witness
    worst: float | None = None  # the largest error on any case that was looked into, at most 1
    plain: float | None = None  # the same on values of unit size: 0 if those come out right

    def widened(self, other: Measure) -> Measure:
        """Still of this witness, and reaching as far as the other too."""
        worst, plain = (
            max((value for value in pair if value is not None), default=None)
            for pair in ((self.worst, other.worst), (self.plain, other.plain))
        )
        return replace(self, only_with=other.only_with and self.only_with, worst=worst, plain=plain)


def scaled_error(got: float | str, want: float | str) -> float | None:
    """Relative, but absolute below 1: or a lost 1e-30 would outweigh a result that is off by half."""
    if isinstance(got, str) or isinstance(want, str) or not math.isfinite(got - want):
        return None
    return float(f"{abs(got - want) / max(abs(want), 1):.1e}")


def numeric_symptom(got: float, want: float) -> str:
    return SPECIAL if not math.isfinite(want) else NUMBER if math.isfinite(got) else NON_FINITE


def exception_symptom(text: str, in_detail: bool) -> str:
    """Empty and extreme input meets so many checks that a minor exception is told by its type alone."""
    kind, _, said = text.partition(":")
    words = re.findall(r"[^\W\d]+", _PARTICULARS.sub(" ", said))[:_GIST] if in_detail else []
    return f"{RAISES} {kind}: {' '.join(words)}".removesuffix(": ")


def gist(text: str) -> str:
    """What one exception says, whichever route it has come by."""
    return exception_symptom(_WRAPPER.sub("", text), in_detail=True)


def same_symptom(one: str, other: str) -> bool:
    """One may lack the other's detail, or not be recorded at all."""
    short, long = sorted((one.casefold(), other.casefold()), key=len)
    return not short or long == short or long.startswith(f"{short}:")
