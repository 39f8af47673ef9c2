"""Change the known-findings file. It is the user's, so their comments, order and encoding stay as they are.

Each table is edited as a text of its own, since tomlkit would regroup a whole file's tables by their names.
"""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import portalocker
import tomlkit

from layerdiff.errors import UsageError
from layerdiff.parsing.toml_file import Table, TomlFile
from layerdiff.parsing.toml_sections import Section, comments, sections
from layerdiff.reports.model.text import one_line, printable
from layerdiff.reports.store.atomic_write import write_atomically

from . import known_file
from .known_file import DEFECTS, FORMAT, KEYED, PASSED, TABLES
from .source import Source

_ONE_A_LINE = "trigger"


class KnownText:
    """A major defect gets a table. A minor one gets a row, and so do all cases of one op that passed."""

    def __init__(self, file: TomlFile) -> None:
        known_file.source(file)
        self._file, self._sections = file, sections(file.text, KEYED)
        self._spelt = {one.name.lower(): one.name for one in self._sections}
        for section in self._sections:
            section.name = section.name.lower()
        self._original = self._text()
        self._keys = {key.lower() for key in file.table().table(DEFECTS).entries}
        self._spell_out()

    def tables(self, name: str) -> list[tuple[Section, Table]]:
        return [(one, table) for one in self._own(name) for table in known_file.tables(self._parsed(one), name)]

    def add(self, name: str, fields: Mapping[str, Any]) -> Section:
        return self._insert(self._made(name, fields))

    def rewrite(self, section: Section, fields: Mapping[str, Any]) -> None:
        """Only these keys, of which those with no value go."""
        document: Any = tomlkit.parse(section.text)
        table, key = document, ""
        if section.name:
            table = document if section.form == "row" else next(iter(document.values()))
            key, table = next(iter(table.items())) if section.name == DEFECTS else ("", table[0])
        spelt = {own.lower(): own for own in table}
        for own, value in fields.items():
            if own == "id" and key:
                continue
            if _is_said(value):
                table[spelt.get(own, own)] = tomlkit.value(_value(value, "" if section.form == "row" else own))
            elif own in spelt:
                del table[spelt[own]]
        text = document.as_string()
        if key and "id" in fields:
            start = r"""(?m)^([ \t]*(?:\[[^]\n.]*\.[ \t]*)?["']?)"""
            text = re.sub(start + re.escape(key), rf"\g<1>{self._new_key(fields['id'])}", text)
        section.text = _keeping([section.text], text)

    def replace(self, old: list[Section], name: str, fields: Mapping[str, Any]) -> None:
        """One entry gets the comments of these tables, and the place of the first unless it is a row."""
        new = self._made(name, fields)
        new.text = _keeping([section.text for section in old], new.text)
        if new.form == "row":
            self._insert(new)
        else:
            self._sections.insert(self._sections.index(old[0]), new)
        self._sections = [one for one in self._sections if one not in old]

    def set_passed(self, by_op: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
        """The rows of these ops. The tables of format 1 go, so all of their ops must be given."""
        rows = {key: one for one in self._own(PASSED) if one.form == "row" for key in self._data(one)}
        self._remove([one for one in self._own(PASSED) if one.form == "table"])
        for op, groups in by_op.items():
            text = f"{_key(op)} = {_value(groups)}\n" if groups else ""
            if op in rows:
                rows[op].text = _keeping([rows[op].text], text)
            elif text:
                self._insert(Section(PASSED, text, "row"))

    @property
    def changed(self) -> bool:
        return self._text() != self._original

    def source(self) -> Source:
        try:
            return known_file.source(replace(self._file, text=self._text()))
        except UsageError as error:
            raise UsageError(f"the run is damaged, so nothing was accepted. It would have given {error}") from None

    def save(self) -> None:
        """Through a link, if it is one."""
        if self._file.table().get("format", int) != FORMAT:
            self.rewrite(self._sections[0], {"format": FORMAT})
        self.source()
        real = Path(os.path.realpath(self._file.path))
        try:
            if real.exists():
                real.open("ab").close()  # a file that is read-only must stay as it is
            write_atomically(real, replace(self._file, text=self._text()).as_saved())
        except OSError as error:
            path = one_line(str(self._file.path))
            raise UsageError(f"cannot write {path}: {error.strerror}. It is as it was.") from None

    def _text(self) -> str:
        """With an empty line before each header."""
        parts = [""]
        for section in (section for section in self._sections if section.text):
            if parts[-1] and not parts[-1].endswith("\n\n"):
                parts[-1] = parts[-1].removesuffix("\n") + ("\n" if section.form == "row" else "\n\n")
            parts.append(section.text)
        return "".join(parts)

    def _own(self, name: str) -> list[Section]:
        return [one for one in self._sections if one.name == name and one.form != "heading"]

    def _parsed(self, section: Section) -> Table:
        heading = f"[{section.name}]\n" if section.form == "row" else ""
        return replace(self._file, text=heading + section.text).table()

    def _data(self, section: Section) -> Mapping[str, Any]:
        return self._parsed(section).table(section.name).entries

    def _made(self, name: str, fields: Mapping[str, Any]) -> Section:
        said = {key: value for key, value in fields.items() if _is_said(value) or key == "reason"}
        if name != DEFECTS:
            return self._table(name, f"[[{self._spelt.get(name, name)}]]", said)
        key = self._new_key(said.pop("id"))
        if said["witness"]["severity"] == "major":
            return self._table(name, f"[{self._spelt.get(name, name)}.{key}]", said)
        return Section(name, f"{key} = {_inline(said)}\n", "row")

    def _table(self, name: str, header: str, fields: Mapping[str, Any]) -> Section:
        return Section(name, "".join([f"{header}\n", *(f"{_key(k)} = {_value(v, k)}\n" for k, v in fields.items())]))

    def _new_key(self, identity: str) -> str:
        keys = itertools.chain([identity], (f"{identity}-{number}" for number in itertools.count(2)))
        self._keys.add(key := next(key for key in keys if key not in self._keys))
        return key

    def _insert(self, new: Section) -> Section:
        """After the last of its kind and form, or else before the kinds that come later. Rows follow tables."""
        alike = ("table",) if new.form == "table" else (new.form, "heading")
        if own := [one for one in self._sections if one.name == new.name and one.form in alike]:
            last = own[-1]
        elif new.form == "row":
            last = self._insert(Section(new.name, f"[{self._spelt.get(new.name, new.name)}]\n", "heading"))
        else:
            later = TABLES[TABLES.index(new.name) + (new.form == "heading") :]
            last = [one for one in self._sections if one.name not in later][-1]
        if new.form == "row" and last.text.endswith("\n\n"):
            last.text = last.text[:-1]
        self._sections.insert(self._sections.index(last) + 1, new)
        return new

    def _remove(self, gone: Sequence[Section]) -> None:
        """Their comments stay where they are."""
        for section in gone:
            section.name, section.text, section.form = "gone", _keeping([section.text], ""), "table"

    def _spell_out(self) -> None:
        """TOML has more ways to write these tables, such as inline before any header. Those are written anew."""
        top, head = self._file.table(), self._sections[0]
        for name in TABLES:
            if self._parsed(head).raw(name) is not None:
                self.rewrite(head, {name: None})
            elif name not in KEYED or not isinstance(top.raw(name), dict) or self._is_plain(name):
                continue
            self._remove([one for one in self._sections if one.name == name])
            if isinstance(top.raw(name), list):
                for table in top.tables(name):
                    self.add(name, table.entries)
            elif name == PASSED:
                self.set_passed(top.table(name).entries)
            else:
                for key, fields in top.table(name).entries.items():
                    self._insert(self._table(name, f"[{self._spelt.get(name, name)}.{_key(key)}]", fields))

    def _is_plain(self, name: str) -> bool:
        """Whether each of its keys has a section of its own."""
        pieces = [pair for one in self._own(name) for pair in self._data(one).items()]
        return len(pieces) == len(self._own(name)) and pieces == list(self._file.table().table(name).entries.items())


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other writer. The lock is on the folder, since saving replaces the file."""
    home = Path(os.path.realpath(path)).parent
    with ExitStack() as stack:
        with suppress(OSError, portalocker.LockException):  # a folder that cannot be written is for `save` to report
            home.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(home, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            portalocker.lock(descriptor, portalocker.LOCK_EX)
        yield


def _keeping(old: Iterable[str], new: str) -> str:
    """The new text, under those comments of the old ones that it lacks."""
    lost = Counter(comment for text in old for comment in comments(text)) - Counter(comments(new))
    return "".join(f"{comment}\n" for comment in lost.elements()) + new


def _is_said(value: Any) -> bool:
    return bool(value) or isinstance(value, int | float)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _inline(fields: Mapping[str, Any]) -> str:
    return "{" + ", ".join(f"{_key(name)} = {_value(own)}" for name, own in fields.items()) + "}"


def _value(value: Any, key: str = "") -> str:
    if isinstance(value, Mapping):
        return _inline({name: own for name, own in value.items() if _is_said(own)})
    if isinstance(value, list | tuple):
        between = ",\n" + " " * len(f"{key} = [") if key == _ONE_A_LINE else ", "
        return f"[{between.join(map(_value, value))}]"
    if isinstance(value, str):
        return tomlkit.string("\n".join(map(printable, value.split("\n")))).as_string()
    return tomlkit.item(
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e9 else value
    ).as_string()
