"""One case on one subject: its observations, and the further ones that its verdict turns out to need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from layerdiff.adapters.call import Observation
from layerdiff.cases.model.case import FORWARD_OVER_FORWARD, JVP, SECOND_ORDER
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import is_refusal, verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.trials import Care
from layerdiff.judge.type_stability import instabilities
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.model.causes import Cause
from layerdiff.targets.subject import Subject, Twin

from .bias import biases
from .both_modes import has_other_gradient, unless_true_derivative
from .chains import Steps, for_links, stepwise
from .own_reference_run import beside_reference, may_be_excused
from .same_draw import same_draw
from .stated_limits import with_limits
from .twins import disagreements, disparities, is_another_function, narrowed
from .unit_values import Probe, on_unit_values


class Examination:
    """It keeps all that it saw, so that a closer look judges the same calls: a fault may come and go.

    `repeat` makes a call that works twice. `probe` also asks what the framework infers, and compares the twins.
    `first` is the observation, if the call has been made already.
    """

    def __init__(
        self,
        subject: Subject,
        filled: FilledCase,
        *,
        repeat: bool = False,
        probe: bool = False,
        first: Observation | None = None,
    ) -> None:
        self.subject, self.probe = subject, probe
        self.first = first or subject.observe(filled, infer=probe)
        repeat &= self.first.status == "ok"
        self.again = subject.observe(filled) if repeat and not filled.random else None
        self._same_draw = tuple(same_draw(subject, filled, self.first)) if repeat and filled.random else ()
        self.stock = subject.stock(filled) if probe and self.first.status == "ok" and not filled.op.links else None
        self.steps: Steps | None = None  # of a chain that has failed
        self.twins: dict[Cause, Observation] = {}
        self._biases: tuple[Mismatch, ...] | None = None
        # Forward over forward takes a pass for each element, and it takes other values to tell a bias from chance.
        by_elements = filled.case.differentiate if filled.case.derivative == FORWARD_OVER_FORWARD else ()
        self.further_calls = sum(filled.case.tensors[name].size for name in by_elements)
        self._theirs: Observation | None = None  # of the user's reference
        self._wrong_below: bool | None = None
        self._plain: Probe | None = None  # the eager twin on plain values

    @classmethod
    def seeking(cls, subject: Subject, filled: FilledCase, wanted: Mismatch) -> Examination:
        """With just the probes that this mismatch needs."""
        return cls(subject, filled, repeat=wanted.symptom.has(Sign.SECOND_CALL), probe=wanted.symptom.has(Sign.PROBED))

    def verdict(self, filled: FilledCase, care: Care = "thorough") -> Verdict:
        verdict = verdict_of(filled, self.first, self.again, care=care, same_bits=self.subject.repeats_exactly)
        if self.first.status == "raised" and not self.subject.own:
            verdict = with_limits(verdict)
        if filled.op.links and not self.subject.fused:
            return self._of_chain(filled, verdict)
        if self.subject.run_reference and may_be_excused(filled, verdict):
            self._theirs = self._theirs or self.subject.run_reference(filled.call(self.subject.api))
            verdict = beside_reference(filled, verdict, self._theirs, care)
        found = list(instabilities(filled, self.first))
        if filled.case.derivative:
            verdict, found = self._higher(filled, verdict), [m for m in found if m.symptom is Symptom.MISPLACED]
        else:
            found += self._against_twins(filled, care)
            if self.stock and (override := self.subject.adapter.override):
                found += narrowed(filled, self.first, self.stock, override, care)
        if not verdict.mismatches:
            found += self._same_draw
        if not verdict.faults:
            if self._biases is None:
                self._biases, calls = biases(self.subject, filled, self.first)
                self.further_calls += calls
            found += self._biases
        verdict = verdict.plus(found)
        if self.first.caveat:
            return replace(verdict, mismatches=tuple(replace(m, major=False, behind=()) for m in verdict.mismatches))
        return verdict

    def on(self, twin: Twin, filled: FilledCase) -> Observation:
        if twin.cause not in self.twins:
            self.twins[twin.cause] = self.subject.through(twin).observe(filled)
        return self.twins[twin.cause]

    def _against_twins(self, filled: FilledCase, care: Care) -> Iterator[Mismatch]:
        for twin in self.subject.twins(filled.case):
            if self._compares(filled, twin):
                yield from disparities(filled, self.first, twin, self.on(twin, filled))
                if twin.cause is Cause.MODE:
                    differing = disagreements(filled, self.first, self.on(twin, filled), care)
                    yield from (self._graded(mismatch, twin, filled) for mismatch in differing)

    def _graded(self, disagreement: Mismatch, eager: Twin, filled: FilledCase) -> Mismatch:
        self._plain = plain = self._plain or on_unit_values(self.subject.through(eager), filled)
        return replace(disagreement, major=plain is not None and is_another_function(*plain, disagreement.item or 0))

    def _compares(self, filled: FilledCase, twin: Twin) -> bool:
        if is_refusal(filled, self.first):
            return self.probe or twin.compared == "all"
        mixed = self.probe and (not filled.uniform or bool(filled.case.compute))
        return bool(self.first.outputs) and (twin.compared == "all" or (twin.compared == "mixed" and mixed))

    def _higher(self, filled: FilledCase, verdict: Verdict) -> Verdict:
        """The derivative of a result that is wrong already is no further finding."""
        if verdict.mismatches and self.first.status == "raised" and filled.case.derivative in SECOND_ORDER[1:]:
            return Verdict("inconclusive") if self._raises_in_forward_mode(filled) else verdict
        if not verdict.mismatches or self.first.status != "ok":
            return verdict
        if verdict.mismatches[0].stage in self.subject.unpromised:
            if not (clear := tuple(mismatch for mismatch in verdict.mismatches if mismatch.major)):
                return Verdict("inconclusive")
            verdict = Verdict("failed", clear[:1])
        if self._wrong_below is None:
            self._wrong_below = _wrong_below(filled, self.first)
            # These values may hide it, as constant ones do in a resize.
            if not self._wrong_below and (plain := on_unit_values(self.subject, filled)):
                self._wrong_below = _wrong_below(*plain)
            if not self._wrong_below and filled.expectation.transposed:
                self._wrong_below = has_other_gradient(self.subject, filled)
        if self._wrong_below:
            return Verdict("inconclusive")
        return unless_true_derivative(filled, self.first, verdict) if filled.expectation.transposed else verdict

    def _raises_in_forward_mode(self, filled: FilledCase) -> bool:
        call = replace(filled.call(self.subject.api), derivative=JVP)
        seen = self.subject.run(call)
        return (seen.status, seen.message) == ("raised", self.first.message)

    def by_own_links(self, filled: FilledCase) -> bool:
        """Whether a chain's links had been run on a twin, and now have been on the subject, for the next verdict."""
        if borrowed := self.steps is not None and for_links(self.subject) is not self.subject:
            self.steps = stepwise(self.subject, filled)
        return borrowed

    def _of_chain(self, filled: FilledCase, verdict: Verdict) -> Verdict:
        """Only what no single link explains."""
        if not verdict.mismatches:
            return verdict
        steps = self.steps = self.steps or stepwise(for_links(self.subject), filled)
        own = tuple(mismatch for mismatch in verdict.mismatches if not steps.explain(filled, self.first, mismatch))
        return Verdict("failed", own) if own else Verdict("inconclusive")


def _wrong_below(filled: FilledCase, seen: Observation) -> bool:
    verdict = verdict_of(FilledCase(filled.op, filled.case.first_order()), seen, care="quick")
    return seen.status == "ok" and bool(verdict.faults)
