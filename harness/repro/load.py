"""From a case id to a case that is valid for its op."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import OPS, Op
from layerdiff.cases.generate.chain import JOIN
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import JVP, Case
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.errors import UsageError, unknown
from layerdiff.judge.filled_case import FilledCase
from layerdiff.parsing.selection import find_op

from .size_limit import require_affordable

_NOT_OURS = "A case of your own reference replays with layerdiff.check(..., case=...); a newer op needs an upgrade."


def load_case(case_id: str) -> FilledCase:
    try:
        case = ids.decode(case_id)
    except ids.CaseIdError as error:
        raise UsageError(str(error)) from None
    if JOIN not in case.op and case.op not in OPS:
        raise unknown("op", case.op, OPS, _NOT_OURS)
    op = find_op(case.op)
    if case.op != op.name:
        raise UsageError(f"this is a case of {case.op}, not of {op.name}")
    return checked(op, case, limited=True)


def checked(op: Op, case: Case, *, limited: bool = False) -> FilledCase:
    try:
        _validate(op, case)
        if limited:
            require_affordable(op, case)
        return FilledCase(op, case).validated()
    except UsageError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, MemoryError) as error:
        raise UsageError(f"this is not a valid case of {op.name}: {error}") from None


def _validate(op: Op, case: Case) -> None:
    definition = op.definition
    if strangers := (case.tensors.keys() - definition.tensors) | (case.options.keys() - definition.options):
        raise ValueError(f"the op has no {', '.join(sorted(strangers))}; a later layerdiff may")
    if missing := [name for name, required in definition.tensors.items() if required and name not in case.tensors]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    shapes = {name: case.tensors[name].shape for name in case.differentiate if case.derivative}
    if shapes != {name: t.shape for name, t in case.tangents.items()} or (case.derivative and not shapes):
        raise ValueError("its tangents do not fit its tensors")
    if case.derivative and not op.certified:
        raise ValueError("a reference of your own gives no higher derivatives")
    if case.differentiate and not any(case.cotangents) and case.derivative != JVP:
        raise ValueError("it asks for gradients, and has no cotangent")
    if any(case.tensors[name].dtype not in PRECISIONS for name in case.differentiate):
        raise ValueError("it asks for the gradient of integers")
