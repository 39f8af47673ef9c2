"""One case on one subject: its observations, and the further ones that its verdict turns out to need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .adapters.call import Observation
from .bias import biases
from .cases.case import JVP
from .judge import Care, Judge
from .parity import disagreements, disparities, is_another_function, narrowed
from .redrawing import redrawn
from .same_draw import same_draw
from .stepwise import Steps, stepwise
from .subject import Subject, Twin
from .type_stability import instabilities
from .verdict import Mismatch, Verdict

PROBED = (
    "inferred", "uninferred", "unknown", "overinferred", "weak", "retraced", "refuses", "accepts", "unlike", "narrowed",
)  # fmt: skip


class Examination:
    """It keeps all that it saw, so that a closer look judges the same calls: a fault may come and go.

    `repeat` makes a call that works twice. `probe` also asks what the framework infers, and compares the twins.
    `first` is the observation, if the call has been made already.
    """

    def __init__(
        self,
        subject: Subject,
        judge: Judge,
        *,
        repeat: bool = False,
        probe: bool = False,
        first: Observation | None = None,
    ) -> None:
        self.subject, self.probe = subject, probe
        self.first = first or subject.observe(judge, infer=probe)
        repeat &= self.first.status == "ok"
        random = judge.op.draws(judge.case.options)
        self.again = subject.observe(judge) if repeat and not random else None
        self._same_draw = tuple(same_draw(subject, judge, self.first)) if repeat and random else ()
        self.stock = subject.stock(judge) if probe and self.first.status == "ok" and not judge.op.links else None
        self.steps: Steps | None = None  # of a chain that has failed
        self.twins: dict[str, Observation] = {}
        self._biases: tuple[Mismatch, ...] | None = None
        self.further_calls = 0  # on other values, to tell a bias from chance
        self._wrong_below: bool | None = None
        self._plain: tuple[Judge, Observation] | None = None  # the eager twin on plain values

    @classmethod
    def seeking(cls, subject: Subject, judge: Judge, wanted: Mismatch) -> Examination:
        """With just the probes that this mismatch needs."""
        return cls(
            subject, judge, repeat=wanted.symptom in ("unrepeatable", "same draw"), probe=wanted.symptom in PROBED
        )

    def verdict(self, judge: Judge, care: Care = "thorough") -> Verdict:
        verdict = judge.verdict(self.first, self.again, care=care)
        if judge.op.links and not self.subject.fused:
            return self._of_chain(judge, verdict)
        found = list(instabilities(judge, self.first))
        if judge.case.derivative:
            verdict, found = self._higher(judge, verdict), [m for m in found if m.symptom == "misplaced"]
        else:
            found += self._against_twins(judge, care)
            found += narrowed(judge, self.first, self.stock, care) if self.stock else ()
        if not verdict.mismatches:
            found += self._same_draw
        if all(mismatch.symptom == "digits" for mismatch in verdict.mismatches):
            if self._biases is None:
                self._biases, self.further_calls = biases(self.subject, judge, self.first)
            found += self._biases
        verdict = verdict.plus(found)
        if self.first.caveat:
            return replace(verdict, mismatches=tuple(replace(m, major=False) for m in verdict.mismatches))
        return verdict

    def on(self, twin: Twin, judge: Judge) -> Observation:
        if twin.cause not in self.twins:
            self.subject.announce(judge)
            self.twins[twin.cause] = twin.run(judge.expectation.call(self.subject.api))
        return self.twins[twin.cause]

    def _against_twins(self, judge: Judge, care: Care) -> Iterator[Mismatch]:
        for twin in self.subject.twins(judge.case):
            if self._compares(judge, twin):
                yield from disparities(judge, self.first, twin, self.on(twin, judge))
                if twin.cause == "mode":
                    differing = disagreements(judge, self.first, self.on(twin, judge), care)
                    yield from (self._graded(mismatch, twin, judge) for mismatch in differing)

    def _graded(self, disagreement: Mismatch, eager: Twin, judge: Judge) -> Mismatch:
        if self._plain is None:
            plain = Judge(judge.op, redrawn(judge, 1, 0))
            self.subject.announce(plain)
            self._plain = plain, eager.run(plain.expectation.call(self.subject.api))
        return replace(disagreement, major=is_another_function(*self._plain, disagreement.item or 0))

    def _compares(self, judge: Judge, twin: Twin) -> bool:
        if judge.refusal(self.first):
            return self.probe or twin.compared == "all"
        mixed = self.probe and (not judge.uniform or bool(judge.case.compute))
        return bool(self.first.outputs) and (twin.compared == "all" or (twin.compared == "mixed" and mixed))

    def _higher(self, judge: Judge, verdict: Verdict) -> Verdict:
        """The derivative of a result that is wrong already is no further finding."""
        if verdict.mismatches and self.first.status == "raised" and judge.case.derivative == "forward_over_reverse":
            return Verdict("inconclusive") if self._raises_in_forward_mode(judge) else verdict
        if not verdict.mismatches or self.first.status != "ok":
            return verdict
        if verdict.mismatches[0].stage in self.subject.unpromised:
            if not (clear := tuple(mismatch for mismatch in verdict.mismatches if mismatch.major)):
                return Verdict("inconclusive")
            verdict = Verdict("failed", clear[:1])
        if self._wrong_below is None:
            plain = Judge(judge.op, redrawn(judge, 1, 0))  # these values may hide it, as constant ones do in a resize
            self._wrong_below = _wrong_below(judge, self.first) or _wrong_below(plain, self.subject.observe(plain))
        return Verdict("inconclusive") if self._wrong_below else verdict

    def _raises_in_forward_mode(self, judge: Judge) -> bool:
        call = replace(judge.expectation.call(self.subject.api), derivative=JVP)
        seen = self.subject.run(call)
        return (seen.status, seen.message) == ("raised", self.first.message)

    def _of_chain(self, judge: Judge, verdict: Verdict) -> Verdict:
        """Only what no single link explains."""
        if not verdict.mismatches:
            return verdict
        steps = self.steps = self.steps or stepwise(self.subject, judge)
        own = tuple(mismatch for mismatch in verdict.mismatches if not steps.explain(judge, self.first, mismatch))
        return Verdict("failed", own) if own else Verdict("inconclusive")


def _wrong_below(judge: Judge, seen: Observation) -> bool:
    verdict = Judge(judge.op, judge.case.first_order()).verdict(seen, care="quick")
    return seen.status == "ok" and any(mismatch.symptom != "digits" for mismatch in verdict.mismatches)
