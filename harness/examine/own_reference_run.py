"""What a user's reference itself loses in 16 bits, when its framework runs it, is no fault of their kernel."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.adapters.call import Observation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import Mismatch, Verdict

SHARE = 0.5  # of the kernel's error, from which the reference's is as bad


def may_be_excused(filled: FilledCase, verdict: Verdict) -> bool:
    return filled.case.precision.narrow and any(map(_is_loss, verdict.mismatches))


def beside_reference(filled: FilledCase, verdict: Verdict, theirs: Observation, care: Care) -> Verdict:
    """A wrong number is minor if the reference's is about as far off, as after a sum that jax keeps in 16 bits."""
    own = verdict_of(filled, theirs, care=care)

    def graded(wrong: Mismatch) -> Mismatch:
        like = own.like(wrong.singled_out()) if _is_loss(wrong) else None
        as_bad = like is not None and like.excess >= SHARE * wrong.excess
        return replace(wrong, major=False) if as_bad else wrong

    def worst(wrong: Mismatch) -> Mismatch:
        """A result that is excused must not hide one that is not."""
        first, *rest = sorted(map(graded, (replace(wrong, behind=()), *wrong.behind)), key=lambda one: not one.major)
        return replace(first, behind=tuple(one for one in rest if one.major == first.major))

    return replace(verdict, mismatches=tuple(map(worst, verdict.mismatches)))


def _is_loss(mismatch: Mismatch) -> bool:
    return mismatch.major and mismatch.symptom in (Symptom.WRONG_NUMBER, Symptom.GROSS)
