"""One case on several subjects, with their answers side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model import ids
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.examine.examination import Examination
from layerdiff.explain.contrast import contrasted
from layerdiff.explain.diagnosis import Diagnosis, diagnose
from layerdiff.explain.measure import measured
from layerdiff.explain.messages import inputs_text, message, number, result_name, true_value
from layerdiff.explain.triggering import with_trigger
from layerdiff.explain.witness import new_witness
from layerdiff.judge.expectation import Answer
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import as_seen
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.analysis.trigger_words import in_words
from layerdiff.reports.model.message import repro_command
from layerdiff.reports.model.text import one_line
from layerdiff.targets.subject import Subject

SHOWN = 6  # elements of each result


@dataclass(frozen=True)
class Diagnosed:
    mismatch: Mismatch
    kind: str
    message: str
    defect: str = ""  # its id, cause and trigger, in words


@dataclass(frozen=True)
class Attempt:
    subject: Subject
    observation: Observation
    verdict: Verdict
    faults: tuple[Diagnosed, ...]
    links: tuple[str, ...] = ()  # of a chain, the cases of the links that fail alone

    @property
    def label(self) -> str:
        return f"{self.subject.target.name}  {self.subject.api}"


def try_on(filled: FilledCase, subjects: Sequence[Subject], *, triggers: bool = False) -> list[Attempt]:
    done = []
    for subject in subjects:
        seen = Examination(subject, filled, repeat=True, probe=True)
        if filled.op.links and seen.verdict(filled).mismatches:
            seen.by_own_links(filled)
        verdict = seen.verdict(filled)
        faults = []
        for mismatch in sorted(verdict.mismatches, key=lambda m: not m.major):
            own = diagnose(subject, filled, mismatch)
            diagnosis = contrasted(subject, filled, mismatch, own)
            defect = _defect(subject, filled, seen.first, mismatch, own) if triggers else ""
            text = message(subject.api, filled, mismatch, diagnosis)
            faults.append(Diagnosed(mismatch, diagnosis.kind, text, defect))
        blamed = tuple(ids.encode(case) for case in seen.steps.culprits.values()) if seen.steps else ()
        done.append(Attempt(subject, seen.first, verdict, tuple(faults), blamed))
    return done


def _defect(subject: Subject, filled: FilledCase, seen: Observation, mismatch: Mismatch, diagnosis: Diagnosis) -> str:
    """As a run would find it from this witness."""
    witness = new_witness(subject, filled, seen, mismatch, diagnosis, measured(subject, filled, mismatch))
    witness = with_trigger(witness, subject, filled, mismatch, diagnosis)
    return witness.defect and f"defect {witness.defect} ({witness.root.partition(';')[0]}): {in_words(witness.trigger)}"


def account(filled: FilledCase, done: Sequence[Attempt]) -> str:
    """The inputs; each result by the reference and by every subject; then the verdicts."""
    blocks = [[filled.op.name, *(f"  {line}" for line in inputs_text(filled).splitlines())]]
    blocks += [list(_result(filled, item, done)) for item in filled.expectation.want]
    blocks.append([line for attempt in done for line in _verdict(filled, attempt)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _result(filled: FilledCase, item: Item, done: Sequence[Attempt]) -> Iterator[str]:
    answer, dtype = filled.expectation.answers[item], filled.case.precision.name
    shape = answer.want.shape
    wrong = {a.label: [f.mismatch for f in a.faults if f.mismatch.item == item] for a in done}
    worst = [m.index for found in wrong.values() for m in found if not isinstance(m.got, str)]
    first = [tuple(map(int, np.unravel_index(i, shape))) for i in range(min(SHOWN, answer.want.size))]
    indices = sorted(list(dict.fromkeys(worst + first))[:SHOWN])

    def reference(label: str, answer: Answer) -> list[str]:
        return [label, "", *("any" if answer.free[i] else true_value(answer.want[i], dtype) for i in indices)]

    random = filled.random
    rows = [[f"{result_name(filled, item)}, shape {list(shape)}", "", *(str(list(i)) if i else "" for i in indices)]]
    rows += [] if random else [reference("  reference", answer)]
    for attempt in done:
        if tensor := filled.results(attempt.observation).get(item):
            cells = _cells(tensor, answer.want, indices)
            rows.append([f"  {attempt.label}", tensor.dtype, *cells, *(["<- differs"] if wrong[attempt.label] else [])])
            if random:
                own = as_seen(filled, attempt.observation).expectation.answers[item]
                rows.append(reference("    reference, for that draw", own))
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()


def _cells(tensor: Tensor, want: Values, indices: Sequence[tuple[int, ...]]) -> list[str]:
    if tensor.values.shape != want.shape:
        return [f"shape {list(tensor.values.shape)}"]
    return [number(tensor.values[i].item(), tensor.dtype if tensor.dtype in PRECISIONS else "") for i in indices]


def _verdict(filled: FilledCase, attempt: Attempt) -> Iterator[str]:
    words = {
        "agreed": "agrees",
        "inconclusive": "inconclusive: " + _why_inconclusive(filled),
        "unsupported": f"unsupported: {one_line(attempt.verdict.reason)}",
        "failed": "fails",
    }
    yield f"{attempt.label}: {words[attempt.verdict.outcome]}"
    yield from (f"  one link fails alone: {repro_command(case, attempt.subject.target.name)}" for case in attempt.links)
    for fault in attempt.faults:
        severity = "major" if fault.mismatch.major else "minor"
        yield f"  {fault.kind}  {severity}  {filled.op.dtype(filled.case)}  {fault.mismatch.stage}"
        yield from (f"    {one_line(line)}" for line in (fault.message, fault.defect) if line)


def _why_inconclusive(filled: FilledCase) -> str:
    also = ", or the single links explain what differs" if filled.op.links else ""
    if filled.case.derivative:
        also += ", or an earlier stage fails"
    return f"here rounding alone could explain a result of zeros{also}"
