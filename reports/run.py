"""A run: what was asked, what was covered and what was found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .finding import Finding


@dataclass(frozen=True)
class TargetRecord:
    name: str
    adapter: str
    device: str
    mode: str
    versions: Mapping[str, str] = field(default_factory=dict)
    lacks: tuple[str, ...] = ()  # the run's ops that it has no binding of
    devices: tuple[str, ...] = ()  # those that cases were placed on
    env: Mapping[str, str] = field(default_factory=dict)  # what the target itself sets, such as its kernels
    python: str = ""  # its interpreter, if that is not the run's own
    switches: Mapping[str, str] = field(default_factory=dict)  # the settings in its process that affect results


@dataclass(frozen=True)
class Tally:
    """How the cases of one op and dtype ended on one api of one target."""

    target: str
    api: str
    op: str
    family: str
    dtype: str
    agreed: int = 0
    failed: int = 0
    inconclusive: int = 0
    unsupported: int = 0
    reasons: tuple[str, ...] = ()  # why cases were unsupported

    @property
    def judged(self) -> int:
        return self.agreed + self.failed + self.inconclusive


@dataclass(frozen=True)
class Run:
    seed: int
    cases_per_op: int  # 0 if a budget set the number
    version: str  # layerdiff's
    started: str  # ISO 8601, UTC
    seconds: float
    targets: tuple[TargetRecord, ...]
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    tallies: tuple[Tally, ...]
    findings: tuple[Finding, ...]
    interrupted: bool = False
    problems: tuple[str, ...] = ()  # what was asked and could not be done, such as a target that did not start
    budget: float | None = None  # seconds
    notes: tuple[str, ...] = ()  # what the run left out by design, and how to go deeper
    shard: tuple[int, ...] = ()  # I and N, if it is one of several
    quick: bool = False  # whether it was a first look, which tries fewer kinds of case

    @property
    def cases(self) -> int:
        """The number of (case, target) pairs judged."""
        return sum(tally.judged for tally in self.tallies)
