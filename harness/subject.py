"""A subject: one function under test, in a worker or in this process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .adapters.call import Call, Observation
from .judge import Judge
from .reports.run import TargetRecord


@dataclass(frozen=True, eq=False)
class Subject:
    target: TargetRecord
    api: str
    run: Callable[[Call], Observation]

    @property
    def compiles(self) -> bool:
        """Whether a new signature costs far more than new values."""
        return self.target.mode == "compiled"

    def observe(self, judge: Judge) -> Observation:
        return self.run(judge.expectation.call(self.api))

    def observations(self, judge: Judge, repeat: bool) -> list[Observation]:
        """One observation or, to see whether a call that works gives the same bits again, two."""
        first = self.observe(judge)
        return [first, self.observe(judge)] if repeat and first.status == "ok" else [first]
