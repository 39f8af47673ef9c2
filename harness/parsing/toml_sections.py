"""Cut the text of a valid TOML file into pieces that can be edited, each with its own comments."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

# Strings and comments are matched whole, so that a bracket or a line end inside one is passed over.
_TOKENS = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:[^"\\]+|\\.)*+"|'[^']*'|#[^\n]*|[][{}\n]''', re.DOTALL
)
_KEY = r"""[ \t]*["']?([\w-]+)["']?[ \t]*"""
_HEADER = re.compile(rf"[ \t]*(\[\[?){_KEY}(?:\.{_KEY})?([].])")


@dataclass(eq=False)
class Section:
    """With the comments above it. A row is one key under a heading. What comes before any header has no name."""

    name: str
    text: str
    form: Literal["table", "heading", "row"] = "table"


def sections(text: str, keyed: Container[str]) -> list[Section]:
    """Each `[[name]]` is one. For the `keyed` names, so is `[name.key]`, and `[name]` and each key below it."""
    found, above, listed = [Section("", "")], "", set[str]()
    for statement in _statements(text):
        last, header = found[-1], _HEADER.match(statement)
        if statement.lstrip().startswith("#"):
            above += statement
            continue
        if header and header[1] == "[[" and not header[3]:
            listed.add(header[2])
            found.append(Section(header[2], ""))
        elif header and header[2].lower() in keyed and header[2] not in listed and header[1] + header[4] == "[]":
            found.append(Section(header[2], "", "table" if header[3] else "heading"))
        elif statement.strip() and last.form != "table" and not header:
            found.append(Section(last.name, "", "row"))
        found[-1].text += above + statement
        above = ""
    found[-1].text += above
    return found


def comments(text: str) -> list[str]:
    return [token[0] for token in _TOKENS.finditer(text) if token[0].startswith("#")]


def _statements(text: str) -> Iterator[str]:
    """Its lines, with those of one value joined."""
    start = depth = 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "\n" and not depth:
            yield text[start : token.end()]
            start = token.end()
    yield text[start:]
