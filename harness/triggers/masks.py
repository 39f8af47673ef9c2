"""Whether a fault needs masked logits: with which numbers, and whether a whole line of them."""

from __future__ import annotations

import numpy as np

from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.reports.model.trigger import Condition

from . import edits
from .facts import A_MASK, WHOLLY_MASKED, fills, line_axis, specials
from .structure import Needs


def of_masks(needs: Needs) -> list[str]:
    """Returns the tensors whose masks matter."""
    names = [name for name in needs.op.logits if name in needs.case.tensors and _masked(needs.case, name).any()]
    names = [name for name in names if needs.prober.shows(_unmasked(needs.case, name, True)) is False]
    for name in names:
        needs.add(Condition(f"values of {name}", (A_MASK,)))
        _of_fills(needs, name)
        _of_lines(needs, name)
    return names


def _of_fills(needs: Needs, name: str) -> None:
    case = needs.case
    own = fills(case.tensors[name].dtype)
    shown = {word: needs.prober.shows(_filled(case, name, _masked(case, name), fill)) for word, fill in own.items()}
    if False in shown.values() and True in shown.values():
        words = tuple(word for word, failed in shown.items() if failed is not False)
        needs.add(Condition(f"masks of {name}", words), proven=False)


def _of_lines(needs: Needs, name: str) -> None:
    case, prober = needs.case, needs.prober
    if WHOLLY_MASKED not in prober.facts(case)[f"lines of {name}"].words:
        return
    axis = line_axis(case, name)
    if not (shape := case.tensors[name].shape):
        return
    if shape[axis] == 1:  # such a line cannot be masked in part
        prober.reserve(0, 1)
        if (longer := edits.shortened(needs.op, case, 1, 2)) is None or not prober.shows(longer):
            return
        case = longer.case
    first = np.indices(case.tensors[name].shape)[axis] == 0
    if prober.shows(_unmasked(case, name, first)) is False:
        needs.add(Condition(f"lines of {name}", (WHOLLY_MASKED,)), proven=False)


def _masked(case: Case, name: str) -> Values:
    return specials(case, name, case.tensors[name].values().astype(float))[A_MASK]


def _unmasked(case: Case, name: str, where: Values | bool) -> Case:
    return _filled(case, name, _masked(case, name) & where, 0.5 if case.tensors[name].dtype in PRECISIONS else 1)


def _filled(case: Case, name: str, where: Values, fill: float) -> Case:
    spec = case.tensors[name]
    return edits.with_specs(case, {name: edits.holding(spec, np.where(where, fill, spec.values().astype(float)))})
