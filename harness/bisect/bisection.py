"""From the flags of `layerdiff bisect` to the release in which a case changed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from layerdiff.adapters.client.worker import Limits
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.errors import Missing, unknown
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.text import counted
from layerdiff.targets.choice import apis
from layerdiff.targets.user_cache import user_cache

from .environments import EnvironmentCache, releases_folder
from .halving import boundary
from .installer import CommandFailed, Pip
from .releases import parse_ends, releases_between
from .replay import ReleaseReplay, replay
from .requirements import requirements_for
from .trail import trail_of

Say = Callable[[str], None]


@dataclass(frozen=True)
class BisectFlags:
    """As typed."""

    good: str
    bad: str
    package: str | None
    more: Sequence[str]  # further requirements
    api: str | None


def bisect(
    filled: FilledCase, record: TargetRecord, flags: BisectFlags, limits: Limits, say: Say, announce: Say
) -> bool:
    """Whether it came down to one release. `say` gets the account line by line, and `announce` what takes time."""
    good, bad = parse_ends(flags.good, flags.bad)
    adapter, chosen = ADAPTERS[record.adapter], _apis(record, filled.op.name, flags.api)
    wanted, pip = (
        requirements_for(adapter, record.device, chosen, flags.package, flags.more),
        Pip(record.python or sys.executable),
    )
    package, releases = wanted.package, releases_between(pip, wanted.package, good, bad)
    say(f"{package} has {counted(len(releases), 'release')} from {releases[0]} to {releases[-1]}.")
    installed: dict[Version, Mapping[str, str]] = {}
    with releases_folder() as root:
        cache = EnvironmentCache(root, pip, inherit=bool(adapter.plugin))
        if user_cache():
            announce(f"the releases are kept in {root}. Delete that folder to clear them.")

        def tried(release: Version) -> ReleaseReplay:
            try:
                environment = cache.get(f"{package}-{release}", wanted.of(release), announce)
            except CommandFailed as error:
                return ReleaseReplay(problem=f"it cannot be installed: {error}")
            installed[release] = environment.versions()
            return replay(filled, replace(record, python=environment.python), chosen, limits, package, release)

        def is_bad(release: Version, seen: ReleaseReplay) -> bool | None:
            word, detail = trail.mark(seen)
            say(f"  {release!s:{max(len(str(one)) for one in releases)}}  {word:7}  {detail}".rstrip())
            return None if word == "skipped" else word == "bad"

        def changed(place: int) -> bool | None:
            failing = is_bad(releases[place], tried(releases[place]))
            return None if failing is None else failing == (good < bad)

        ends = {bad: tried(bad)}
        ends[good] = ReleaseReplay() if ends[bad].problem else tried(good)
        trail = trail_of(ends[good], ends[bad], f"{package} {good}", f"{package} {bad}")
        fault = trail.fault
        say(f"Following: {fault.api}, {fault.stage}, {fault.symptom} ({'major' if fault.major else 'minor'})")
        for release in sorted(ends):
            is_bad(release, ends[release])
        before, after = boundary(len(releases), changed)
    for line in _conclusion(package, releases[before : after + 1], installed, regression=good < bad):
        say(line)
    return after == before + 1


def _apis(record: TargetRecord, op: str, api: str | None) -> tuple[str, ...]:
    if not (bound := apis(record.adapter, op)):
        raise Missing(f"{record.name} has no binding of {op}")
    if api is not None and api not in bound:
        raise unknown(f"api of {op} on {record.name}:", api, bound)
    return bound if api is None else (api,)


def _conclusion(
    package: str, span: Sequence[Version], installed: Mapping[Version, Mapping[str, str]], *, regression: bool
) -> Iterator[str]:
    (last, *skipped, first), (was, now) = span, ("good", "bad") if regression else ("bad", "good")
    if skipped:
        among = ", ".join(map(str, span[1:]))
        yield f"The first {now} release of {package} is one of {among}. The last that is surely {was} is {last}."
    else:
        yield f"The first {now} release is {package} {first}. The last {was} one is {last}."
    old, new = installed[last], installed[first]
    others = [name for name in sorted({*old, *new} - {package}) if old.get(name) != new.get(name)]
    if changes := [f"{name} {old.get(name, 'absent')} -> {new.get(name, 'absent')}" for name in others]:
        yield f"These changed with it: {', '.join(changes)}."
