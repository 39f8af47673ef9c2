"""Which package's releases are searched, and what is installed with each."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.errors import UsageError


@dataclass(frozen=True)
class ReleaseRequirements:
    package: str
    extras: tuple[str, ...]
    companions: tuple[str, ...]  # pip chooses releases of these that fit

    def of(self, release: Version) -> list[str]:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return [f"{self.package}{extras}=={release}", *self.companions]


def requirements_for(
    adapter: Adapter, device: str, apis: Sequence[str], package: str | None, more: Sequence[str]
) -> ReleaseRequirements:
    """Of the libraries that only some bindings need, it has those of these apis."""
    if adapter.language != "python":
        raise UsageError(f"bisect installs releases with pip, which does not install {adapter.name}")
    needed = [] if adapter.plugin else _needed(adapter, device, apis)
    if package is None:
        chosen = _plugins_framework(adapter) if adapter.plugin else needed[0]
    elif (chosen := _parsed(package, "--package")).specifier or chosen.url or chosen.marker:
        raise UsageError(f"--package takes a name, such as {chosen.name}. Give its releases with --good and --bad.")
    added = [_parsed(text, "--with") for text in more]
    if any(_project(one) == _project(chosen) for one in added):
        raise UsageError(f"--with names {chosen.name}, whose releases are being searched. Leave it out.")
    extras = chosen.extras.union(*(one.extras for one in needed if _project(one) == _project(chosen)))
    # A requirement of the same name adds to ours, but tensorflow-cpu takes the place of tensorflow.
    kept = [
        one
        for one in needed
        if _project(one) != _project(chosen)
        and all(_project(new) != _project(one) or new.name == one.name for new in added)
    ]
    return ReleaseRequirements(canonicalize_name(chosen.name), tuple(sorted(extras)), tuple(map(str, (*kept, *added))))


def _needed(adapter: Adapter, device: str, apis: Sequence[str]) -> list[Requirement]:
    used = {link.partition(".")[0] for api in apis for link in api.split(JOIN)}
    unused = {name.partition(".")[0] for name in adapter.libraries} - used - set(adapter.modules)
    names = [name for text in adapter.requirements if (name := Requirement(text).name) not in unused]
    extra = adapter.extras.get(device)
    texts = [f"{name}[{extra}]" if extra and name == adapter.engine else _as_installed(name) for name in names]
    return [Requirement(text) for text in (*texts, "numpy")]


def _as_installed(name: str) -> str:
    """One who has the smaller tensorflow-cpu gets its releases."""
    return next((own for own in (name, f"{name}-cpu") if any(importlib.metadata.distributions(name=own))), name)


def _plugins_framework(adapter: Adapter) -> Requirement:
    """The dependency that has the target's name, or else the adapter's own package."""
    (own,) = adapter.requirements
    names = [Requirement(text).name for text in importlib.metadata.requires(own) or ()]
    return Requirement(
        next((name for name in names if canonicalize_name(name) == canonicalize_name(adapter.name)), own)
    )


def _project(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name).removesuffix("-cpu")


def _parsed(text: str, option: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"{option} cannot be {text[:80]!r}. Name a package as you would for pip install.") from None
