"""The releases between the two that the user names."""

from __future__ import annotations

from packaging.version import InvalidVersion, Version

from layerdiff.errors import UsageError

from .installer import Pip


def parse_ends(good: str, bad: str) -> tuple[Version, Version]:
    ends = _parsed(good, "--good"), _parsed(bad, "--bad")
    if ends[0] == ends[1]:
        raise UsageError(f"--good and --bad are both {ends[0]}. Give one release that passes and one that fails.")
    if ends[0].local != ends[1].local:
        raise UsageError(f"{ends[0]} and {ends[1]} are different kinds of build. Give both the same +label, or none.")
    return ends


def releases_between(pip: Pip, package: str, good: Version, bad: Version) -> list[Version]:
    """The oldest first, with both ends. Pre-releases count only if an end is one."""
    offered = pip.releases(package, early=good.is_prerelease or bad.is_prerelease)
    listed = sorted({one if good.local else Version(one.public) for one in offered if good.local in (None, one.local)})
    for end in (good, bad):
        if end not in listed:
            near = [one for one in listed if one < end][-2:] + [one for one in listed if one > end][:2]
            advice = f" The nearest that it has: {', '.join(map(str, near))}." if near else ""
            raise UsageError(f"pip has no {package} {end} for this Python and machine.{advice}")
    return [one for one in listed if min(good, bad) <= one <= max(good, bad)]


def _parsed(text: str, option: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise UsageError(f"{option} cannot be {text[:80]!r}. Give a release, such as 0.6.2.") from None
