"""What the search remembers of one subject, in order to choose its next cases. Others read it, and only it writes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from layerdiff import allowance
from layerdiff.adapters.worker.series import form
from layerdiff.cases.model.case import FORWARD_OVER_FORWARD, JVP, SECOND_ORDER
from layerdiff.examine.examination import Examination
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Verdict
from layerdiff.targets.subject import Subject

MAX_DEATHS = 3  # each costs a restart, so a subject that keeps crashing or hanging leaves the job
MAX_REFUSALS = 3  # of a kind of derivative that it has never given


@dataclass
class SearchState:
    met: set[Hashable] = field(default_factory=set)  # features of the signatures that it has had
    given_up: set[str] = field(default_factory=set)  # regimes
    lossy: set[str] = field(default_factory=set)  # the stages in which it has lost digits
    derived: set[str] = field(default_factory=set)  # the kinds of higher derivative that it has given
    refusals: Counter[str] = field(default_factory=Counter)  # and how often it has said that it lacks each
    # Of the present job:
    owed: int = 0  # cases still to judge, of the regimes so far
    majors: int = 0
    deaths: int = 0
    seconds: float = math.inf  # that are left for the present regime
    # Of the present signature:
    sound: Hashable = None  # the form of an observation that has agreed
    pace: float = 0.0  # and the seconds that its call took

    def begin_job(self) -> None:
        self.owed = self.majors = self.deaths = 0
        self.seconds = math.inf

    def begin_regime(self, quota: int, seconds: float = math.inf) -> None:
        self.owed, self.seconds = max(self.owed, 0) + quota, seconds

    @contextmanager
    def metered(self) -> Iterator[None]:
        began = allowance.used() if self.seconds < math.inf else None
        yield
        if began is not None:
            self.seconds -= allowance.used() - began

    def begin_signature(self) -> None:
        self.sound = None

    @contextmanager
    def in_corner(self) -> Iterator[None]:
        """Major failures within the block do not count after it."""
        before = self.majors
        try:
            yield
        finally:
            self.majors = before

    def meet(self, features: Iterable[Hashable]) -> None:
        self.met.update(features)

    def lacks(self, derivative: str) -> bool:
        return self.refusals[derivative] >= MAX_REFUSALS and derivative not in self.derived

    @property
    def underived(self) -> tuple[str, ...]:
        """As stages. A second derivative that goes forward over reverse needs forward mode."""
        kinds = self.refusals.keys() - self.derived - {FORWARD_OVER_FORWARD}
        return tuple(sorted({"second_order" if kind == SECOND_ORDER[0] else JVP for kind in kinds}))

    def learn(self, derivative: str, seen: Examination, verdict: Verdict) -> None:
        if is_underived(derivative, seen, verdict):
            self.refusals[derivative] += 1
        elif seen.first.status == "ok":
            self.derived.add(derivative)
        self.majors += verdict.major
        self.deaths += seen.first.status in ("crashed", "hung")
        self.owed -= verdict.outcome != "unsupported" and not is_barred(seen.subject, verdict)
        self.given_up |= {m.stage for m in verdict.mismatches}.intersection(seen.subject.unpromised)
        self.lossy |= {m.stage for m in verdict.mismatches if m.symptom is Symptom.LOST_DIGITS}
        if verdict.outcome == "agreed":
            self.sound, self.pace = form(seen.first), seen.first.seconds

    def goes_on(self, regime: str, enough: int) -> bool:
        return regime not in self.given_up and self.deaths < MAX_DEATHS and self.majors < enough and self.seconds >= 0


def is_underived(derivative: str, seen: Examination, verdict: Verdict) -> bool:
    """Whether the framework runs the call, and says that it has no such derivative of it."""
    higher = bool(derivative) and seen.first.stage not in ("forward", "gradient")
    return higher and verdict.outcome == "unsupported" and not seen.first.mishap and not seen.subject.own


def is_barred(subject: Subject, verdict: Verdict) -> bool:
    """Whether the call stopped short, so that other values would show no more of the op."""
    return not subject.own and any(one.weighty and one.symptom.has(Sign.STOPS) for one in verdict.mismatches)
