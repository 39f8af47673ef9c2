"""Do one job: draw its cases, and run them on every subject."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from . import ways
from .adapters.process import Closed
from .cases.case import Case
from .cases.draw import Discard, Pins
from .cases.dtypes import INTEGER
from .cases.features import types
from .cases.model_sizes import HEAVY
from .cases.model_values import cases_of_size
from .cases.signature import Request, Signature
from .cases.strategies import of_size, stable_seed, stream
from .cases.themes import ROTATION
from .depth import deepen, stacks_for
from .judge import Judge
from .ledger import Ledger, Result, conclude
from .plan import CORNERS, DRAWS, HIGHER, Job, affordable, draws, least_draws
from .screening import most_promising
from .tried import HIGH_RANK
from .turns import Turns
from .verdict import Verdict

PATIENCE = 48  # signatures in a row that a subject may be unable to take, before its regime is given up
REPEAT_EVERY = 8
PROBE_EVERY = 8  # signatures, beside each that has new ranks or dtypes
BATCH_ELEMENTS = 50_000
MAX_DEATHS = 3  # each costs a restart, so a subject that keeps crashing or hanging leaves the job


def hunt(job: Job, ledgers: Sequence[Ledger], *, enough: int | None = None, until: float = math.inf) -> Result:
    """The result covers all that the ledgers hold.

    A subject stops after `enough` major failures, and all stop at the monotonic time `until` or if a worker is closed.
    """
    for ledger in ledgers:
        ledger.owed = ledger.majors = ledger.deaths = 0
    search = _Search(job, ledgers, enough or job.cases + 1, until)
    try:
        for request in job.requests():
            search.regime(request)
        search.sizes()
    except Closed:
        pass
    for ledger in search.ledgers:
        if ledger.majors >= search.enough:  # beside so plain a fault they are noise, and each costs a diagnosis
            ledger.evidence.drop_minors()
    return conclude(job.op, search.ledgers, search.discarded)


@dataclass
class _Search:
    job: Job
    ledgers: Sequence[Ledger]
    enough: int
    until: float
    discarded: str = ""

    def __post_init__(self) -> None:
        self.ways = {ledger: self.job.ways(ledger.subject) for ledger in self.ledgers}
        self.called: dict[Ledger, Signature] = {}  # the last signature that each has had in other ways

    def sizes(self) -> None:
        """Each of the models' sizes, in the first signature that a subject takes. The heavy ones come last."""
        wanted = {ledger: self.job.sizes(ledger.subject) for ledger in self.ledgers}
        small = Request(self.job.op, self.job.dtype, "small", self.job.narrowing)
        pinning = (s.pins for s in itertools.islice(stream(small, self.job.seed), 2000) if isinstance(s, Signature))
        for size in sorted(dict.fromkeys(itertools.chain(*wanted.values())), key=lambda size: size.kind in HEAVY):
            request = replace(small, regime="model", size=size)
            waiting = [x for x in wanted if size in wanted[x] and self.active(x, request)]
            pins = next(pinning, Pins()) if self.job.narrowing.options else Pins()
            seed = stable_seed(self.job.seed, request.op.name, request.dtype, size)
            for signature in of_size(request, pins, seed) if waiting else ():
                judges = [Judge(self.job.op, case) for case in cases_of_size(signature, seed)]
                if not (waiting := [x for x in waiting if not self.takes_size(x, signature, judges, seed)]):
                    break

    def takes_size(self, ledger: Ledger, signature: Signature, judges: Sequence[Judge], seed: int) -> bool:
        size = signature.request.size
        assert size is not None
        for judge in judges:
            verdict = ledger.examine(judge, signature, repeat=judge.op.draws(judge.case.options))
            if _declines(verdict):
                return False
        if verdict.outcome != "inconclusive":
            ledger.varied.add(size.kind)
        if verdict.outcome == "agreed" and not ledger.subject.compiles and size.kind not in HEAVY:
            self.other_ways(ledger, judge, signature)
            ways.lay_out(ledger, judge, signature, seed)
        return True

    def other_ways(self, ledger: Ledger, judge: Judge, signature: Signature) -> None:
        """Once for each signature, on the first case that has agreed and suits."""
        if self.called.get(ledger) is not signature and ways.suits(judge):
            self.called[ledger] = signature
            for way in next(self.ways[ledger], ()):
                if way in ways.possible(judge) and self.active(ledger, signature.request):
                    ways.call_in(way, ledger, judge, signature)

    def regime(self, request: Request) -> None:
        """The subjects share one stream of signatures. A slow one picks the most varied of it for itself."""
        majors = [ledger.majors for ledger in self.ledgers]
        self.read(request, [ledger for ledger in self.ledgers if not ledger.subject.slow])
        for ledger in self.ledgers:
            if ledger.subject.slow:
                self.read(request, [ledger])
        if request.regime in CORNERS and request.dtype != INTEGER:  # corners must not end the search
            for ledger, before in zip(self.ledgers, majors, strict=True):
                ledger.majors = before

    def read(self, request: Request, ledgers: Sequence[Ledger]) -> None:
        """Each subject reads until it has had its cases."""
        plans = {}
        for ledger in ledgers:
            if quota := self.job.quotas(ledger.subject).get(request.regime):
                ledger.owed = max(ledger.owed, 0) + quota
                plans[ledger] = draws(ledger.owed, request.regime, self.job.spares(ledger.subject))
        slow = any(ledger.subject.slow for ledger in ledgers)
        most = PATIENCE // (1 if request.regime in ("small", "simd", "long", *HIGHER) else 4) // (12 if slow else 1)
        patience = dict.fromkeys(plans, most)
        start = stable_seed(self.job.seed, request.op.name, request.dtype, request.regime)
        signatures, number = stream(request, self.job.seed), 0
        while waiting := [x for x in plans if plans[x] and patience[x] and self.active(x, request)]:
            signature = most_promising(waiting[0].subject, signatures, waiting[0].met) if slow else next(signatures)
            if isinstance(signature, Discard):
                self.discarded = str(signature) or self.discarded
                took = []
            else:
                planned = {x: max(plans[x][-1], least_draws(request.regime, x.subject)) for x in waiting}
                turns = Turns(signature, start + number * DRAWS[False], max(planned.values()))
                took = self.signature(turns, planned, number)
            number += 1
            for ledger in waiting:
                if ledger in took:
                    plans[ledger].pop()
                    patience[ledger] = most
                else:
                    patience[ledger] -= 1

    def signature(self, turns: Turns, planned: Mapping[Ledger, int], number: int) -> list[Ledger]:
        """Run each subject's cases, and return the subjects that support the signature."""
        signature, first = turns.signature, Judge(self.job.op, turns.cases(1)[0])
        took, wanted = [], {}
        for ledger in planned:
            probed = _is_whole(ledger, signature) and not signature.derivative
            probed &= (number + 1) % PROBE_EVERY == 0 or ledger.subject.by_types or types(signature) not in ledger.met
            ledger.sound = None
            verdict = ledger.examine(
                first, signature, repeat=_repeats(ledger, turns, 0), probe=probed, theme=turns.theme(0)
            )
            if signature.request.regime == HIGH_RANK and verdict.outcome != "unsupported":
                ledger.varied.add(HIGH_RANK)
            took += [ledger] * (verdict.outcome != "unsupported")
            if not _declines(verdict):
                wanted[ledger] = planned[ledger]
            if verdict.outcome == "agreed":
                turns.passed(0, first.closeness)
                self.other_ways(ledger, first, signature)
        # If no case has passed, more values would only show the same again.
        sound = [ledger for ledger in self.singly(turns, first.case, wanted) if ledger.sound]
        self.spare(turns, first.case, {x: self.job.spare(first.case, x.subject, number) for x in sound})
        return took

    def spare(self, turns: Turns, like: Case, seconds: Mapping[Ledger, float]) -> None:
        """Under a budget, a signature may get more cases than its share."""
        active = partial(self.active, request=turns.signature.request)
        seconds = {x: own for x, own in seconds.items() if own and active(x)}
        stacked = {x: own for x, own in seconds.items() if stacks_for(x, like)}
        rest = [x for x in seconds if x not in stacked] + deepen(turns, like.size, stacked, active)
        self.singly(turns, like, {x: turns.drawn + affordable(like, seconds[x]) for x in rest})

    def singly(self, turns: Turns, like: Case, wanted: Mapping[Ledger, int]) -> list[Ledger]:
        """Run cases until each subject has had those up to its draw. Returns the subjects that declined none.

        They go in batches, which a worker answers while this process judges those of other jobs.
        """
        willing, batch = list(wanted), max(min(ROTATION - 1, BATCH_ELEMENTS // max(like.size, 1)), 1)
        while waiting := [x for x in willing if turns.drawn < wanted[x] and self.active(x, turns.signature.request)]:
            if not (cases := turns.cases(min(batch, max(wanted[x] for x in waiting) - turns.drawn))):
                break
            if any(ledger.subject.slow for ledger in waiting):
                cases = {draw: _laid_out_like(like, case) for draw, case in cases.items()}
            judges = {draw: Judge(self.job.op, case) for draw, case in cases.items()}
            for ledger in waiting:
                if not self.accepts(ledger, turns, {draw: j for draw, j in judges.items() if draw < wanted[ledger]}):
                    willing.remove(ledger)
        return willing

    def accepts(self, ledger: Ledger, turns: Turns, judges: Mapping[int, Judge]) -> bool:
        """Examine the cases, up to the first that the subject declines."""
        ahead = iter(ledger.subject.observe_ahead(list(judges.values())))
        for draw, judge in judges.items():
            if not self.active(ledger, turns.signature.request):
                break
            repeat = _repeats(ledger, turns, draw)
            verdict = ledger.examine(
                judge, turns.signature, repeat=repeat, first=next(ahead, None), theme=turns.theme(draw)
            )
            if _declines(verdict):
                return False
            if verdict.outcome == "agreed":
                turns.passed(draw, judge.closeness)
                self.other_ways(ledger, judge, turns.signature)
        return True

    def active(self, ledger: Ledger, request: Request) -> bool:
        if request.regime in ledger.given_up:
            return False
        return ledger.deaths < MAX_DEATHS and ledger.majors < self.enough and time.monotonic() < self.until


def _is_whole(ledger: Ledger, signature: Signature) -> bool:
    """If not, probes would only repeat those of a chain's links."""
    return ledger.subject.fused or not signature.request.op.links


def _repeats(ledger: Ledger, turns: Turns, draw: int) -> bool:
    sampled = (turns.first + draw) % REPEAT_EVERY == 0 and draw < max(turns.planned, REPEAT_EVERY)
    return sampled and _is_whole(ledger, turns.signature)


def _declines(verdict: Verdict) -> bool:
    return verdict.outcome == "unsupported" or any(mismatch.symptom == "refuses" for mismatch in verdict.mismatches)


def _laid_out_like(first: Case, case: Case) -> Case:
    layouts = iter([spec.layout for spec in first.specs])
    return case.map(lambda spec: replace(spec, layout=next(layouts)))
