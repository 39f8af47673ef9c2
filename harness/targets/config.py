"""The user's configuration: layerdiff.toml, [tool.layerdiff] in pyproject.toml, or the file of --config."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from layerdiff.adapters.discovery.builtin import KERNEL_SETS
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.errors import UsageError, suggestion
from layerdiff.parsing import toml_file
from layerdiff.parsing.toml_file import Table
from layerdiff.reports.model.run import TargetRecord

from .names import built_in, devices_of

FORMAT = 1
OWN_FILE, PROJECT_FILE = "layerdiff.toml", "pyproject.toml"
_TARGET_KEYS = ("adapter", "device", "mode", "python", "julia", "env")
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")
_JULIA_PATHS = ("JULIA_PROJECT", "JULIA_DEPOT_PATH", "JULIA_LOAD_PATH")
_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]*")


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    targets: Mapping[str, TargetRecord] = field(default_factory=dict)

    @property
    def hint(self) -> str:
        """For a target that is not known."""
        places = self.path or f"{OWN_FILE}, [tool.layerdiff] in {PROJECT_FILE}, or --config FILE"
        return f"Your own targets are read from {places}."


def load(path: Path | None) -> Config:
    """That file, or else the nearest one from the working folder up to the top of its repository."""
    table = _find() if path is None else _settings(path)
    if table is None:
        if path is not None:
            raise UsageError(f"{path} has no [tool.layerdiff] table")
        return Config()
    if (version := table.get("format", int)) not in (None, FORMAT):
        raise table.error("format", f"is {version}, and this layerdiff reads format {FORMAT}: upgrade it.")
    section = table.only(("format", "targets")).table("targets")
    targets: dict[str, TargetRecord] = {}
    for key in section.entries:
        if key.lower() in _TARGET_KEYS and not isinstance(section.entries[key], dict):
            raise section.error(key, f"belongs to a target. Put it under [{section.where}.NAME].")
        if not _NAME.fullmatch(key.lower()):
            raise section.error(key, "is not a name for a target. Use letters, digits and any of . _ + -")
        record = _target(key.lower(), section.table(key))
        if record.name in targets:
            raise section.error(key, f"is another name for {record.name}. Keep one of them.")
        targets[record.name] = record
    return Config(table.path, targets)


def _find() -> Table | None:
    here = Path.cwd()
    for folder in (here, *here.parents):
        for path in (folder / OWN_FILE, folder / PROJECT_FILE):
            if _concerns_us(path, here) and (table := _settings(path)):
                return table
        if os.path.lexists(folder / ".git"):
            break
    return None


def _concerns_us(path: Path, here: Path) -> bool:
    try:
        # A configuration starts programs, so a stranger's file in a folder above, such as /tmp, does not count.
        if path.stat().st_uid != os.getuid() and path.parent != here:
            return False
        # Nor may a fault in another tool's settings stop a run.
        return path.name == OWN_FILE or b"layerdiff" in path.read_bytes().replace(b"\0", b"").lower()
    except OSError:
        return False


def _settings(path: Path) -> Table | None:
    top = toml_file.read(path).table()
    if (tools := top.table("tool")).get("layerdiff", dict) is not None:
        return tools.table("layerdiff")
    return None if path.name.lower() == PROJECT_FILE else top


def _target(name: str, table: Table) -> TargetRecord:
    for key, value in table.entries.items():
        if key[:1].isdigit() and isinstance(value, dict):
            raise table.error(key, 'is an unknown key. A name with dots needs quotes, as in [targets."jax-0.6"].')
    table.only(_TARGET_KEYS)
    namesake = built_in(name)
    adapter = _choice(table, "adapter", (*ADAPTERS, *KERNEL_SETS))
    usual = built_in(adapter or name)
    if usual is None:
        raise table.error("adapter", f"is missing; {suggestion(name, ADAPTERS)}")
    if namesake and namesake.adapter != usual.adapter:
        raise table.error("adapter", f"is {adapter!r}, but {name} is a target of {namesake.adapter}. Rename it.")
    language = ADAPTERS[usual.adapter].language
    if table.get(other := "julia" if language == "python" else "python", str) is not None:
        raise table.error(other, f"does not apply to {usual.adapter}, whose interpreter is set by {language}.")
    return replace(
        usual,
        name=namesake.name if namesake else name,
        device=_choice(table, "device", devices_of(ADAPTERS[usual.adapter])) or usual.device,
        mode=_choice(table, "mode", ADAPTERS[usual.adapter].modes) or usual.mode,
        env={**usual.env, **_environment(table.table("env"))},
        python=_program(table, "python"),
        julia=_program(table, "julia"),
    )


def _choice(table: Table, key: str, valid: tuple[str, ...]) -> str:
    if (given := table.get(key, str)) is None:
        return ""
    word = given.strip().lower()
    if key == "adapter" and ":" in word:
        raise table.error(key, f"is {given[:80]!r}. Give the device and the mode keys of their own.")
    if word not in valid and not (key == "adapter" and built_in(word)):
        raise table.error(key, f"cannot be {given[:80]!r}; {suggestion(word, valid)}")
    return word


def _environment(table: Table) -> dict[str, str]:
    env = {}
    for name, given in table.entries.items():
        value = table.typed(name, given, str)
        if not name or "=" in name or "\0" in name + value:
            raise table.error(name, "cannot be set. A variable needs a name without = and a value without NUL.")
        if name in _SEARCH_PATHS:
            value = os.pathsep.join(str(_beside(table, part)) for part in value.split(os.pathsep) if part)
        if name in _JULIA_PATHS:  # an empty part stands for the default, and one with @ is a name
            parts = value.split(os.pathsep)
            value = os.pathsep.join(part if part[:1] in ("", "@") else str(_beside(table, part)) for part in parts)
        env[name] = value
    return env


def _program(table: Table, key: str) -> str:
    """A path, a virtual environment's folder or a command. Whether it runs shows when the target starts."""
    if (given := table.get(key, str)) is None:
        return ""
    if not (given := given.strip()) or "\0" in given:
        raise table.error(key, "is not a path. Give one, or leave the key out.")
    path = _beside(table, given)
    if os.path.isdir(path):  # noqa: PTH112 (it does not raise)
        return str(path / "bin" / key)
    return str(path) if os.sep in given or os.path.lexists(path) else shutil.which(given) or given


def _beside(table: Table, given: str) -> Path:
    """The last part is not resolved: an environment's python is a link to one that lacks its packages."""
    path = Path(given)
    with suppress(RuntimeError):  # an unknown user, or a loop of links
        path = table.path.absolute().parent / path.expanduser()
        path = path.parent.resolve() / path.name
    return path
