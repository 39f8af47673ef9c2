"""Wrong results that another result of the same call hides, as the input's gradient may hide a parameter's.

A verdict names the worst result of each stage and symptom. Mostly one cause has spoilt the others too, and then its
witness only names them. One that has another cause, or that is wrong on other cases, gets a witness of its own.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Sign
from layerdiff.judge.verdict import CLEARLY, Mismatch, stored_symptom
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.targets.subject import Subject

from .diagnosis import diagnose
from .failures import Failure
from .messages import result_name
from .sightings import Sighting, Sightings
from .wrong_output import follows_from_output

LONG = 500  # elements, from which sums are long enough for faults of their own
WITNESSES, DEAR_WITNESSES = 3, 1  # that hidden results get, and on a target that compiles
APART = 3  # cases on which one of two results was right, before the two are taken to have causes of their own
TOO = "; wrong too: "


@dataclass
class WrongResults:
    """For each result, the smallest case on which it was clearly wrong."""

    waiting: dict[Hashable, tuple[Failure, tuple[Mismatch, ...]]] = field(default_factory=dict)
    done: set[Hashable] = field(default_factory=set)
    # By dtype, stage and two results, the first of which was wrong: whether the second was too.
    pairs: Counter[tuple[str, str, Item | None, Item | None, bool]] = field(default_factory=Counter)
    witnesses: int = 0

    def add(self, filled: FilledCase, failure: Failure) -> None:
        worst, case, dtype = failure.mismatch, filled.case, filled.op.dtype(filled.case)
        if not worst.major or worst.item is None or not worst.symptom.has(Sign.BOUNDED) or case.way:
            return
        wrong = (worst, *worst.behind)
        clear = [one for one in wrong if one.excess >= CLEARLY]
        judged = [item for item in filled.expectation.want if filled.stage(item) == worst.stage]
        for one, other in itertools.product(clear, judged):
            self.pairs[dtype, worst.stage, one.item, other, any(other == m.item for m in wrong)] += 1
        for one in clear if len(judged) > 1 else ():
            key = dtype, one.key, one.item, case.size > LONG
            if key not in self.done and (key not in self.waiting or case.size < self.waiting[key][0].case.size):
                self.waiting[key] = replace(failure, mismatch=one.singled_out()), wrong

    def with_own_cause(self, op: Op, subject: Subject, seen: Sightings) -> Iterator[Failure]:
        """The failures that need a witness, each of which must be in `seen` before the next is asked for."""
        most = DEAR_WITNESSES if subject.compiles else WITNESSES
        while self.waiting and self.witnesses < most:
            failure, wrong = self.waiting.pop(key := min(self.waiting, key=lambda key: self.waiting[key][0].case.size))
            self.done.add(key)
            filled, own = FilledCase(op, failure.case), failure.mismatch
            shown, name = _alike(seen, filled, own), result_name(filled, own.item or 0)
            # Behind a known defect's trigger it would count as that defect, whatever its cause.
            if not shown or any(one.witness.status for one in shown):
                continue
            if failure.case.size <= LONG and any(one.witness.result == name for one in shown):
                continue
            if home := self._home(subject, filled, failure, wrong, shown):
                _name_in(home, name)
            else:
                self.witnesses += 1
                yield failure

    def _home(
        self, subject: Subject, filled: FilledCase, failure: Failure, wrong: tuple[Mismatch, ...], shown: list[Sighting]
    ) -> Sighting | None:
        """The sighting whose cause explains this result too."""
        own, by_result = failure.mismatch, {one.witness.result: one for one in reversed(shown)}
        rivals = [(one, by_result[name]) for one in wrong if (name := result_name(filled, one.item or 0)) in by_result]
        if rivals and follows_from_output(subject, filled, failure.seen.first, own):
            return rivals[0][1]
        cause, name = diagnose(subject, filled, own).cause, result_name(filled, own.item or 0)
        formula = Trait.FORMULA in shared_traits(cause)
        homes = [one for one in shown if _alike_causes(cause, one.witness.cause)]
        if home := next((one for one in homes if one.witness.result == name or not formula), None):
            return home
        # Both are diagnosed on this case if they can be, since another case may give one fault another name.
        causes = {
            one.item: diagnose(subject, filled, one.singled_out()).cause for one, _ in rivals if one.item != own.item
        }
        for item in filled.op.definition.tensors if isinstance(own.item, str) else filled.expectation.want:
            if item != own.item and (sighting := by_result.get(result_name(filled, item))):
                theirs = causes.get(item, sighting.witness.cause)
                if theirs == cause and not self._part(filled, own, item) if formula else _alike_causes(cause, theirs):
                    return sighting
        return None

    def _part(self, filled: FilledCase, one: Mismatch, other: Item) -> bool:
        """Whether either is mostly right where the other is wrong. One wrong formula spoils both on most cases."""
        dtype, stage = filled.op.dtype(filled.case), one.stage
        pairs = itertools.permutations((one.item, other))
        return any(
            self.pairs[dtype, stage, a, b, False] > max(self.pairs[dtype, stage, a, b, True], APART - 1)
            for a, b in pairs
        )


def _alike(seen: Sightings, filled: FilledCase, mismatch: Mismatch) -> list[Sighting]:
    where = filled.op.dtype(filled.case), mismatch.stage, True
    placed = (own for place, own in seen.at.items() if (place.dtype, place.stage, place.major) == where)
    return [one for own in placed for one in own if one.witness.measure.symptom == stored_symptom(mismatch)]


def _alike_causes(one: str, other: str) -> bool:
    """Which kind of rounding it is called depends on the values, except that a probe proves a narrow accumulator."""
    if one == other or Trait.FORMULA in shared_traits(one, other):
        return True
    return Cause.NARROW_ACCUMULATOR not in (one, other) and Trait.ROUNDING in shared_traits(one, other)


def _name_in(sighting: Sighting, name: str) -> None:
    witness = sighting.witness
    said, _, named = witness.message.partition(TOO)
    if name != witness.result and not witness.follows:
        names = sorted({name, *filter(None, named.split(", "))})
        sighting.witness = replace(witness, message=said + TOO + ", ".join(names))
