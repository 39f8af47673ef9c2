"""What a target's packages lack: a library such as flax, an api, or an argument. That is unsupported, not an error.

A library that is there and cannot be imported is another matter: the user meant to test it.
"""

from __future__ import annotations

import importlib
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from ..binding import Function, Unsupported
from ..failure import describe
from .routes import OPERATOR_DOMAINS, Route

_SHORT_NAMES = {"tf": "tensorflow"}
_LEAST_MAJOR = {"keras": 3}  # Keras 2 is another library under the same name
_NO_ARGUMENT = re.compile(
    r"(?:unexpected keyword argument |Unrecognized keyword arguments passed to \w+: \{)'(\w+)'", re.ASCII
)
_NO_CHOICE = re.compile(r"ValueError: Unknown ([\w ]+) [\"']([\w-]+)[\"']")
_NO_ATTRIBUTE = re.compile(r"AttributeError: .*module '([\w.]+)' has no attribute '(\w+)'")


@dataclass(frozen=True)
class Absent:
    """Stands in for a binding that cannot run, or for a library and all that is in it."""

    reason: str
    broken: str = ""  # the package, if it is installed and cannot be imported

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Unsupported(self.reason)

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return self


def load(routes: Mapping[tuple[str, str], Route], libraries: Sequence[str]) -> dict[tuple[str, str], Function]:
    """The bindings of one of our own adapters. Of its `libraries`, any may be missing."""
    absent = {name.partition(".")[0]: stand_in for name in libraries if (stand_in := _unusable(name))}
    with _standing_in(absent):
        return {key: absent.get(route.api.partition(".")[0]) or _binding(route) for key, route in routes.items()}


def broken(bindings: Iterable[Function]) -> dict[str, str]:
    """The packages that cannot be imported, with the reason for each."""
    return {binding.broken: binding.reason for binding in bindings if isinstance(binding, Absent) and binding.broken}


def lacking(route: Route, message: str) -> str:
    """What this release lacks, if an exception's message is about a name that the binding itself uses."""
    if argument := _NO_ARGUMENT.search(message):
        used, reason = rf"\b{argument[1]}=", f"this release's {route.name} takes no {argument[1]}"
    elif choice := _NO_CHOICE.search(message):
        used, reason = f'"{choice[2]}"', f"this release has no {choice[1]} {choice[2]!r}"
    elif attribute := _NO_ATTRIBUTE.search(message):
        used, reason = rf"\.{attribute[2]}\b", f"this release has no {attribute[1]}.{attribute[2]}"
    else:
        return ""
    return reason if re.search(used, route.path.read_text(encoding="utf-8")) else ""


def _unusable(library: str) -> Absent | None:
    package = library.partition(".")[0]
    try:
        importlib.import_module(library)
    except Exception as error:  # one that was made for another release of its framework may raise anything
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            return Absent(f"{package} is not installed")
        return Absent(f"{package} is installed but cannot be imported: {describe(error)}", broken=package)
    version = str(getattr(sys.modules[package], "__version__", "0"))
    if package in _LEAST_MAJOR and int(version.partition(".")[0]) < _LEAST_MAJOR[package]:
        return Absent(f"{package} {version} is older than {_LEAST_MAJOR[package]}")
    return None


@contextmanager
def _standing_in(absent: Mapping[str, Any]) -> Iterator[None]:
    """So that a file's other bindings load, though it imports a missing library at its top."""
    before = {name: sys.modules[name] for name in absent if name in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
        sys.modules.update(before)


def _binding(route: Route) -> Function:
    package, _, rest = route.name.partition(".")
    try:
        if not route.api.startswith(OPERATOR_DOMAINS):
            pkgutil.resolve_name(f"{_SHORT_NAMES.get(package, package)}.{rest}")
    except AttributeError:
        return Absent(f"this release has no {route.name}")
    try:
        function: Function = getattr(importlib.import_module(route.module), route.function)
    except (ImportError, AttributeError, Unsupported) as error:
        return Absent(f"its binding needs what this release lacks: {describe(error)}")
    return route.configured(function)
