"""Explain a failure on a subject's screen, where each new shape is cheap, and then confirm it on the subject."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Sign
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import Mismatch, stored_symptom
from layerdiff.targets.subject import Subject

from .failures import Failure


def shown_on(subject: Subject, filled: FilledCase, wanted: Mismatch, care: Care) -> tuple[Mismatch, Examination] | None:
    """The same fault, if a call of this subject has it."""
    seen = Examination.seeking(subject, filled, wanted)
    found = seen.verdict(filled, care).like(wanted)
    return (found, seen) if found and stored_symptom(found) == stored_symptom(wanted) else None


def on_bench(subject: Subject, filled: FilledCase, failure: Failure) -> Failure:
    """The failure as it is to be explained: on the screen, unless only the real compilation has the fault.

    The two round differently, so a result of one beside a result of the other would seem not to repeat.
    """
    screen, wanted = subject.screen, failure.mismatch
    if screen is subject or failure.seen.subject.screening:
        return failure
    # A minor failure gets hardly any new shape, and a fatal one would cost a restart to ask.
    worth = wanted.weighty and not wanted.symptom.has(Sign.FATAL)
    found = shown_on(screen, filled, wanted, "quick") if worth else None
    return replace(failure, mismatch=found[0], seen=found[1]) if found else failure


def for_real(subject: Subject, filled: FilledCase, failure: Failure) -> Failure | None:
    """A failure on the screen as one of the subject's own, if it is one."""
    if not failure.seen.subject.screening:
        return failure
    found = shown_on(subject, filled, failure.mismatch, "quick")
    return found and replace(failure, mismatch=found[0], seen=found[1])
