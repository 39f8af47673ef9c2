"""Which witnesses are one defect. Probing has given each a root from its own evidence, and this adds what only
several witnesses show together."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias

from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.defect import Member, defect_id, stem
from layerdiff.reports.model.measure import NON_FINITE, NUMERIC, RAISES, gist
from layerdiff.reports.model.trigger import DTYPE, OF_THE_FAILURE, STAGE, UNPROBED, Clause, Condition

from .impact import cause_of

Groups: TypeAlias = dict[str, list[Member]]  # by a defect's id
# The first words of the facts that tell the parts of a function apart, so that two faults may well share them.
_GENERAL = (DTYPE, "call", "derivative", "placement", "precision", "tensor")
_STOPPED = (Cause.EXCEPTION, Cause.MODE, Cause.CANNOT_BE_INFERRED)


def grouped(members: Iterable[Member]) -> Groups:
    groups: Groups = {}
    for member in members:
        groups.setdefault(member.defect, []).append(member)
    _move_strays(groups)
    _move_unexplained(groups, _is_like)
    _move_unexplained(groups, _overflows_alike)
    groups = {identity: own for identity, own in groups.items() if own}
    _join(groups, _same_exception, _api)
    _join(groups, _same_trigger, _function)
    _join(groups, _same_junk, _function)
    _join_adapters(groups)
    return groups


def _function(member: Member) -> Hashable:
    return member.finding.target, member.finding.api, member.finding.op


def _api(member: Member) -> Hashable:
    """One api, in whichever mode and through whichever adapter its framework runs it."""
    return member.finding.adapter.rpartition("-")[2], member.finding.device, member.finding.api


def _beside(groups: Groups, place: Callable[[Member], Hashable]) -> Iterable[list[tuple[str, Member]]]:
    found = defaultdict(list)
    for identity, members in sorted(groups.items()):
        for member in members:
            found[place(member)].append((identity, member))
    return found.values()


def _move_strays(groups: Groups) -> None:
    """Some roots only say how a fault was met. If the same function shows what it is, the witness goes there."""
    major = {identity for identity, members in groups.items() if any(member.major for member in members)}
    for own in _beside(groups, _function):
        for identity, stray in own:
            homes = (home for home, member in own if _explains(member, stray, alone=identity not in major))
            if (home := next(homes, identity)) != identity:
                groups[identity].remove(stray)
                groups[home].append(stray)


def _explains(member: Member, stray: Member, *, alone: bool) -> bool:
    """`alone` says that the stray's own defect has no major witness, and so no probe has named its cause."""
    cause, own, same_stage = cause_of(member), stray.witness, member.finding.stage == stray.finding.stage
    if _unexplained(stray):
        return False
    if cause_of(stray) in (Cause.EMPTY_INPUT, Cause.MODE) and cause not in (Cause.EMPTY_INPUT, Cause.MODE):
        same = own.cause == member.witness.cause and own.measure.symptom not in NUMERIC and same_stage
        return _same_exception(member, stray) if _raises(stray) else same
    if own.follows and cause_of(stray) == Cause.TIE_OR_KINK:  # no choice at a tie makes an output wrong
        return cause == Cause.WRONG_FORMULA and member.major and member.finding.stage == "forward"
    if not alone or cause == cause_of(stray):
        return False
    if cause == Cause.NARROW_ACCUMULATOR:  # a sum that is kept in float16 overflows on huge input too
        overflows = (cause_of(stray), stray.finding.dtype) == (Cause.OVERFLOW, "float16")
        return member.major and same_stage and (overflows or own.cause == cause)
    return own.cause == cause == Cause.CANCELLATION


def _unexplained(member: Member) -> bool:
    return member.witness.repeat and not member.witness.root


def _move_unexplained(groups: Groups, is_like: Callable[[Member, Member], bool]) -> None:
    """The run ended first, so nothing speaks for a further defect. One api may serve all ranks of an op."""
    probed = {identity for identity, members in groups.items() if any(member.witness.root for member in members)}
    for own in _beside(groups, lambda member: (_api(member), stem(member.finding.op))):
        for identity, stray in own:
            if (
                identity not in probed
                and _unexplained(stray)
                and (homes := [pair for pair in own if is_like(pair[1], stray)])
            ):
                home, _ = max(homes, key=lambda pair: _likeness(pair[1], stray))
                groups[identity].remove(stray)
                groups[home].append(stray)


def _likeness(member: Member, stray: Member) -> tuple[bool, bool]:
    return member.witness.cause == stray.witness.cause, member.witness.measure.symptom == stray.witness.measure.symptom


