"""Share a number of cases among dtypes and kinds of signature."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from .adapters.registry import ADAPTERS
from .cases.case import NO_GRAD, WAYS, Case
from .cases.catalogue import Op
from .cases.draw import LONG, Narrowing, Regime, Size
from .cases.dtypes import FLOATS, INTEGER, PRECISIONS
from .cases.model_sizes import HEAVY, sizes_of
from .cases.signature import Request
from .cases.strategies import stable_seed
from .cases.themes import ROTATION
from .subject import Subject

# What a regime cannot use, because the op or the target has no such cases, passes to the next. "small" takes the rest,
# and comes before the dearer two: a plain fault is then met, confirmed and shrunk on cheap cases.
SHARES: dict[Regime, float] = {
    "integer": 0.1,
    "mixed": 0.09,
    "autocast": 0.03,
    "empty": 0.05,
    "small": 0,
    "jvp": 0.05,
    "second_order": 0.07,
    "simd": 0.23,
    "long": 0.16,
}
# High ranks and models' sizes come on top of a job's cases, and so take nothing from the search among values.
HIGH_RANK_SHARE = 0.04
FEWEST = 16  # cases in a job that gets high ranks, or the heavy sizes
ALL_SIZES = 100  # cases in a job that gets an op's whole list of sizes, where a new one needs no compilation
CASES_PER_SIZE = 10  # where it does
CASES_PER_WAY = 36  # and for each other way of calling, which is a compilation too
HIGHER = ("jvp", "second_order")
CORNERS = ("integer", "mixed", "autocast", *HIGHER)
NOT_IN_CHAINS = ("integer", "jvp", "second_order", "long")
PARTNERS = {  # the dtypes that parameters have in practice, beside each dtype of input
    "float64": ("float32",),
    "float32": ("float64", "bfloat16", "float16"),
    "bfloat16": ("float32",),
    "float16": ("float32",),
}
SHORT = 50  # a job with fewer cases cannot afford every regime
DRAWS = {False: 4, True: 32}  # cases for each signature, on a target that does not compile and on one that does
LONG_DRAWS = 6  # on one that does, for long cases: there the length matters more than the values
SLOW_DRAWS = 64  # on one that takes seconds to
HIGHER_DRAWS = 22  # on one that does, for a higher derivative: each theme once
GLANCE = ROTATION  # cases for each op and dtype in a budget's first round
ROUNDS = (25, 50, 100, 200)  # and in the later ones, of which the last repeats
SPARE = {False: 0.45, True: 0.35}  # seconds of further values for a signature, under a budget with ample leisure
LENGTH_PER_CASE = 250
LONGER = 3  # under a budget 16 bits get so many times the long cases, and so many times fewer values
AMPLE = 10.0  # seconds
CASE_SECONDS = 0.002  # for a tiny case that is judged alone
SMALL = 1_500  # elements, which cost as much as all the rest of a case
BY_INTEREST = ("float32", "float16", "float64", "bfloat16", INTEGER)


@dataclass(frozen=True)
class Job:
    """The unit of work. Its results depend on these fields alone."""

    op: Op
    dtype: str
    cases: int
    seed: int
    narrowing: Narrowing
    partners: tuple[str, ...]
    integers: bool  # whether it takes integer input too
    empties: bool  # and empty input
    glance: bool = False  # whether it keeps to one regime, and so to one compilation
    quick: bool = False  # whether it is part of a first look
    skipped: Collection[str] = ()  # regimes that the user does not want
    leisure: float = 0.0  # under a budget, the seconds that it has for each op, dtype and target
    turn: int = 0  # its place among the jobs of this op, which deal out what one alone cannot afford
    turns: int = 1

    @property
    def place(self) -> tuple[str, str]:
        return self.op.name, self.dtype

    def requests(self) -> list[Request]:
        # A failure on the longest cases takes seconds to confirm, so a budget's early rounds keep to shorter ones.
        early = self.leisure and self.cases < ROUNDS[-2]
        longest = round(LENGTH_PER_CASE * self.cases * max(self.leisure, 1)) if early else LONG[-1]
        shared = self.narrowing, self.partners, not self.quick, longest
        return [Request(self.op, self.dtype, regime, *shared) for regime in (*SHARES, "high_rank")]

    def spare(self, case: Case, subject: Subject, number: int) -> float:
        """The seconds of further cases that the signature of this one is worth, beyond its share of the quota.

        Where signatures are cheap, every other `number` gets none: a few large stacks cost less than many small ones.
        """
        if not subject.compiles and (number % 2 or case.size > SMALL):
            return 0
        if case.empty or any(spec.dtype == INTEGER for spec in case.specs):  # they have few values
            return 0
        seconds = SPARE[subject.compiles] * min(self.leisure / AMPLE, 1) / (LONGER if case.precision.narrow else 1)
        if not subject.compiles:  # there the early rounds must be quick, or a short run would not reach each regime
            seconds *= min(self.cases / ROUNDS[-1], 1) ** 2
        return seconds if affordable(case, seconds) >= DRAWS[False] else 0

    def sizes(self, subject: Subject) -> list[Size]:
        """The models' sizes that it tries. A long job has one of each kind, and the rest are dealt round."""
        if self.narrowing.shapes is not None or self.dtype == INTEGER or (self.op.links and not subject.fused):
            return []
        sizes = sizes_of(self.op)
        kinds, own = len({size.kind for size in sizes}), self.turn + self.seed
        order = sorted(
            range(len(sizes)), key=lambda i: (i - own) % self.turns > 0 and (i >= kinds or self.cases < SHORT)
        )
        dear = subject.compiles and not subject.by_types
        count = self.cases // CASES_PER_SIZE if dear else math.ceil(len(sizes) * self.cases / ALL_SIZES)
        if subject.slow:
            count = min(count, 1 + self.cases // ALL_SIZES)
        if self.glance:
            count = 0 if subject.compiles else min(count, 3)
        elif not dear and self.cases >= FEWEST:
            count = max(count, math.ceil(len(sizes) / self.turns))
        # Under a budget the heavy ones come in the first full round, and after that in one round of four.
        resting = self.glance or (self.leisure and self.cases > ROUNDS[0] and self.seed % 4)
        light = self.cases < FEWEST or resting or "heavy" in self.skipped
        return [sizes[i] for i in order if not (light and sizes[i].kind in HEAVY)][:count]

    def ways(self, subject: Subject) -> Iterator[Sequence[str]]:
        """For one signature after another, the other ways in which to call it."""
        if self.op.links and not subject.fused:
            return
        start = self.turn + self.seed
        if not subject.compiles:  # each gets inference, and one of the rest
            others = itertools.islice(itertools.cycle(WAYS[1:]), start % len(WAYS[1:]), None)
            yield from ((NO_GRAD, way) for way in others)
        elif self.cases >= FEWEST and not self.glance:
            ways = [way for way in WAYS if way != "inplace_output" or subject.slow]
            for number in range(math.ceil(self.cases / CASES_PER_WAY)):
                yield (ways[(start + number) % len(ways)],)

    def spares(self, subject: Subject) -> bool:
        """Whether signatures are dear. A long job soon has met all ranks, after which Julia compiles little."""
        return subject.compiles and not (subject.by_types and self.cases >= 4 * SHORT)

    def quotas(self, subject: Subject) -> dict[Regime, int]:
        if self.dtype == INTEGER:
            return {"integer": self.cases}
        narrow = PRECISIONS[self.dtype].narrow
        if self.glance:
            return {"simd" if narrow else "small": self.cases}
        wanted = {
            "integer": self.integers,
            "mixed": bool(self.partners),
            "autocast": bool(self.partners) and self.dtype != "float64",
            "empty": self.empties,
        }
        rest: Regime = "small"
        if subject.compiles and self.cases < SHORT:  # each regime costs a compilation, so the dtypes share them out
            wanted["long"] = narrow
            wanted["mixed"] &= self.dtype in ("float32", "bfloat16") or subject.slow
            wanted["autocast"] &= self.dtype == "float16"
            wanted["jvp"], wanted["second_order"] = self.dtype == "float32", self.dtype == "float64"
            rest = "simd" if narrow or self.op.family == "activation" else rest
        wanted["second_order"] = wanted.get("second_order", True) and not subject.slow  # Inductor has none
        if self.quick and ADAPTERS[subject.target.adapter].engine != "torch":  # the others trace each such signature
            wanted |= dict.fromkeys(("autocast", "jvp", "second_order"), False)
        wanted |= dict.fromkeys((*self.skipped, *NOT_IN_CHAINS * bool(self.op.links)), False)
        quotas = {regime: round(share * self.cases) for regime, share in SHARES.items() if wanted.get(regime, True)}
        quotas[rest] += self.cases - sum(quotas.values())
        if self.leisure and narrow and "long" in quotas:  # the time that it does not spend on further values
            quotas["long"] *= LONGER
        if "empty" in quotas and not subject.compiles:  # each is one cheap case, and only its shapes can differ
            quotas["empty"] = max(quotas["empty"], round(min(self.leisure, AMPLE)))
        shared_out = subject.compiles and self.cases < SHORT and self.turn != 0
        if self.cases >= FEWEST and not self.op.links and not shared_out:
            quotas["high_rank"] = math.ceil(HIGH_RANK_SHARE * self.cases)
        return {regime: quota for regime, quota in quotas.items() if quota}


def jobs(op: Op, dtypes: Sequence[str], cases: int, seed: int, narrowing: Narrowing | None = None) -> list[Job]:
    """One job for each dtype. Integer input is a corner, so beside float32 it is only a part of that job."""
    if op.discrete:  # it has no floats, so one job does
        wanted = INTEGER in dtypes or "float32" in dtypes
        return [Job(op, "float32", cases, seed, narrowing or Narrowing(), (), False, True)] * wanted
    joined = INTEGER in dtypes and "float32" in dtypes
    own = [dtype for dtype in (*FLOATS, INTEGER) if dtype in dtypes and not (dtype == INTEGER and (joined or op.links))]
    planned = []
    for index, dtype in enumerate(own):
        share = max(cases // len(own) + (index < cases % len(own)), 1)
        partners = tuple(partner for partner in PARTNERS.get(dtype, ()) if partner in dtypes)
        # Empty input seldom fails in one dtype alone, so a short run tries it in float32 only.
        empties = dtype == "float32" or "float32" not in own or share >= SHORT
        integers = joined and dtype == "float32"
        job = Job(op, dtype, share, seed, narrowing or Narrowing(), partners, integers, empties)
        planned.append(replace(job, turn=index, turns=len(own)))
    return planned


def rounds(ops: Sequence[Op], dtypes: Sequence[str], seed: int) -> Iterator[Job]:
    """Jobs without end, breadth first: a glance at every op in one dtype after another, then ever longer looks."""
    for number, cases in enumerate(itertools.chain([GLANCE], ROUNDS, itertools.repeat(ROUNDS[-1]))):
        own_seed = stable_seed(seed, number) if number else seed
        shares = len([dtype for dtype in dtypes if dtype != INTEGER or "float32" not in dtypes])
        planned = [job for op in ops for job in jobs(op, dtypes, cases * shares, own_seed)]
        if not planned:
            return
        # Shuffled, so that a round which the clock cuts short favours no family.
        planned.sort(key=lambda job: (BY_INTEREST.index(job.dtype), stable_seed(own_seed, job.op.name)))
        yield from (replace(job, glance=not number) for job in planned)


def draws(quota: int, regime: Regime, compiles: bool) -> list[int]:
    """How many cases each signature gets. Empty tensors have no values to vary, so those get one."""
    if regime == "empty":
        return [1] * (math.ceil(quota / 16) if compiles else quota)
    each = LONG_DRAWS if compiles and regime == "long" else DRAWS[compiles and regime not in HIGHER]
    signatures = math.ceil(quota / each)
    return [quota // signatures + (index < quota % signatures) for index in range(signatures)]


def affordable(case: Case, seconds: float) -> int:
    """About how many like it can be judged, one at a time."""
    return round(seconds / (CASE_SECONDS * (1 + case.size / SMALL) * (3 if case.derivative else 1)))


def least_draws(regime: Regime, subject: Subject) -> int:
    """A dear signature gets this many cases even beyond the quota, since beside its compilation they cost little."""
    if subject.slow and regime not in ("empty", "long"):
        return SLOW_DRAWS
    return HIGHER_DRAWS if subject.compiles and regime in HIGHER else 1
