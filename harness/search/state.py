"""What the search remembers of one subject, in order to choose its next cases. Others read it, and only it writes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from layerdiff.adapters.worker.series import form
from layerdiff.examine.examination import Examination
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Verdict

MAX_DEATHS = 3  # each costs a restart, so a subject that keeps crashing or hanging leaves the job


@dataclass
class SearchState:
    met: set[Hashable] = field(default_factory=set)  # features of the signatures that it has had
    given_up: set[str] = field(default_factory=set)  # regimes
    lossy: set[str] = field(default_factory=set)  # the stages in which it has lost digits
    # Of the present job:
    owed: int = 0  # cases still to judge, of the regimes so far
    majors: int = 0
    deaths: int = 0
    # Of the present signature:
    sound: Hashable = None  # the form of an observation that has agreed
    pace: float = 0.0  # and the seconds that its call took

    def begin_job(self) -> None:
        self.owed = self.majors = self.deaths = 0

    def begin_regime(self, quota: int) -> None:
        self.owed = max(self.owed, 0) + quota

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

    def learn(self, seen: Examination, verdict: Verdict) -> None:
        self.majors += verdict.major
        self.deaths += seen.first.status in ("crashed", "hung")
        self.owed -= verdict.outcome != "unsupported"
        self.given_up |= {m.stage for m in verdict.mismatches}.intersection(seen.subject.unpromised)
        self.lossy |= {m.stage for m in verdict.mismatches if m.symptom is Symptom.LOST_DIGITS}
        if verdict.outcome == "agreed":
            self.sound, self.pace = form(seen.first), seen.first.seconds

    def goes_on(self, regime: str, enough: int) -> bool:
        return regime not in self.given_up and self.deaths < MAX_DEATHS and self.majors < enough
