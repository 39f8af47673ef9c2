"""One case on several subjects, with their answers side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .adapters.call import Observation, Tensor
from .cases import ids
from .cases.catalogue import Item
from .cases.dtypes import PRECISIONS, Values
from .contrast import contrasted
from .diagnosis import diagnose
from .examination import Examination
from .expectation import Answer
from .judge import Judge
from .reports.message import repro_command
from .reports.text import one_line
from .subject import Subject
from .verdict import Mismatch, Verdict
from .wording import inputs_text, message, number, result_name, true_value

SHOWN = 6  # elements of each result


@dataclass(frozen=True)
class Fault:
    mismatch: Mismatch
    kind: str
    message: str


@dataclass(frozen=True)
class Attempt:
    subject: Subject
    observation: Observation
    verdict: Verdict
    faults: tuple[Fault, ...]
    links: tuple[str, ...] = ()  # of a chain, the cases of the links that fail alone

    @property
    def label(self) -> str:
        return f"{self.subject.target.name}  {self.subject.api}"


def attempts(judge: Judge, subjects: Sequence[Subject]) -> list[Attempt]:
    done = []
    for subject in subjects:
        seen = Examination(subject, judge, repeat=True, probe=True)
        verdict = seen.verdict(judge)
        faults = []
        for mismatch in sorted(verdict.mismatches, key=lambda m: not m.major):
            diagnosis = contrasted(subject, judge, mismatch, diagnose(subject, judge, mismatch))
            faults.append(Fault(mismatch, diagnosis.kind, message(subject.api, judge, mismatch, diagnosis)))
        blamed = tuple(ids.encode(case) for case in seen.steps.culprits.values()) if seen.steps else ()
        done.append(Attempt(subject, seen.first, verdict, tuple(faults), blamed))
    return done


def account(judge: Judge, done: Sequence[Attempt]) -> str:
    """The inputs; each result by the reference and by every subject; then the verdicts."""
    blocks = [[judge.op.name, *(f"  {line}" for line in inputs_text(judge).splitlines())]]
    blocks += [list(_result(judge, item, done)) for item in judge.expectation.want]
    blocks.append([line for attempt in done for line in _verdict(judge, attempt)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _result(judge: Judge, item: Item, done: Sequence[Attempt]) -> Iterator[str]:
    answer, dtype = judge.expectation.answers[item], judge.case.precision.name
    shape = answer.want.shape
    wrong = {a.label: [f.mismatch for f in a.faults if f.mismatch.item == item] for a in done}
    worst = [m.index for found in wrong.values() for m in found if not isinstance(m.got, str)]
    first = [tuple(map(int, np.unravel_index(i, shape))) for i in range(min(SHOWN, answer.want.size))]
    indices = sorted(list(dict.fromkeys(worst + first))[:SHOWN])

    def reference(label: str, answer: Answer) -> list[str]:
        return [label, "", *("any" if answer.free[i] else true_value(answer.want[i], dtype) for i in indices)]

    random = judge.op.draws(judge.case.options)
    rows = [[f"{result_name(judge, item)}, shape {list(shape)}", "", *(str(list(i)) if i else "" for i in indices)]]
    rows += [] if random else [reference("  reference", answer)]
    for attempt in done:
        if tensor := judge.results(attempt.observation).get(item):
            cells = _cells(tensor, answer.want, indices)
            rows.append([f"  {attempt.label}", tensor.dtype, *cells, *["<- differs"] * bool(wrong[attempt.label])])
            if random:
                own = judge.given(attempt.observation).expectation.answers[item]
                rows.append(reference("    reference, for that draw", own))
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()


def _cells(tensor: Tensor, want: Values, indices: Sequence[tuple[int, ...]]) -> list[str]:
    if tensor.values.shape != want.shape:
        return [f"shape {list(tensor.values.shape)}"]
    return [number(tensor.values[i].item(), tensor.dtype if tensor.dtype in PRECISIONS else "") for i in indices]


def _verdict(judge: Judge, attempt: Attempt) -> Iterator[str]:
    words = {
        "agreed": "agrees",
        "inconclusive": "inconclusive: " + _why_inconclusive(judge),
        "unsupported": f"unsupported: {one_line(attempt.verdict.reason)}",
        "failed": "fails",
    }
    yield f"{attempt.label}: {words[attempt.verdict.outcome]}"
    yield from (f"  one link fails alone: {repro_command(case, attempt.subject.target.name)}" for case in attempt.links)
    for fault in attempt.faults:
        severity = "major" if fault.mismatch.major else "minor"
        yield f"  {fault.kind}  {severity}  {judge.op.dtype(judge.case)}  {fault.mismatch.stage}"
        yield f"    {one_line(fault.message)}"


def _why_inconclusive(judge: Judge) -> str:
    also = ", or the single links explain what differs" * bool(judge.op.links)
    also += ", or an earlier stage fails" * bool(judge.case.derivative)
    return f"here rounding alone could explain a result of zeros{also}"
