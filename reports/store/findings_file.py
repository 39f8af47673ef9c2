"""findings.json: a run as strict JSON, and back.

Every later release must read what this one writes. A new field needs a default, and a reader ignores fields that
it does not know; only a change of meaning raises FORMAT.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from layerdiff.reports.analysis.defects import defects
from layerdiff.reports.analysis.layers import model_defects
from layerdiff.reports.model.finding import KINDS, SEVERITIES, Finding
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.serialize import DamagedError, decode, encode, should_be

from .errors import NewerFormatError
from .upgrades import upgraded

FORMAT = 1


def dumps(run: Run) -> str:
    """ASCII only, so that even a lone surrogate in a framework's message comes back as it was."""
    fields = encode(run)
    findings = fields.pop("findings")
    fields = {"seed": fields["seed"], "cases": int(run.cases), **fields}
    about = ",\n".join(f'  "{name}": {_lines(value, 2)}' for name, value in fields.items())
    found = json.dumps(findings, indent=1, allow_nan=False).replace("\n", "\n ")
    distinct = model_defects(run) if run.model else defects(run.findings)
    ranked = _lines([defect.as_data() for defect in distinct], 1)  # a reader makes them anew
    return f'{{\n "format": {FORMAT},\n "run": {{\n{about}\n }},\n "defects": {ranked},\n "findings": {found}\n}}\n'


def _lines(value: Any, depth: int) -> str:
    """One record on each line. With a line for each number, the file is far larger and slower to write."""
    if isinstance(value, dict) and isinstance(value.get("layers"), list):  # a model, whose records are its layers
        return "{" + ", ".join(f'"{name}": {_lines(own, depth)}' for name, own in value.items()) + "}"
    if not (value and isinstance(value, list | tuple)):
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
    findings = decode(tuple[Finding, ...], document.get("findings"), "findings")
    for index, finding in enumerate(findings):
        # The tables would silently leave such a finding out.
        for name, allowed in (("kind", KINDS), ("severity", SEVERITIES)):
            if getattr(finding, name) not in allowed:
                problem = should_be(f"one of {', '.join(allowed)}", getattr(finding, name))
                raise DamagedError(f"findings[{index}].{name} {problem}")
    return upgraded(replace(decode(Run, {**document["run"], "findings": []}, "run"), findings=findings))
