"""The cases that passed in an earlier run, as the known file or a baseline has them, and where they must pass again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from layerdiff.adapters.switches import switches
from layerdiff.reports.model.run import TargetRecord

from .entry import Ranges, kind_of, within


@dataclass(frozen=True, order=True)
class TargetApi:
    """An api on the targets of one kind."""

    target: str  # adapter:device:mode
    api: str
    versions: Ranges = ()
    env: tuple[tuple[str, str], ...] = ()  # the switches that the target sets, such as its kernels

    @classmethod
    def of(cls, target: TargetRecord, api: str) -> TargetApi:
        """From this release on, of the framework and of the api's own library. An older one may never have passed."""
        ranges = []
        for position, (name, version) in enumerate(target.versions.items()):
            if not position or name == api.partition(".")[0]:
                with suppress(InvalidVersion):
                    ranges.append((name.lower(), f">={Version(version).public}"))
        return cls(kind_of(target), api, tuple(ranges), tuple(switches(target.env).items()))

    def takes_in(self, target: TargetRecord, api: str) -> bool:
        same = (self.api, self.target) == (api, kind_of(target)) and dict(self.env) == switches(target.env)
        return same and within(self.versions, target.versions)


@dataclass(frozen=True)
class KnownPasses:
    """Cases of one op and dtype that passed on each of these functions."""

    op: str
    dtype: str
    cases: tuple[str, ...]
    on: tuple[TargetApi, ...]
