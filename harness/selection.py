"""From the names that users type to ops and dtypes."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable

from .cases.catalogue import OPS, Op
from .cases.dtypes import SPELLINGS
from .errors import unknown

_HINT = "`layerdiff list ops` shows them all."


def find_op(name: str) -> Op:
    if (key := name.strip().lower()) not in OPS:
        raise unknown("op", name, OPS, _HINT)
    return OPS[key]


def select_ops(patterns: Iterable[str]) -> list[Op]:
    """Names, globs and families, in the catalogue's order. An op's name wins over a family's. None means all."""
    families = dict.fromkeys(op.family for op in OPS.values())
    chosen: set[str] = set()
    for pattern in patterns:
        key = pattern.strip().lower()
        family = key.removeprefix("family:")
        names = fnmatch.filter(OPS, key) or [op.name for op in OPS.values() if op.family == family]
        if not names and key != family:
            raise unknown("family", family, families)
        if not names:
            raise unknown("op", pattern, [*OPS, *families], _HINT)
        chosen.update(names)
    return [op for op in OPS.values() if op.name in chosen or not chosen]


def select_dtypes(given: Iterable[object]) -> list[str]:
    """Names in any usual spelling, or a framework's own dtype objects."""
    spellings = {spelling: name for name, others in SPELLINGS.items() for spelling in (name, *others)}
    chosen = set()
    for dtype in given:
        text = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
        key = text.strip().lower().rpartition(".")[2]
        if key not in spellings:
            raise unknown("dtype", text, SPELLINGS)
        chosen.add(spellings[key])
    return [name for name in SPELLINGS if name in chosen]