def _is_like(member: Member, stray: Member) -> bool:
    symptoms = {stray.witness.measure.symptom, member.witness.measure.symptom}
    alike = _same_exception(member, stray) if _raises(stray) else len(symptoms) == 1 or symptoms <= set(NUMERIC)
    same_stage = member.finding.stage == stray.finding.stage
    # Another target may have faults of its own, so there the diagnosis must agree too.
    near = member.finding.target == stray.finding.target or member.witness.cause == stray.witness.cause
    return bool(member.witness.root) and member.major == stray.major and same_stage and alike and near


def _overflows_alike(member: Member, stray: Member) -> bool:
    """A NaN or inf that its diagnosis does not account for, where a step is known to overflow in the same dtype."""
    vague = stray.witness.cause in (Cause.BREAKDOWN, Cause.NAN_OR_INF) and stray.witness.measure.symptom == NON_FINITE
    own, theirs = ((one.finding.dtype, one.major) for one in (stray, member))
    upstream = member.finding.stage in ("forward", stray.finding.stage)
    return vague and own == theirs and upstream and member.witness.cause == Cause.OVERFLOW


def _join(groups: Groups, are_one: Callable[[Member, Member], bool], place: Callable[[Member], Hashable]) -> None:
    """Whole defects, of which some two witnesses in one place are one."""
    homes: dict[str, str] = {}

    def home(identity: str) -> str:
        return home(homes[identity]) if identity in homes else identity

    def rank(identity: str) -> tuple[bool, bool, str]:
        """A major's id is kept, then one that probes gave, since it comes again in other runs, and else the least."""
        members = groups[identity]
        return not any(one.major for one in members), all(map(_unexplained, members)), identity

    for own in _beside(groups, place):
        for (first, one), (second, other) in itertools.combinations(own, 2):
            if home(first) != home(second) and are_one(one, other):
                kept, gone = sorted(map(home, (first, second)), key=rank)
                homes[gone] = kept
                groups[kept] += groups.pop(gone)


def _raises(member: Member) -> bool:
    stopped = cause_of(member) in _STOPPED and isinstance(member.witness.got, str)
    return stopped or member.witness.measure.symptom.startswith(RAISES)


def _same_exception(one: Member, other: Member) -> bool:
    """One api may serve several ops."""
    return _raises(one) and _raises(other) and gist(str(one.witness.got)) == gist(str(other.witness.got))


def _same_trigger(one: Member, other: Member) -> bool:
    """Memory that is misread, say, gives wrong numbers, NaN or other junk on each call, and so several diagnoses."""
    for own, theirs in itertools.product(one.witness.trigger, other.witness.trigger):
        mine, yours = dict(_needs(own)), dict(_needs(theirs))
        particular = [fact for fact in mine if fact.partition(" ")[0] not in _GENERAL]
        if UNPROBED in (own.fails, theirs.fails) or not particular or mine.keys() != yours.keys():
            continue
        # The two passes of a kernel read their tensors alike, but each has sums and formulas of its own.
        passes = one.finding.stage == other.finding.stage or any(fact.startswith("layout") for fact in particular)
        if passes and all(_overlap(mine[fact], yours[fact]) for fact in mine):
            return True
    return False


def _same_junk(one: Member, other: Member) -> bool:
    """A result that does not repeat may happen to repeat, and then gets another diagnosis on the very same case."""
    places = {(member.witness.case, member.finding.stage, member.witness.result) for member in (one, other)}
    numeric = {one.witness.measure.symptom, other.witness.measure.symptom} <= set(NUMERIC)
    return len(places) == 1 and numeric and Cause.NOT_REPEATABLE in (cause_of(one), cause_of(other))


def _needs(clause: Clause) -> Iterator[tuple[str, Condition]]:
    """Of the case. Which gradient is wrong, and which flaw fits, vary with the witness."""
    for one in clause.conditions:
        if one.fact not in (STAGE, *OF_THE_FAILURE) and not one.fact.startswith(("harm", "gradient")):
            yield one.fact, one


def _overlap(one: Condition, other: Condition) -> bool:
    return not set(one.among).isdisjoint(other.among) if one.among else one.is_near(other)


def _join_adapters(groups: Groups) -> None:
    """A library on a framework shares that framework's defect, or else has its own on each of its back ends."""
    homes: dict[tuple[str, str], str] = {}
    for identity, members in sorted(groups.items(), key=lambda pair: min(m.finding.adapter for m in pair[1])):
        (finding, _), root = members[0], members[0].root
        library, _, engine = finding.adapter.rpartition("-")
        if library and identity == defect_id(finding.adapter, root):
            below = defect_id(engine, root)
            home = below if below in groups else homes.setdefault((library, root), identity)
            if home != identity:
                groups[home] += groups.pop(identity)
