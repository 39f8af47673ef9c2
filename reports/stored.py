"""findings.json: a run as strict JSON, and back.

Every later release must read what this one writes. A new field needs a default, and a reader ignores fields that
it does not know; only a change of meaning raises FORMAT.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any, get_args, get_origin, get_type_hints

from .finding import KINDS, SEVERITIES
from .run import Run
from .text import one_line

FORMAT = 1

_NOT_FINITE = ("nan", "inf", "-inf")
_hints = functools.cache(get_type_hints)


class DamagedError(ValueError):
    """The text is not a stored run."""


class NewerFormatError(ValueError):
    """The text is a run stored by a later release."""


def dumps(run: Run) -> str:
    """ASCII only, so that even a lone surrogate in a framework's message comes back as it was."""
    fields = encode(run)
    findings = fields.pop("findings")
    fields = {"seed": fields["seed"], "cases": int(run.cases), **fields}
    about = ",\n".join(f'  "{name}": {_lines(value, 2)}' for name, value in fields.items())
    found = json.dumps(findings, indent=1, allow_nan=False).replace("\n", "\n ")
    return f'{{\n "format": {FORMAT},\n "run": {{\n{about}\n }},\n "findings": {found}\n}}\n'


def _lines(value: Any, depth: int) -> str:
    """One record on each line. With a line for each number, the file is far larger and slower to write."""
    if not (value and isinstance(value, list)):
        return json.dumps(value, allow_nan=False)
    margin = "\n" + " " * depth
    return f"[{','.join(f'{margin} {json.dumps(item, allow_nan=False)}' for item in value)}{margin}]"


def loads(text: str | bytes) -> Run:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"it is not valid JSON ({error})") from error
    if not isinstance(document, dict) or type(document.get("format")) is not int or document["format"] < 1:
        raise DamagedError('it has no valid "format" number')
    if document["format"] > FORMAT:
        raise NewerFormatError(f"it has format {document['format']}, and this release reads up to format {FORMAT}")
    if not isinstance(document.get("run"), dict):
        raise DamagedError('it has no "run" object')
    findings = decode(_hints(Run)["findings"], document.get("findings"), "findings")
    for index, finding in enumerate(findings):
        # The tables would silently leave such a finding out.
        for name, allowed in (("kind", KINDS), ("severity", SEVERITIES)):
            if getattr(finding, name) not in allowed:
                raise _mismatch(f"findings[{index}].{name}", f"one of {', '.join(allowed)}", getattr(finding, name))
    run: Run = decode(Run, {**document["run"], "findings": []}, "run")
    return dataclasses.replace(run, findings=findings)


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, bool)) or type(value) is int:
        return value
    if isinstance(value, (tuple, list)):
        return [encode(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, numbers.Integral):
        return int(value)
    number = float(value)  # NumPy's scalars too
    return number if math.isfinite(number) else str(number)


def decode(hint: Any, value: Any, where: str) -> Any:
    """The dataclasses' own annotations are the schema."""
    if type(value) is hint:
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _decode_record(hint, value, where)
    if get_origin(hint) is tuple:
        if not isinstance(value, list):
            raise _mismatch(where, "a list", value)
        own = get_args(hint)[0]
        return tuple([x if type(x) is own else decode(own, x, f"{where}[{index}]") for index, x in enumerate(value)])
    if get_origin(hint) is Mapping:
        if not isinstance(value, dict):
            raise _mismatch(where, "an object", value)
        return {key: decode(get_args(hint)[1], item, f"{where}[{key!r}]") for key, item in value.items()}
    allowed = get_args(hint) or (hint,)
    if float in allowed and (value in _NOT_FINITE or (type(value) is int and value.bit_length() < 1024)):
        return float(value)
    if type(value) not in allowed:
        raise _mismatch(where, " or ".join(kind.__name__ for kind in allowed), value)
    return value


def _decode_record(record: Any, value: Any, where: str) -> Any:
    if not isinstance(value, dict):
        raise _mismatch(where, "an object", value)
    fields = {}
    for field in dataclasses.fields(record):
        if field.name in value:
            fields[field.name] = decode(_hints(record)[field.name], value[field.name], f"{where}.{field.name}")
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise DamagedError(f"{where}.{field.name} is missing")
    return record(**fields)


def _mismatch(where: str, wanted: str, value: Any) -> DamagedError:
    return DamagedError(f"{where} should be {wanted}, not {one_line(json.dumps(value), 40)}")
