"""The one failure that a bisection follows, and whether a release has it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from layerdiff.errors import Missing, UsageError

from .replay import ReleaseReplay, SeenFault


class Mark(NamedTuple):
    word: Literal["good", "bad", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class Trail:
    fault: SeenFault
    standing: frozenset[SeenFault]  # those that both ends have, and that therefore hide nothing

    def mark(self, seen: ReleaseReplay) -> Mark:
        if reason := seen.problem or seen.unjudged.get(self.fault.api):
            return Mark("skipped", reason)
        own = [fault for fault in seen.faults if fault.api == self.fault.api]
        if self.fault in own:
            return Mark("bad", own[own.index(self.fault)].message)
        for other in own:
            if other not in self.standing and (other.major or other.stops or not self.fault.major):
                return Mark("skipped", f"it fails in another way: {other.message}")
        return Mark("good", f"apart from another fault: {own[0].message}" if own else "")


def trail_of(good: ReleaseReplay, bad: ReleaseReplay, good_name: str, bad_name: str) -> Trail:
    """A fault that the bad end has and the good end is clearly without. It is major if the bad end has such."""
    if not bad.faults:
        if reason := bad.problem or next(iter(bad.unjudged.values()), ""):
            raise Missing(f"{bad_name} cannot be tried, since {reason}. Give another --bad.")
        swap = f" It fails on {good_name}, so swap --good and --bad." if good.faults else ""
        raise UsageError(f"the case does not fail on {bad_name}, which is given as --bad.{swap}")
    standing = frozenset(good.faults) & frozenset(bad.faults)
    worst = [fault for fault in bad.faults if fault.major] or bad.faults
    trails = [Trail(fault, standing) for fault in worst if fault not in standing]
    for trail in trails:
        if trail.mark(good).word == "good":
            return trail
    if shared := [fault for fault in worst if fault in standing]:
        raise UsageError(f"the case fails on {good_name} too, which is given as --good: {shared[0].message}")
    if reason := good.problem or good.unjudged.get(trails[0].fault.api, ""):
        raise Missing(f"{good_name} cannot be tried, since {reason}. Give another --good.")
    raise UsageError(f"{good_name} is given as --good, but {trails[0].mark(good).detail}")
