"""One case of a check again: the line that a finding shows for that, and what `case=` then does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from layerdiff.adapters.discovery.callables import label
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import HUGE, Case
from layerdiff.errors import UsageError
from layerdiff.examples.limits import MOST_ELEMENTS, require_within_limit
from layerdiff.explain import case_file
from layerdiff.judge.filled_case import FilledCase
from layerdiff.repro.load import checked

from .setup import CheckSetup


def call_text(function: object, op: Op, objects: Mapping[str, Any], said: Mapping[str, Any]) -> str:
    """Up to its `case=`. `objects` are arguments that can only be named, and `said` those that can be written out."""

    def name(value: object) -> str:
        named = callable(value) and hasattr(value, "__name__") and label(value).replace(".", "").isidentifier()
        return label(value) if named else "..."

    arguments = [name(function), *([] if op.program else [f'"{op.name}"'])]
    arguments += [f'framework="{said["framework"]}"'] if "framework" in said else []
    arguments += [f"{key}={name(value)}" for key, value in objects.items() if value is not None]
    arguments += [f"{key}={value!r}" for key, value in said.items() if value and key != "framework"]
    return f"layerdiff.check({', '.join(arguments)}, "


def read(name: str) -> Case:
    try:
        case = case_file.read_case(name, MOST_ELEMENTS) if case_file.is_file(name) else ids.decode(name, MOST_ELEMENTS)
    except ids.CaseIdError as error:
        raise UsageError(str(error)) from None
    require_within_limit(spec.shape for spec in case.tensors.values())
    return case


def require_of(op: Op, case: Case | None) -> None:
    if case and case.op != op.name:
        raise UsageError(f"this is a case of {case.op}, not of {op.name}")


def prepared(case: Case, setup: CheckSetup, notes: list[str]) -> tuple[FilledCase, CheckSetup]:
    """The case with the options that the call pins, and the setup with everything pinned."""
    op, fitted = setup.op, setup.fitted
    require_of(op, case)
    # The limited process is for small tensors that ask for much. These have been held to the limit themselves.
    limited = op.outline is None and all(spec.size <= HUGE and spec.recipe.kind != "stored" for spec in case.specs)
    filled = checked(op, case, limited=limited)
    if pins := {k: v for k, v in setup.narrowing.pinned.items() if filled.inputs.options[k] != v}:
        notes.append(f"options changed the case: {pins}")
        filled = checked(op, case := replace(case, options={**case.options, **pins}))
    for name in op.definition.tensors:
        if name in case.tensors and name not in (*fitted.required, *fitted.named):
            raise UsageError(f"the case has {name}, which {label(fitted.function)} does not take")
        if name not in case.tensors and fitted.named.get(name) is not None:
            raise UsageError(f"the case has no {name}, which {label(fitted.function)} needs")
    present = tuple(name for name in case.tensors if name in fitted.named)
    options = {name: [value] for name, value in case.options.items()}
    return filled, replace(setup, narrowing=Narrowing(present, present, options, gradients=case.differentiate))
