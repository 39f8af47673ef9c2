"""float8, which few functions take. To decline it in any pass is no defect."""

from __future__ import annotations

import re

from ..call import Call, Observation
from .adapter import Adapter

# A complaint that names the dtype, in any framework's spelling.
_OF_FLOAT8 = re.compile(r"(?i)float_?8|fp8|f8e\d|e4m3|e5m2|8-bit float")


def has_float8(call: Call) -> bool:
    return any(x and x.dtype.startswith("float8") for x in call.tensors.values())


def without_float8(adapter: Adapter, call: Call) -> Observation | None:
    """The answer of a framework that has no such dtype."""
    lacks = has_float8(call) and not adapter.float8
    return Observation("unsupported", message=f"{adapter.name} has no float8") if lacks else None


def declined(call: Call, seen: Observation) -> Observation:
    """It is not marked as refused, since a compiler that widens float8 may well take what eager mode does not."""
    refuses = seen.refused or (seen.status == "raised" and _OF_FLOAT8.search(seen.message))
    return Observation("unsupported", seen.stage, seen.message) if refuses and has_float8(call) else seen
