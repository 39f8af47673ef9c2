"""Do one job: draw its cases, and run them on every subject."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .adapters.process import Closed
from .cases.case import Case
from .cases.draw import Discard
from .cases.dtypes import INTEGER
from .cases.features import types
from .cases.signature import Request, Signature
from .cases.strategies import stable_seed, stream
from .cases.themes import dress
from .judge import Judge
from .ledger import Ledger, Result, conclude
from .plan import CORNERS, DRAWS, HIGHER, Job, draws, least_draws
from .screening import most_promising

PATIENCE = 48  # signatures in a row that a subject may be unable to take, before its regime is given up
REPEAT_EVERY = 8
PROBE_EVERY = 8  # signatures, beside each that has new ranks or dtypes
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

    def regime(self, request: Request) -> None:
        """The subjects share one stream of signatures. A slow one picks the most varied of it for itself."""
        majors = [ledger.majors for ledger in self.ledgers]
        self.read(request, [ledger for ledger in self.ledgers if not ledger.subject.slow], choosy=False)
        for ledger in self.ledgers:
            if ledger.subject.slow:
                self.read(request, [ledger], choosy=True)
        if request.regime in CORNERS and request.dtype != INTEGER:  # corners must not end the search
            for ledger, before in zip(self.ledgers, majors, strict=True):
                ledger.majors = before

    def read(self, request: Request, ledgers: Sequence[Ledger], choosy: bool) -> None:
        """Each subject reads until it has had its cases."""
        plans = {}
        for ledger in ledgers:
            if quota := self.job.quotas(ledger.subject).get(request.regime):
                ledger.owed = max(ledger.owed, 0) + quota
                plans[ledger] = draws(ledger.owed, request.regime, ledger.subject.compiles)
        most = PATIENCE // (1 if request.regime in ("small", "simd", "long", *HIGHER) else 4) // (12 if choosy else 1)
        patience = dict.fromkeys(plans, most)
        start = stable_seed(self.job.seed, request.op.name, request.dtype, request.regime)
        signatures, number = stream(request, self.job.seed), 0
        while waiting := [x for x in plans if plans[x] and patience[x] and self.active(x, request)]:
            signature = most_promising(waiting[0].subject, signatures, waiting[0].met) if choosy else next(signatures)
            if isinstance(signature, Discard):
                self.discarded = str(signature) or self.discarded
                took = []
            else:
                wanted = [(x, max(plans[x][-1], least_draws(request.regime, x.subject))) for x in waiting]
                took = self.signature(signature, start + number * DRAWS[False], wanted, number % PROBE_EVERY == 7)
            number += 1
            for ledger in waiting:
                if ledger in took:
                    plans[ledger].pop()
                    patience[ledger] = most
                else:
                    patience[ledger] -= 1

    def signature(self, signature: Signature, turn: int, wanted: list[tuple[Ledger, int]], probe: bool) -> list[Ledger]:
        """Run each subject's number of cases, and return the subjects that support the signature."""
        took, first, op = [], None, self.job.op
        for draw in range(max(count for _, count in wanted)):
            wanted = [
                (ledger, count) for ledger, count in wanted if draw < count and self.active(ledger, signature.request)
            ]
            if not wanted:
                break
            case = dress(signature, turn + draw, stable_seed(turn, draw))
            first = first or case
            judge = Judge(op, _laid_out_like(first, case) if wanted[0][0].subject.slow else case)
            for ledger, count in list(wanted):
                whole = ledger.subject.fused or not op.links  # or these probes would only repeat those of the links
                repeat = whole and (turn + draw) % REPEAT_EVERY == 0
                probed = whole and not (draw or case.derivative) and (probe or types(signature) not in ledger.met)
                verdict = ledger.examine(judge, signature, repeat=repeat, probe=probed)
                if verdict.outcome == "unsupported" or any(m.symptom == "refuses" for m in verdict.mismatches):
                    wanted.remove((ledger, count))
                if verdict.outcome != "unsupported":
                    took += [ledger] * (draw == 0)
        return took

    def active(self, ledger: Ledger, request: Request) -> bool:
        if request.regime in ledger.given_up:
            return False
        return ledger.deaths < MAX_DEATHS and ledger.majors < self.enough and time.monotonic() < self.until


def _laid_out_like(first: Case, case: Case) -> Case:
    layouts = iter([spec.layout for spec in first.specs])
    return case.map(lambda spec: replace(spec, layout=next(layouts)))
