"""An api that says that it does not support a case has a limit. That misleads nobody, so it is not major."""

from __future__ import annotations

import re
from dataclasses import replace

from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch, Verdict

_SAYS_SO = re.compile(
    r"\b(not (yet |currently )?(support|implemented)|unsupported|only supports?|supports? only)", re.IGNORECASE
)


def with_limits(verdict: Verdict) -> Verdict:
    return replace(verdict, mismatches=tuple(map(_regraded, verdict.mismatches)))


def _regraded(mismatch: Mismatch) -> Mismatch:
    limited = mismatch.symptom is Symptom.RAISED and _SAYS_SO.search(str(mismatch.got))
    return replace(mismatch, symptom=Symptom.LIMITED, major=False) if limited else mismatch
