"""Lines and tables for a terminal, in which text from a run stays text."""

from __future__ import annotations

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from layerdiff.reports.model.text import printable

STYLES = {"major": "bold red", "minor": "bold yellow", "agrees": "bold green"}
MESSAGE_CHARACTERS = 400  # an exception can run to pages
_IN_ASCII = str.maketrans({"≥": ">=", "≤": "<="})


def print_line(console: Console, text: str, style: str = "") -> None:
    """Left for the terminal to wrap, so that a command or a path can be copied whole."""
    console.print(plain(console, text, style), soft_wrap=True)


def plain(console: Console, text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text. A pipe may not take Unicode, and that must not lose the tables."""
    text = printable(text if console.encoding.startswith("utf") else text.translate(_IN_ASCII))
    return Text(text.encode(console.encoding, "backslashreplace").decode(console.encoding), style)


def blank_table(*, ruled: bool, expand: bool = False) -> Table:
    rules = box.SIMPLE_HEAD if ruled else None
    return Table(box=rules, show_edge=False, pad_edge=False, collapse_padding=ruled, expand=expand)
