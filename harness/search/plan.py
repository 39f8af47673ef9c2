"""The planner: which jobs a run or a check does, and in what order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.strategies import stable_seed
from layerdiff.cases.model.dtypes import FLOAT8, FLOATS, INTEGER, PRECISIONS

from .job import Job
from .policy import AMPLE, BY_INTEREST, FLOAT8_SHARE, GLANCE, LATER_EXPLAINING, MAIN, PARTNERS, ROUNDS, SHORT

Place = tuple[str, str]  # an op and a dtype


@dataclass(frozen=True)
class Planner:
    """Give `cases` for each op, or else a `budget` in seconds."""

    ops: Sequence[Op]
    dtypes: Sequence[str]
    seed: int
    cases: int = 0
    budget: float | None = None
    quick: bool = False
    shard: Sequence[int] = ()  # its number, and how many there are
    narrowing: Narrowing = field(default_factory=Narrowing)

    def share(self) -> list[Job]:
        """One job for each op and dtype of this shard."""
        planned = self._round(self.cases or len(self.dtypes), self.seed)
        if self.quick:  # an op's jobs build on each other, so they stay together, in a fixed order
            ops = self.ops[self.shard[0] - 1 :: self.shard[1]] if self.shard else self.ops
            planned = [job for job in planned if job.op in ops]
            planned.sort(key=lambda job: (job.op.name, BY_INTEREST.index(job.dtype)))
        elif self.shard:  # dealt out dtype by dtype, or one of four shards would get all of float64
            planned = sorted(planned, key=lambda job: job.dtype)[self.shard[0] - 1 :: self.shard[1]]
        # Ops with many tensors take longest. Started last, they would leave the other threads idle at the end.
        return sorted(planned, key=lambda job: -len(job.op.definition.tensors))

    def queue(
        self, share: Sequence[Job], targets: int = 1, reached: Mapping[Place, int] | None = None
    ) -> Iterator[Job]:
        """Those jobs. Under a budget, rounds without end on their ops and dtypes: first a glance, then longer looks.

        Each round begins where earlier runs have `reached` the fewest jobs. Beside float32, float8 is a round behind.
        """
        if not (self.budget and share):
            yield from share
            return
        places = {job.place for job in share}
        extra = FLOAT8 if any(dtype == MAIN for _, dtype in places) else ()
        leisure = self.budget / sum(FLOAT8_SHARE if dtype in extra else 1 for _, dtype in places) / max(targets, 1)
        explaining = max(leisure / 2, LATER_EXPLAINING) if leisure < AMPLE else math.inf
        behind: list[Job] = []
        for number, cases in enumerate(itertools.chain([GLANCE], ROUNDS, itertools.repeat(ROUNDS[-1]))):
            seed = stable_seed(self.seed, number) if number else self.seed
            planned = [
                replace(job, glance=not number, leisure=leisure, explaining=explaining)
                for job in self._round(cases * len(self._own_dtypes), seed)
                if job.place in places
            ]
            planned.sort(key=lambda job: ((reached or {}).get(job.place, 0), _turn(job)))
            yield from _counted_down([job for job in planned if job.dtype not in extra])
            yield from _counted_down(behind)
            behind = [
                replace(job, cases=math.ceil(job.cases * FLOAT8_SHARE) if number else job.cases, extra=True)
                for job in planned
                if job.dtype in extra
            ]

    @property
    def _own_dtypes(self) -> list[str]:
        """Those that have jobs. Integer input is a corner, so beside the main dtype it is only a part of that job."""
        return [
            dtype
            for dtype in (*PRECISIONS, INTEGER)
            if dtype in self.dtypes and not (dtype == INTEGER and MAIN in self.dtypes)
        ]

    def _round(self, cases: int, seed: int) -> list[Job]:
        return [replace(job, quick=self.quick) for op in self.ops for job in self._jobs(op, cases, seed)]

    def _jobs(self, op: Op, cases: int, seed: int) -> Iterator[Job]:
        if op.discrete:  # it has no floats, so one job does
            if INTEGER in self.dtypes or MAIN in self.dtypes:
                yield Job(op, MAIN, cases, seed, self.narrowing, (), False, True)
            return
        own = [dtype for dtype in self._own_dtypes if not (dtype == INTEGER and op.links)]
        for turn, dtype in enumerate(own):
            share = max(cases // len(own) + (turn < cases % len(own)), 1)
            usual = PARTNERS.get(PRECISIONS[dtype], ()) if dtype in PRECISIONS else ()
            partners = tuple(partner.name for partner in usual if partner.name in self.dtypes)
            # Empty input seldom fails in one dtype alone, so a short run tries it in the main one only.
            empties = dtype == MAIN or MAIN not in own or share >= SHORT
            integers = dtype == MAIN and INTEGER in self.dtypes
            yield Job(op, dtype, share, seed, self.narrowing, partners, integers, empties, turn=turn, turns=len(own))


def _counted_down(jobs: Sequence[Job]) -> Iterator[Job]:
    return (replace(job, left=len(jobs) - index) for index, job in enumerate(jobs))


def _turn(job: Job) -> tuple[int, int]:
    """Each op comes once before any comes twice, and each starts at another dtype.

    So a round that the clock cuts short favours no family and no dtype.
    """
    lot, rank = stable_seed(job.seed, job.op.name), BY_INTEREST.index(job.dtype)
    return (rank + lot) % len(FLOATS) if job.dtype in FLOATS else rank, lot
