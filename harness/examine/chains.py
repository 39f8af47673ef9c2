"""A chain run link by link, each on what the subject's own earlier links gave.

If every link is right for its real input, and the chain gives what they give, then rounding explains its difference
from the reference, even one that flips a relu or a pool's winner.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.generate.chain import chain, only
from layerdiff.cases.model.case import CONTIGUOUS, LAYOUTS, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import Subject


@dataclass
class Steps:
    """Links are numbered from 1. The backward pass is there only if no link failed the forward one."""

    op: Op
    case: Case
    inputs: dict[int, TensorSpec] = field(default_factory=dict)  # of each link, and one past the last
    cotangents: dict[int, TensorSpec] = field(default_factory=dict)  # of each link's output
    results: dict[Item, Tensor | None] = field(default_factory=dict)  # under the chain's names
    culprits: dict[int, Case] = field(default_factory=dict)  # the links that fail alone
    forward: bool = False  # whether one of those does in the forward pass

    def part(self, numbers: Sequence[int]) -> FilledCase:
        """These links alone. Raises ValueError if they do not fit together."""
        op = chain(tuple(self.op.links[number - 1].name for number in numbers))
        tensors = {"x": self.inputs[numbers[0]], **only(self.case.tensors, numbers)}
        case = replace(self.case, op=op.name, tensors=tensors, options=only(self.case.options, numbers))
        forward = FilledCase(op, replace(case, differentiate=(), cotangents=())).validated()
        wanted: tuple[str, ...] = ("x",) if numbers[0] > 1 or "x" in self.case.differentiate else ()
        wanted += tuple(only(dict.fromkeys(self.case.differentiate), numbers))
        if not (wanted and self.case.differentiate):
            return forward
        # Where the true cotangent is not known yet, ones let one compiled program serve both passes.
        shape, dy = forward.expectation.want[0].shape, self.cotangents.get(numbers[-1])
        dy = dy if dy and dy.shape == shape else TensorSpec(shape, case.precision.name, Recipe("pick", (1,)))
        cotangents = (dy, *[None] * (len(forward.expectation.want) - 1))
        return FilledCase(op, replace(case, differentiate=wanted, cotangents=cotangents)).validated()

    def shorter(self) -> Iterator[tuple[list[int], FilledCase]]:
        """The chains with one link less."""
        count = len(self.op.links)
        for dropped in range(count, 0, -1) if count > 2 else ():
            numbers = [number for number in range(1, count + 1) if number != dropped]
            try:
                yield numbers, self.part(numbers)
            except (ValueError, LookupError):
                continue

    def explain(self, filled: FilledCase, seen: Observation, mismatch: Mismatch) -> bool:
        """Whether the chain's mismatch is nothing but its links'."""
        if self.forward or (self.culprits and mismatch.stage == "gradient") or mismatch.symptom is Symptom.LOST_DIGITS:
            return True
        if (
            mismatch.symptom not in (Symptom.WRONG_NUMBER, Symptom.NON_FINITE, Symptom.WRONG_SPECIAL)
            or mismatch.item is None
        ):
            return False
        got, own = filled.results(seen)[mismatch.item], self.results.get(mismatch.item)
        if got is None or own is None or got.values.shape != own.values.shape:
            return False
        a, b = got.values.astype(np.float64), own.values.astype(np.float64)
        error = filled.expectation.answers[mismatch.item].distance(a, filled.precision)
        with np.errstate(all="ignore"):
            near = np.fmin(error, np.abs(a - b)) <= filled.bounds.at(mismatch.item, "textbook", 8)
        return bool((near | (a == b) | (np.isnan(a) & np.isnan(b))).all())


def stepwise(subject: Subject, filled: FilledCase) -> Steps:
    case, numbers = filled.case, range(1, len(filled.op.links) + 1)
    steps = Steps(filled.op, case, {1: case.tensors["x"]})
    if case.differentiate and case.cotangents[0]:
        steps.cotangents[numbers[-1]] = case.cotangents[0]
    for number in numbers:
        seen = _tried(subject, steps, number, "forward")
        if steps.culprits or not seen.outputs or seen.outputs[0].dtype not in PRECISIONS:
            steps.forward = bool(steps.culprits)  # to refuse what the link before gave is the chain's own fault
            steps.results.clear()
            return steps
        steps.results[0], steps.inputs[number + 1] = seen.outputs[0], _spec(seen.outputs[0])
    for number in reversed(numbers) if case.differentiate else ():
        seen = _tried(subject, steps, number, "gradient")
        if steps.culprits or seen.status != "ok":
            break
        steps.results |= {name if name == "x" else f"{name}_{number}": dx for name, dx in seen.gradients.items()}
        dx = seen.gradients.get("x")
        steps.cotangents[number - 1] = _spec(dx) if dx else replace(steps.inputs[number], recipe=Recipe("pick", (0,)))
    return steps


def _tried(subject: Subject, steps: Steps, number: int, stage: str) -> Observation:
    """One link's observation. Inside the chain its input may have had any strides, so the others are tried too."""
    link, filled = subject.part([number]), steps.part([number])
    x, first = filled.case.tensors["x"], link.observe(filled)
    layouts = [name for name in ("transposed", "channels_last") if len(x.shape) >= LAYOUTS[name]]
    for layout in (x.layout, *(() if subject.compiles or number == 1 else layouts)):
        if layout != x.layout:
            filled = FilledCase(
                filled.op, replace(filled.case, tensors={**filled.case.tensors, "x": replace(x, layout=layout)})
            )
        seen = first if layout == x.layout else link.observe(filled)
        if any(fault.stage == stage for fault in verdict_of(filled, seen, care="quick").faults):
            steps.culprits[number] = filled.case
            break
    return first


def _spec(tensor: Tensor) -> TensorSpec:
    return TensorSpec(tensor.values.shape, tensor.dtype, literal(tensor.values), CONTIGUOUS)
