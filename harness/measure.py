"""What can be measured of a mismatch. Unlike its cause, this stays much the same from one seed to the next."""

from __future__ import annotations

import math
import re
from contextlib import suppress

from .adapters.process import Closed
from .judge import Judge
from .redrawing import redrawn
from .reports.finding import Measure, Witness
from .shrink import CLEARLY
from .subject import Subject
from .verdict import Mismatch

NUMBER, NON_FINITE, SPECIAL = NUMERIC = "wrong number", "NaN or inf", "wrong for NaN or inf"
LOST = "no longer supported"
_WORDS = {
    "lost": LOST,
    "crashed": "crash",
    "hung": "hang",
    "changed": "input changed",
    "unrepeatable": "not repeatable",
    "truncated": "integer result",
    "shape": "wrong shape",
    "missing": "no derivative",
    "rate": "wrong rate",
    "same draw": "same draw",
    "bias": "steady bias",
    "vanished": "all zeros",
    "inferred": "wrongly inferred",
    "uninferred": "cannot be inferred",
    "unknown": "shape not inferred",
    "overinferred": "inferred though refused",
    "weak": "weak type",
    "state": "state changes dtype",
    "misplaced": "wrong device",
    "refuses": "refuses what its twin takes",
    "accepts": "takes what its twin refuses",
    "unlike": "dtype unlike its twin's",
    "disagrees": "differs from eager mode",
}
# What differs between cases of one exception: shapes, names in quotes or brackets, numbers and dtypes.
_PARTICULARS = re.compile(
    r"\{[^}]*\}+|\[[^]]*\]|\([^)]*\)|(?<!\w)'[^']*'|\"[^\"]*\"|\S*[\d/]\S*|\b(?:half|float|double|int|long|bool)\b",
    re.IGNORECASE,
)
_GIST = 8  # words


def measured(subject: Subject, judge: Judge, mismatch: Mismatch) -> Measure:
    name = symptom(mismatch)
    if not mismatch.major or name not in NUMERIC:
        return Measure(name, corner(judge) * mismatch.major, error(mismatch.got, mismatch.want))
    plain = None
    with suppress(Closed, ValueError):  # the second: plain values that make no valid case
        plain = _on_plain_values(subject, judge, mismatch.stage)
    return Measure(name, corner(judge), error(mismatch.got, mismatch.want), max(_reach(mismatch), plain or 0), plain)


def of_witness(witness: Witness) -> Measure:
    """For a run that was stored without measures, what its numbers still tell."""
    if witness.measure.symptom:
        return witness.measure
    got, want = witness.got, witness.want
    if isinstance(got, str) or isinstance(want, str):
        return Measure(_raised(str(got), False) if witness.cause == "exception" else "")
    if witness.cause in ("not repeatable", "mode"):  # these may not be held against the reference
        return Measure()
    return Measure(_numeric(got, want), error=error(got, want))


def symptom(mismatch: Mismatch) -> str:
    if mismatch.symptom == "raised":
        return _raised(str(mismatch.got), mismatch.major)
    if mismatch.symptom == "dtype":
        return "wrong dtype" + f": {mismatch.got}" * mismatch.major
    if mismatch.symptom == "narrowed":
        return "float32 by default" if isinstance(mismatch.got, str) else "float32 precision by default"
    if mismatch.symptom in ("number", "total", "digits", "non-finite", "special"):
        return _numeric(float(mismatch.got), float(mismatch.want))
    return _WORDS.get(mismatch.symptom, mismatch.symptom)


def raises_as(mismatch: Mismatch, witness: Witness) -> bool:
    """Whether it is the exception of this major witness."""
    return mismatch.symptom == "raised" and witness.measure.symptom == _raised(str(mismatch.got), True)


def corner(judge: Judge) -> str:
    if judge.case.compute:
        return "mixed precision"
    return "mixed dtypes" if len(judge.case.given_floats) > 1 else ""


def error(got: float | str, want: float | str) -> float | None:
    """Relative, but absolute below 1: or a lost 1e-30 would outweigh a result that is off by half."""
    if isinstance(got, str) or isinstance(want, str) or not math.isfinite(got - want):
        return None
    return float(f"{abs(got - want) / max(abs(want), 1):.1e}")


def _reach(mismatch: Mismatch) -> float:
    off = error(mismatch.got, mismatch.want)
    return 1.0 if off is None else min(max(off, float(f"{mismatch.reach:.1e}")), 1.0)


def _numeric(got: float, want: float) -> str:
    return SPECIAL if not math.isfinite(want) else NUMBER if math.isfinite(got) else NON_FINITE


def _raised(text: str, in_detail: bool) -> str:
    """Empty and extreme input meets so many checks that a minor exception is told by its type alone."""
    kind, _, said = text.partition(":")
    words = re.findall(r"[^\W\d]+", _PARTICULARS.sub(" ", said))[: _GIST * in_detail]
    return f"raises {kind}: {' '.join(words)}".removesuffix(": ")


def _on_plain_values(subject: Subject, judge: Judge, stage: str) -> float:
    """The largest clear error of the same call on values of unit size. On few elements, once may be chance."""
    errors, large = [], judge.case.size > 200
    for seed in range(1 if large else 4):
        other = Judge(judge.op, redrawn(judge, (-1) ** seed, seed))
        found = other.verdict(subject.observe(other), care="quick").mismatches
        clear = (m for m in found if m.major and m.stage == stage and m.excess > CLEARLY and symptom(m) in NUMERIC)
        errors.append(max(map(_reach, clear), default=0.0))
    return max(errors) if large or sum(map(bool, errors)) > 1 else 0.0
