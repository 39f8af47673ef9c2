"""Change the known-findings file. It is the user's, so their comments, order and encoding stay as they are.

Each table is edited as a text of its own, since tomlkit would regroup a whole file's tables by their names.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import portalocker
import tomlkit

from layerdiff.errors import UsageError
from layerdiff.parsing.toml_file import Table, TomlFile, comments
from layerdiff.reports.model.text import one_line, printable
from layerdiff.reports.store.atomic_write import write_atomically

from . import known_file
from .defect_entry import is_remark
from .known_file import DEFECTS, FORMAT, TABLES
from .source import Source

_ONE_A_LINE = "trigger"


@dataclass(eq=False)
class Section:
    """One table, with the comments above it. The first section is what comes before any table, and has no name."""

    name: str
    text: str


class KnownText:
    def __init__(self, file: TomlFile) -> None:
        known_file.source(file)
        self._file = file
        self._sections = [Section(name.lower(), text) for name, text in file.sections()]
        self._spelt = {name.lower(): name for name, _ in file.sections()}
        self._spell_out()

    def tables(self, name: str) -> list[tuple[Section, Table]]:
        own = (section for section in self._sections if section.name == name)
        tables = ((section, replace(self._file, text=section.text).table().tables(name)[0]) for section in own)
        return [(section, table) for section, table in tables if not (name == DEFECTS and is_remark(table))]

    def add(self, name: str, fields: Mapping[str, Any]) -> Section:
        """After the last of its kind, or else before the kinds that come later."""
        own = [index for index, one in enumerate(self._sections) if one.name == name]
        earlier = [i for i, one in enumerate(self._sections) if one.name not in TABLES[TABLES.index(name) :]]
        self._sections.insert((own or earlier)[-1] + 1, section := Section(name, self._table(name, fields)))
        return section

    def rewrite(self, section: Section, fields: Mapping[str, Any]) -> None:
        """Only these keys, of which those with no value go."""
        document: Any = tomlkit.parse(section.text)
        table = next(iter(document.values()))[0] if section.name else document
        spelt = {key.lower(): key for key in table}
        for key, value in fields.items():
            if _is_said(value):
                table[spelt.get(key, key)] = tomlkit.value(_value(value, key))
            elif key in spelt:
                del table[spelt[key]]
        section.text = _keeping([section.text], document.as_string())

    def replace(self, sections: list[Section], name: str, fields: Mapping[str, Any] | None) -> None:
        """One table, or none, takes the place of the first of these, and gets the comments of all."""
        text = _keeping([section.text for section in sections], self._table(name, fields) if fields else "")
        for section in sections:
            section.name, section.text = "gone", ""
        sections[0].name, sections[0].text = name if fields else "gone", text

    @property
    def changed(self) -> bool:
        return self._text() != _spaced(text for _, text in self._file.sections())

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
        return _spaced(section.text for section in self._sections)

    def _table(self, name: str, fields: Mapping[str, Any]) -> str:
        said = ((key, value) for key, value in fields.items() if _is_said(value) or key == "reason")
        return "".join([f"[[{self._spelt.get(name, name)}]]\n", *(f"{key} = {_value(v, key)}\n" for key, v in said)])

    def _spell_out(self) -> None:
        """Tables may be written as a list of inline ones, which no header of that name may follow."""
        head = replace(self._file, text=self._sections[0].text).table()
        for name in (name for name in TABLES if head.raw(name) is not None):
            self.rewrite(self._sections[0], {name: None})
            for table in head.tables(name):
                self.add(name, {key.lower(): value for key, value in table.entries.items()})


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


def _spaced(texts: Iterable[str]) -> str:
    """With an empty line between them."""
    *earlier, last = list(filter(None, texts)) or [""]
    return "".join(text if text.endswith("\n\n") else text.removesuffix("\n") + "\n\n" for text in earlier) + last


def _is_said(value: Any) -> bool:
    return bool(value) or isinstance(value, int | float)


def _value(value: Any, key: str = "") -> str:
    if isinstance(value, Mapping):
        keys = {name: name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name) for name in value}
        return "{" + ", ".join(f"{keys[name]} = {_value(own)}" for name, own in value.items() if _is_said(own)) + "}"
    if isinstance(value, list | tuple):
        if key == _ONE_A_LINE and len(value) > 1:
            return "".join(["[\n", *(f"  {_value(one)},\n" for one in value), "]"])
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return tomlkit.string("\n".join(map(printable, value.split("\n")))).as_string()
    return tomlkit.item(
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e9 else value
    ).as_string()
