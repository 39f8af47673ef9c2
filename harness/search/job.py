"""A job: one op in one dtype, and what each subject gets of it by the policy."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import LONG, Narrowing, Regime, Size
from layerdiff.cases.generate.model_sizes import HEAVY, VOCABULARY, sizes_of
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.themes import ROTATION
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import FLOAT8, HALF, INTEGER, PRECISIONS
from layerdiff.effort import AMPLE_BUDGET, EIGHTHS, FULL, QUICK_LOOK, SCANT_BUDGET, SHORT_BUDGET, SHORT_GLANCE, Effort
from layerdiff.targets.subject import Subject

from .policy import (
    ALL_SIZES,
    AMPLE,
    BRIEFLY_SCREENED,
    CASE_SECONDS,
    CASES_PER_SIZE,
    CHEAP,
    CORNER,
    CORNERS_FROM,
    COSTS,
    FEW_SIZES,
    FEWEST,
    GLANCE_CORNERS,
    HIGHER,
    IN_FLOAT8,
    LENGTH_PER_CASE,
    LITTLE_PATIENCE,
    LONGER,
    REGIMES,
    ROUNDS,
    SCANT,
    SCREENED,
    SHORT,
    SMALL_CASE,
    Cost,
)

Depth = Literal["none", "major", "all"]  # which failures a job explains. The others wait for a later one.


@dataclass(frozen=True)
class Job:
    """The unit of work. Its results depend on these fields, and on its leads if it takes any."""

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
    heavy: bool = True  # whether it takes the largest of the models' sizes
    leisure: float = 0.0  # under a budget, the seconds that it has for each op, dtype and target
    turn: int = 0  # its place among the jobs of this op, which deal out what one alone cannot afford
    turns: int = 1
    left: int = 1  # under a budget, the jobs of its round that are still to start
    extra: bool = False  # whether it is of a dtype that must not take the others' time
    allowance: float = math.inf  # seconds for each subject's cases
    explaining: float = math.inf  # and for shrinking and probing one defect
    explains: Depth = "all"

    @property
    def place(self) -> tuple[str, str]:
        return self.op.name, self.dtype

    @property
    def hasty(self) -> bool:
        return 0 < self.leisure < SCANT

    @property
    def hurried(self) -> bool:
        """Whether it has time for plain calls alone."""
        return self.glance and self.hasty

    @property
    def effort(self) -> Effort:
        if not self.leisure:
            return QUICK_LOOK if self.quick else FULL
        if self.leisure >= AMPLE:
            return AMPLE_BUDGET
        return SCANT_BUDGET if self.hasty else SHORT_GLANCE if self.glance else SHORT_BUDGET

    def seconds(self, regime: Regime) -> float:
        """For one subject's cases, beside the first."""
        return self.allowance * (1 if regime in ("small", "simd") else CORNER)

    def requests(self) -> list[Request]:
        # A failure on the longest cases takes seconds to confirm, so a budget's early rounds keep to shorter ones.
        early = self.leisure and self.cases < ROUNDS[-2]
        longest = round(LENGTH_PER_CASE * self.cases * max(self.leisure, 1)) if early else LONG[-1]
        shared = self.narrowing, self.partners, not self.quick, longest
        return [Request(self.op, self.dtype, regime, *shared) for regime in REGIMES]

    def spare(self, case: Case, subject: Subject, number: int) -> float:
        """The seconds of further cases that the signature of this one is worth, beyond its share of the quota.

        Where signatures are cheap, every other `number` gets none: a few large batches cost less than many small ones.
        """
        if not subject.compiles and (number % 2 or case.size > SMALL_CASE):
            return 0
        if self.glance and not subject.slow:  # the other dtypes are waiting
            return 0
        if case.empty or any(spec.dtype == INTEGER for spec in case.specs):  # they have few values
            return 0
        seconds = self.cost(subject).spare * min(self.leisure / AMPLE, 1) / (LONGER if case.precision.narrow else 1)
        if not subject.compiles:  # there a short run's early rounds must be quick, or it would not reach each regime
            seconds *= 1 if self.leisure >= AMPLE else min(self.cases / ROUNDS[-1], 1) ** 2
        return seconds if affordable(case, seconds) >= CHEAP.draws else 0

    def sizes(self, subject: Subject) -> list[Size]:
        """The models' sizes that it tries. A long job has one of each kind, and the rest are dealt round."""
        if self.narrowing.shapes is not None or self.dtype == INTEGER or (self.op.links and not subject.fused):
            return []
        sizes = sizes_of(self.op)
        kinds, own = len({size.kind for size in sizes}), self.turn + self.seed
        order = sorted(
            range(len(sizes)), key=lambda i: (i - own) % self.turns > 0 and (i >= kinds or self.cases < SHORT)
        )
        if self.dtype == HALF.name and self.op.logits and not self.quick:
            order.sort(key=lambda i: i >= kinds or sizes[i].kind != VOCABULARY)  # float16 cannot count so many
        dear = subject.compiles and not subject.by_types
        count = self.cases // CASES_PER_SIZE if dear else math.ceil(len(sizes) * self.cases / ALL_SIZES)
        if subject.slow:
            count = min(count, 1 + self.cases // ALL_SIZES)
        if self.glance:
            count = 0 if self.hasty or (subject.compiles and not self._screens(subject)) else min(count, FEW_SIZES)
        elif self.effort.brief and self.cases < SHORT:
            count = min(count, FEW_SIZES)
        elif not dear and self.cases >= FEWEST:
            count = max(count, math.ceil(len(sizes) / self.turns))
        # Under a budget the heavy ones come in the first full round, and after that in one round of four.
        resting = self.glance or (self.leisure and self.cases > ROUNDS[0] and self.seed % 4)
        light = self.cases < FEWEST or resting or not self.heavy
        return [sizes[i] for i in order if not (light and sizes[i].kind in HEAVY)][:count]

    def cost(self, subject: Subject) -> Cost:
        if self._screens(subject):
            return BRIEFLY_SCREENED if self.effort.brief else SCREENED
        return COSTS[subject.capabilities.compiles]

    def _screens(self, subject: Subject) -> bool:
        return self.effort.real < EIGHTHS and subject.screen is not subject

    def least_draws(self, regime: Regime, subject: Subject) -> int:
        if regime in ("empty", "long"):
            return 1
        return self.cost(subject).least_higher if regime in HIGHER else self.cost(subject).least

    def draws(self, quota: int, regime: Regime, subject: Subject) -> list[int]:
        """How many cases each signature gets."""
        # A long job soon has met all ranks and dtypes, after which a target that compiles for those compiles little.
        cost = CHEAP if subject.by_types and self.cases >= 4 * SHORT else self.cost(subject)
        if regime == "empty":
            return [1] * math.ceil(quota / cost.empty_draws)
        if self.hurried and regime not in GLANCE_CORNERS.get(self.dtype, ()):
            cost = replace(cost, draws=max(cost.draws, ROTATION // 3))
        each = CHEAP.draws if regime in HIGHER else cost.long_draws if regime == "long" else cost.draws
        signatures = math.ceil(quota / each)
        return [quota // signatures + (index < quota % signatures) for index in range(signatures)]

    def patience(self, regime: Regime, subject: Subject) -> int:
        """How many signatures in a row the subject may decline."""
        usual = REGIMES[regime].patience // self.cost(subject).impatience
        corner = self.glance and regime in GLANCE_CORNERS.get(self.dtype, ())
        return min(usual, LITTLE_PATIENCE) if corner or self.dtype in FLOAT8 else usual

    def quotas(self, subject: Subject) -> dict[Regime, int]:
        if self.dtype == INTEGER:
            return {"integer": self.cases}
        narrow, short = PRECISIONS[self.dtype].narrow, subject.compiles and self.cases < SHORT
        if self.glance:
            corners = GLANCE_CORNERS.get(self.dtype, {}).items() if self.allowance >= CORNERS_FROM else ()
            taken = {x: n for x, n in corners if self._takes(x, subject, False) and (x == "empty" or not subject.slow)}
            return {"simd" if narrow else "small": self.cases, **taken}
        shares = {regime: share.of_cases for regime, share in REGIMES.items() if self._takes(regime, subject, short)}
        high_ranks = math.ceil(shares.pop("high_rank", 0) * self.cases)
        quotas = {regime: round(share * self.cases) for regime, share in shares.items()}
        rest: Regime = "simd" if short and (narrow or self.op.family == "activation") else "small"
        quotas[rest] += self.cases - sum(quotas.values())
        if self.leisure and narrow and "long" in quotas:  # the time that it does not spend on further values
            quotas["long"] *= LONGER
        if "empty" in quotas and not subject.compiles:  # each is one cheap case, and only its shapes can differ
            quotas["empty"] = max(quotas["empty"], round(min(self.leisure, AMPLE)))
        quotas["high_rank"] = high_ranks
        return {regime: quota for regime, quota in quotas.items() if quota}

    def _takes(self, regime: Regime, subject: Subject, short: bool) -> bool:
        share, precision, target = REGIMES[regime], PRECISIONS[self.dtype], subject.capabilities
        possible = {
            "integer": self.integers,
            "mixed": bool(self.partners),
            "autocast": bool(self.partners) and not precision.double,
            "empty": self.empties or self.glance,
            "high_rank": self.cases >= FEWEST and not (short and self.turn),
        }
        if precision.stores_only:  # it has some of the regimes of the other dtype of a short range
            precision, possible[regime] = HALF, possible.get(regime, True) and regime in IN_FLOAT8
        if not possible.get(regime, True) or not share.offered(target) or regime in self.skipped:
            return False
        cheap = target.cheap_variants or (self.hasty and target.screens)
        dear = share.variant and not cheap and (self.quick or self.hurried)
        if dear or (self.op.links and not share.in_chains):
            return False
        # A slow compiler picks its few signatures for their promise, and mixed dtypes have much of that.
        return not short or precision in share.short or (subject.slow and regime == "mixed")


def affordable(case: Case, seconds: float) -> int:
    """About how many like it can be judged, one at a time."""
    return round(seconds / (CASE_SECONDS * (1 + case.size / SMALL_CASE) * (3 if case.derivative else 1)))


def as_offered(request: Request, subject: Subject) -> Request:
    """Without the gradients that the subject cannot give."""
    if subject.capabilities.gradients or request.regime == "jvp":
        return request
    return replace(request, narrowing=replace(request.narrowing, gradients=()))
