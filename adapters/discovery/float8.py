"""float8, which few functions take. To decline it in any pass is no defect."""

from __future__ import annotations

import re

from ..call import Call, Observation
from .adapter import Adapter

_FLOAT8 = r"(?:float_?8|fp8|f8e\d|e4m3|e5m2|8-bit float)"  # in any framework's spelling
# A complaint about something else may print a tensor's type in passing, as f8e5m2[2,3] or tensor<2x3xf8E5M2>.
_IN_PASSING = re.compile(rf"(?i){_FLOAT8}\w*\[|tensor<[^>]*>")
_INTERNAL = re.compile(r"INTERNAL|InternalError|Check failed|RET_CHECK|(?i:please (report|file))")
_NO_LOWERING = "failed to legalize operation"  # XLA's words for a missing kernel


def has_float8(call: Call) -> bool:
    return any(x and x.dtype.startswith("float8") for x in call.tensors.values())


def without_float8(adapter: Adapter, call: Call) -> Observation | None:
    """The answer of a framework that has no such dtype."""
    lacks = has_float8(call) and not adapter.float8
    return Observation("unsupported", message=f"{adapter.name} has no float8") if lacks else None


def declined(call: Call, seen: Observation) -> Observation:
    """It is not marked as refused, since a compiler that widens float8 may well take what eager mode does not."""
    refuses = seen.refused or (seen.status == "raised" and _is_about_float8(seen.message))
    return Observation("unsupported", seen.stage, seen.message) if refuses and has_float8(call) else seen


def _is_about_float8(message: str) -> bool:
    """An internal error is a defect in any dtype."""
    subject = message if _NO_LOWERING in message else _IN_PASSING.sub("", message)
    return bool(re.search(_FLOAT8, subject, re.IGNORECASE)) and not _INTERNAL.search(message)
