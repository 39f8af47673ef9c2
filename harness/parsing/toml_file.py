"""The TOML files that users write, read as they save them. An error names the file, the key and the likely fix."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from tomlkit.exceptions import TOMLKitError

from layerdiff.errors import UsageError, suggestion
from layerdiff.reports.model.text import one_line

T = TypeVar("T")

_KINDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}
_FIXES = {
    r"[“”‘’]": "Use straight quotes.",
    r'".*\\': "A backslash needs 'single quotes' around its string.",
    r"=\s*[^\s\"'\[{\d]": "Put text in quotes.",
    r"^\s*[\w-]+\s*:": "Write key = value.",
}


@dataclass(frozen=True)
class TomlFile:
    path: Path
    text: str  # with \n for every line end
    encoding: str = "utf-8"
    newline: str = "\n"

    def table(self) -> Table:
        try:
            # tomllib is ten times as fast. But only tomlkit reads TOML 1.1, and says on which line a mistake is.
            with suppress(tomllib.TOMLDecodeError):
                return Table(self.path, tomllib.loads(self.text))
            return Table(self.path, tomlkit.parse(self.text).unwrap())
        except (TOMLKitError, ValueError, RecursionError) as error:
            problem = f"{one_line(str(error), 200)}{_excerpt(self.text, error)}"
            raise UsageError(f"{self.path} is not valid TOML: {problem}") from None

    def as_saved(self) -> bytes:
        """In the encoding and with the line ends that the file had."""
        return self.text.replace("\n", self.newline).encode(self.encoding)


def read(path: Path) -> TomlFile:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    encoding = json.detect_encoding(raw)  # UTF-8, -16 or -32, with or without a BOM
    try:
        saved = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return TomlFile(path, re.sub(r"\r\n?", "\n", saved), encoding, "\r\n" if "\r\n" in saved else "\n")


def _excerpt(text: str, error: Exception) -> str:
    lines, number = text.split("\n"), getattr(error, "line", 0)
    if not 0 < number <= len(lines):
        return ""
    line = lines[number - 1]
    fix = next((f"\n{fix}" for pattern, fix in _FIXES.items() if re.search(pattern, line[:200])), "")
    return f"\n  {one_line(line, 100)}{fix}"


@dataclass(frozen=True)
class Table:
    """A table whose keys are looked up in any letter case."""

    path: Path
    entries: Mapping[str, Any]  # as they are written
    where: str = ""  # its own key, such as "targets.old"

    def only(self, keys: Collection[str]) -> Table:
        """Itself, if it has no other keys."""
        for key in self.entries:
            if key.lower() not in keys:
                raise self.error(key, f"is an unknown key; {suggestion(key, keys)}")
        return self

    def raw(self, key: str) -> Any:
        """Of any type, or None if the key is absent."""
        found = [name for name in self.entries if name.lower() == key.lower()]
        if len(found) > 1:
            raise self.error(found[0], f"is given again as {found[1]!r}. Keep one of them.")
        return self.entries[found[0]] if found else None

    def get(self, key: str, kind: type[T]) -> T | None:
        spelt = next((name for name in self.entries if name.lower() == key.lower()), None)
        return None if spelt is None else self.typed(spelt, self.raw(key), kind)

    def require(self, key: str, kind: type[T]) -> T:
        if (value := self.get(key, kind)) is None:
            raise self.error(key, f"is missing. Add it, as {_KINDS.get(kind, 'a table')}.")
        return value

    def table(self, key: str) -> Table:
        """It is empty if the key is absent."""
        return Table(self.path, self.get(key, dict) or {}, self._place(key))

    def tables(self, key: str) -> list[Table]:
        """An array of tables, `[[key]]`. Errors count them from 1."""
        named = {f"{key}[{number}]": item for number, item in enumerate(self.get(key, list) or (), 1)}
        return [Table(self.path, self.typed(name, item, dict), self._place(name)) for name, item in named.items()]

    def typed(self, key: str, value: Any, kind: type[T]) -> T:
        if type(value) is kind:
            return value
        shown = one_line(json.dumps(value, default=str, ensure_ascii=False), 60)
        fix = ""
        if kind is str and not isinstance(value, list | dict):
            fix = " Put it in quotes."
        elif kind is int and isinstance(value, str) and value.isdigit():
            fix = " Leave out the quotes."
        elif kind is list and isinstance(value, dict):
            fix = f" Head each entry with [[{self._place(key)}]]."
        elif kind is dict:
            fix = f" Write [{self._place(key)}], with its keys on the lines below."
        raise self.error(key, f"must be {_KINDS.get(kind, 'a table')}, not {shown}.{fix}")

    def error(self, key: str, problem: str) -> UsageError:
        """`problem` goes on from the key: "is missing"."""
        return UsageError(f"{self.path}: {one_line(self._place(key), 120)} {problem}")

    def _place(self, key: str) -> str:
        return ".".join(filter(None, (self.where, key)))
