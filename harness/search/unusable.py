"""A device that a call has left unusable. A worker is then replaced, but this process can only stop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from layerdiff.adapters.call import Call, Observation, Tensor
from layerdiff.adapters.drivers.driver import Driver
from layerdiff.adapters.drivers.mishaps import guarded
from layerdiff.errors import Missing
from layerdiff.explain.diagnosis import unprobed
from layerdiff.explain.measure import measured
from layerdiff.explain.witness import Place, new_finding, new_witness
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.targets.subject import Subject

from .record import JobResult
from .tally import Counts

STOPPED = (
    "the check stopped at the case that left the device unusable, so that case is not shrunk, and the fault may lie "
    "in any of its passes. Replay it in a new process, with CUDA_LAUNCH_BLOCKING=1"
)


class DeviceLost(Exception):
    """No further call can be believed. Unlike `Stopped`, nothing in a search catches it."""

    def __init__(self, filled: FilledCase, seen: Observation) -> None:
        super().__init__(seen.message)
        self.filled, self.seen = filled, seen

    def result(self, subject: Subject) -> JobResult:
        """The case as a major finding. It makes no call."""
        filled, seen, counts = self.filled, self.seen, Counts()
        mismatch = Mismatch(Symptom.CRASHED, seen.stage, True, seen.message, "a result")
        diagnosis = unprobed(mismatch)
        witness = new_witness(subject, filled, seen, mismatch, diagnosis, measured(subject, filled, mismatch))
        place = Place(filled.op.dtype(filled.case), mismatch.stage, diagnosis.kind, major=True)
        counts.add(filled, seen, Verdict("failed", (mismatch,)))
        finding = new_finding(filled.op, subject, place, (witness,), 1)
        return JobResult(tuple(counts.settle(filled.op, subject, {place.dtype})), (finding,))


@contextmanager
def stopping_if_lost(subject: Subject, results: list[JobResult], notes: list[str]) -> Iterator[None]:
    """End the block if the device is lost, and add that case to the results."""
    try:
        yield
    except DeviceLost as lost:
        results.append(lost.result(subject))
        notes.append(STOPPED)


def require_usable(driver: Driver) -> None:
    """Raises Missing if earlier work in this process has spoilt the device, so that no sound function is blamed."""
    call = Call("copy", "copy", {"x": Tensor(np.zeros(1, np.float32), "float32")}, {})
    seen = guarded(partial(driver.observe, _same), call)
    if seen.mishap == "unusable device":
        raise Missing(f"before this check began, {seen.message}\nStart a new process.")


def _same(x: object) -> object:
    return x
