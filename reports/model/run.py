"""A run: what was asked, what was covered and what was found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .exhibit import Exhibit
from .finding import Finding
from .measure import Measure
from .whole_model import ModelRecord

# A curve's bins cover |x| from 2**-14 to 2**14, two to a binade. They go from the most negative x to the most positive.
CURVE_BINADES = 14
CURVE_STEPS = 2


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
    julia: str = ""  # the interpreter of an adapter in Julia, if that is not the one on the path
    build: str = ""  # a fingerprint of its code and settings. Empty if unknown, which is the same as no other.
    cpu: str = ""  # the machine's instruction set, by which libraries choose kernels. It is no part of the build.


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
    # By stage: how many sampled cases had their worst error in each bin, which is named by its upper edge in ulps.
    spread: Mapping[str, Mapping[str, int]] = field(default_factory=dict, hash=False)
    # By stage, of an elementwise op: the worst error in ulps in each bin of x, or "-" for no answer, between spaces.
    curves: Mapping[str, str] = field(default_factory=dict, hash=False)
    underived: tuple[str, ...] = ()  # stages of higher derivatives that the api lacks. Those cases do not count.

    @property
    def judged(self) -> int:
        return self.agreed + self.failed + self.inconclusive


@dataclass(frozen=True)
class Recheck:
    """What an earlier finding's witness did when it was replayed."""

    target: str
    id: str
    case: str
    symptom: str  # the one that was looked for, if any
    outcome: str  # passed, failed or unverified
    note: str = ""  # why it is unverified
    # If it failed: the finding that it now belongs to, and how it shows.
    finding: str = ""
    severity: str = ""
    cause: str = ""
    measure: Measure = field(default_factory=Measure)

    @property
    def key(self) -> tuple[str, str, str]:
        """That of its entry."""
        return self.id, self.case, self.symptom


@dataclass(frozen=True)
class Passed:
    """Cases of one op and dtype that agreed on one api of one target, kept for later runs to replay."""

    target: str
    api: str
    op: str
    dtype: str
    cases: tuple[str, ...]
    lost: tuple[str, ...] = ()  # an earlier run's, which no longer pass
    again: int = 0  # how many of an earlier run's still do


@dataclass(frozen=True)
class Absence:
    """A known finding, or one of the baseline, that the run does not have."""

    target: str  # empty if no target of the run answers to it
    source: str  # known or baseline
    status: str  # fixed, not verified or not run
    id: str
    case: str
    op: str
    dtype: str
    message: str  # the entry's reason, or the old finding's message
    note: str = ""  # why it was not verified, or not run


@dataclass(frozen=True)
class Comparison:
    """What one target's findings were held against."""

    target: str
    source: str  # known or baseline
    name: str  # the file's, or the baseline's target and when it ran
    changes: tuple[str, ...] = ()  # such as "jax 0.6.2 -> 0.10.2"


@dataclass(frozen=True)
class Unreached:
    """The dtypes in which a budget ended before a target had had a case of an op."""

    target: str
    op: str  # empty if no op had one
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Reached:
    """How many jobs of an op a target has finished under a budget, in this run and in its line of baselines."""

    target: str
    op: str
    jobs: Mapping[str, int] = field(hash=False)  # by dtype


@dataclass(frozen=True)
class Tried:
    """The sizes and kinds of call that a target had, and those that it did not, in lists by their titles."""

    target: str
    lists: Mapping[str, tuple[str, ...]] = field(hash=False)


@dataclass(frozen=True)
class ApiConvention:
    """How one api differs from the reference's definition of its op."""

    op: str
    api: str
    adapter: str
    defaults: tuple[str, ...] = ()  # such as "eps = 0.001 (ours: 1e-05)"
    note: str = ""
    limits: tuple[str, ...] = ()  # what it cannot express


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
    compared: tuple[Comparison, ...] = ()
    rechecks: tuple[Recheck, ...] = ()
    absent: tuple[Absence, ...] = ()
    families: Mapping[str, str] = field(default_factory=dict)  # of its ops
    conventions: tuple[ApiConvention, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    unreached: tuple[Unreached, ...] = ()
    reached: tuple[Reached, ...] = ()
    tried: tuple[Tried, ...] = ()
    passed: tuple[Passed, ...] = ()
    fail_on: str = ""  # major, minor or regression, if it was given
    model: ModelRecord | None = None  # of an audit or a comparison, which has no tallies

    @property
    def cases(self) -> int:
        """The number of (case, target) pairs judged."""
        return sum(tally.judged for tally in self.tallies)
