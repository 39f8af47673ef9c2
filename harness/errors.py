"""Bad input, and how to name what was meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad input. The message names the cause."""


class Missing(UsageError):
    """The machine lacks what was asked for, such as a device. The message says what it has."""


class NothingChecked(UsageError, AssertionError):
    """No case could run. That is bad input and a failed check at once."""


def unknown(what: str, name: object, valid: Iterable[str], hint: str = "") -> UsageError:
    return UsageError(f"unknown {what} {str(name)[:80]!r}; {suggestion(name, valid)}{hint and ' ' + hint}")


def suggestion(name: object, valid: Iterable[str]) -> str:
    names, text = list(dict.fromkeys(valid)), str(name).lower()
    if not names:
        return "there are none."
    close = difflib.get_close_matches(text, names, n=1) or [n for n in names if text and (text in n or n in text)]
    if close:
        return f"did you mean {close[0]!r}?"
    nearest = difflib.get_close_matches(text, names, n=1, cutoff=0)[0]
    return f"choose from {', '.join(names)}." if len(names) <= 12 else f"the nearest is {nearest!r}."
