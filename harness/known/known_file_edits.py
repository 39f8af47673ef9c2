"""Change the known-findings file. It is the user's, so their comments, order and encoding stay as they are.

Each table is edited as a text of its own, since tomlkit would regroup a whole file's tables by their names.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import portalocker
import tomlkit

from layerdiff.errors import UsageError
from layerdiff.parsing.toml_file import TomlFile
from layerdiff.reports.model.text import one_line, printable
from layerdiff.reports.store.atomic_write import write_atomically

from . import known_file
from .entry import KnownEntry
from .known_file import ENTRIES, MEASURED, PASSED
from .passed import TargetApi

Labelled = tuple[KnownEntry, str]
Passing = tuple[TargetApi, str]  # and a case that passed on it


@dataclass
class Edits:
    changed: Mapping[int, Labelled]  # by position. Only what is measured is rewritten.
    added: Sequence[Labelled]
    passed: list[Passing] = field(default_factory=list)
    lost: set[Passing] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.changed or self.added or self.passed or self.lost)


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


def save(file: TomlFile, edits: Edits) -> None:
    names, texts = map(list, zip(*file.sections(), strict=True))
    spelt = {name.lower(): name for name in names}
    added, passed = edits.added, list(edits.passed)
    head = tomlkit.parse(texts[0])
    inline: Any = next((head[key] for key in head if key.lower() == ENTRIES), None)
    if inline is not None:  # written as a list of inline tables, which no header may follow
        for position, labelled in edits.changed.items():
            _rewrite(inline[position], _fields(*labelled))
        inline.extend(_fields(*labelled) for labelled in added)
        texts[0], added = head.as_string(), ()
    for position, index in enumerate(index for index, name in enumerate(names) if name.lower() == ENTRIES):
        if position in edits.changed:
            section: Any = tomlkit.parse(texts[index])
            _rewrite(section[names[index]][0], _fields(*edits.changed[position]))
            texts[index] = section.as_string()
    for index, name in enumerate(names):
        if name.lower() == PASSED and edits.lost:
            texts[index], still = _without(replace(file, text=texts[index]), name, edits.lost)
            passed += still
    # New entries go after the last one, and so before the long lists of cases that passed.
    end = 1 + max(index for index, name in enumerate(names) if name.lower() != PASSED)
    entries = [f"[[{spelt.get(ENTRIES, ENTRIES)}]]\n{tomlkit.dumps(_fields(*labelled))}" for labelled in added]
    rest = "".join(texts[end:])
    text = _spaced(["".join(texts[:end]), *entries, rest, *_tables(spelt.get(PASSED, PASSED), passed)])
    try:
        known_file.source(file := replace(file, text=text))
    except UsageError as error:
        raise UsageError(f"the run is damaged, so nothing was accepted. It would have given {error}") from None
    _write(file.path, file.as_saved())


def _spaced(texts: Iterable[str]) -> str:
    """With an empty line between them."""
    *earlier, last = filter(None, texts)
    return "".join(text if text.endswith("\n\n") else text.removesuffix("\n") + "\n\n" for text in earlier) + last


def _without(section: TomlFile, name: str, lost: Collection[Passing]) -> tuple[str, list[Passing]]:
    """A table without the cases that one of its functions has lost, and those cases on its other functions."""
    held = [(own, case) for kept in known_file.source(section).kept for own in kept.on for case in kept.cases]
    if not (gone := {case for own, case in held if (own, case) in lost}):
        return section.text, []
    still = [passing for passing in held if passing[1] in gone and passing not in lost]
    document: Any = tomlkit.parse(section.text)
    table = document[name][0]
    cases = table[next(key for key in table if key.lower() == "cases")]
    for index in reversed([index for index, case in enumerate(cases) if "".join(case.split()) in gone]):
        del cases[index]
    comments = (line for line in section.text.splitlines(keepends=True) if line.lstrip().startswith("#"))
    return document.as_string() if cases else "".join(comments), still


def _tables(name: str, passed: Iterable[Passing]) -> Iterator[str]:
    """One for each set of functions, so that a case which several share is written once."""
    functions, groups = defaultdict(set), defaultdict(list)
    for function, case in passed:
        functions[case].add(function)
    for case, own in functions.items():
        groups[tuple(sorted(own))].append(case)
    for on, cases in groups.items():
        listed = {"on": map(_inline, on), "cases": (tomlkit.string(printable(case)).as_string() for case in cases)}
        lines = [line for key, items in listed.items() for line in (f"{key} = [", *(f"  {x}," for x in items), "]")]
        yield "\n".join([f"[[{name}]]", *lines, ""])


def _inline(function: TargetApi) -> str:
    table = tomlkit.inline_table()
    table.update(target=printable(function.target), api=printable(function.api))
    if function.versions:
        table["versions"] = printable(", ".join(" ".join(one).strip() for one in function.versions))
    if function.env:
        table["env"] = {key: printable(value) for key, value in function.env}
    return table.as_string()


def _fields(entry: KnownEntry, about: str) -> dict[str, str | float]:
    fields = {"id": entry.id, "about": about, "reason": entry.reason, "cause": entry.cause, **vars(entry.measure)}
    if fields["worst"] == fields["error"]:
        del fields["worst"]
    fields["case"] = entry.case
    said = {key: value for key, value in fields.items() if value not in (None, "") or key == "reason"}
    return {key: printable(value) if isinstance(value, str) else value for key, value in said.items()}


def _rewrite(table: MutableMapping[str, Any], fields: Mapping[str, str | float]) -> None:
    spelt = {key.lower(): key for key in table}
    for key in MEASURED:
        if key in fields:
            table[spelt.get(key, key)] = fields[key]
        elif key in spelt:
            del table[spelt[key]]


def _write(path: Path, content: bytes) -> None:
    """Through a link, if it is one."""
    real = Path(os.path.realpath(path))
    try:
        if real.exists():
            real.open("ab").close()  # a file that is read-only must stay as it is
        write_atomically(real, content)
    except OSError as error:
        raise UsageError(f"cannot write {one_line(str(path))}: {error.strerror}. It is as it was.") from None
