"""A chain or graph run link by link, each on what the subject's own earlier links gave.

If every link is right for its real input, and the chain gives what they give, then rounding explains its difference
from the reference, even one that flips a relu or a pool's winner.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.generate.chain import LENGTHS, LONGEST_GRAPH, chain
from layerdiff.cases.generate.chain_wiring import OTHER_FROM, X_FROM, Reads, is_graph, only, reads_of, unwired
from layerdiff.cases.model.case import CONTIGUOUS, LAYOUTS, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, round_to
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause
from layerdiff.targets.subject import Subject


@dataclass
class Steps:
    """Links are numbered from 1. The backward pass is there only if no link failed the forward one."""

    op: Op
    case: Case
    reads: Sequence[Reads]
    values: dict[int, TensorSpec] = field(default_factory=dict)  # the input as 0, and each link's output
    cotangents: dict[int, TensorSpec] = field(default_factory=dict)  # of those
    results: dict[Item, Tensor | None] = field(default_factory=dict)  # under the chain's names
    culprits: dict[int, Case] = field(default_factory=dict)  # the links that fail alone
    forward: bool = False  # whether one of those does in the forward pass

    def part(self, numbers: Sequence[int]) -> FilledCase:
        """These links alone. Raises ValueError or LookupError if they do not fit together."""
        op, start = chain(tuple(self.op.links[number - 1].name for number in numbers)), self.reads[numbers[0] - 1]["x"]
        options, outside = self._rewired(numbers, start)
        given = {**self.case.tensors, **{name: self.values[value] for name, value in outside.items()}}
        present = {"x": self.values[start], **only(given, numbers)}
        tensors = {name: present[name] for name in op.definition.tensors if name in present}
        case = replace(self.case, op=op.name, tensors=tensors, options=only(self.case.options, numbers))
        case = replace(case, options=unwired(case.options) | options)
        forward = FilledCase(op, replace(case, differentiate=(), cotangents=())).validated()
        wanted: tuple[str, ...] = ("x",) if start or "x" in self.case.differentiate else ()
        wanted += tuple(only(dict.fromkeys((*self.case.differentiate, *outside)), numbers))
        wanted = wanted if self.case.differentiate else ()
        if not self.case.cotangents:
            return forward
        # Where the true cotangent is not known yet, ones let one compiled program serve both passes.
        shape, dy = forward.expectation.want[0].shape, self.cotangents.get(numbers[-1])
        dy = dy if dy and dy.shape == shape else TensorSpec(shape, case.precision.name, Recipe("pick", (1,)))
        cotangents = (dy, *[None] * (len(forward.expectation.want) - 1))
        return FilledCase(op, replace(case, differentiate=wanted, cotangents=cotangents)).validated()

    def _rewired(self, numbers: Sequence[int], start: int) -> tuple[dict[str, int], dict[str, int]]:
        """The wiring of these links alone, and the operands of their joins that come from the other links."""
        places = {value: place for place, value in enumerate((start, *numbers))}
        options, outside = {}, {}

        def kept(value: int) -> int:
            """A link that is dropped hands on its input."""
            return value if value in places or not value else kept(self.reads[value - 1]["x"])

        for place, number in enumerate(numbers, 1):
            source, other = kept(self.reads[number - 1]["x"]), self.reads[number - 1].get("other")
            if places[source] != place - 1:
                options[f"{X_FROM}_{place}"] = places[source]
            if other is not None and kept(other) in numbers:
                options[f"{OTHER_FROM}_{place}"] = places[kept(other)]
            elif other is not None and (other != start or place == 1):
                outside[f"other_{number}"] = other
        return options, outside

    def shorter(self) -> Iterator[tuple[list[int], FilledCase]]:
        """The chains with one link less, and without the branch that only it read."""
        everything = range(len(self.op.links), 0, -1)
        for dropped in everything:
            needed = {everything[dropped == everything[0]]}
            for number in everything:
                if number in needed:
                    read = self.reads[number - 1]
                    needed.update([read["x"]] if number == dropped else read.values())
            numbers = sorted(needed - {0, dropped})
            links = [self.op.links[number - 1] for number in numbers]
            if 2 <= len(links) <= (LONGEST_GRAPH if is_graph(links) else max(LENGTHS)):
                with suppress(ValueError, LookupError):
                    yield numbers, self.part(numbers)

    @np.errstate(all="ignore")
    def pull(self, value: int, dx: Tensor | None) -> None:
        """Add one reader's share to the cotangent of a value."""
        like = self.values[value]
        total = np.zeros(like.shape) if dx is None else dx.values.astype(np.float64)
        dtype = dx.dtype if dx and dx.dtype in PRECISIONS else like.dtype
        if value in self.cotangents:
            total = total + self.cotangents[value].values()
        self.cotangents[value] = _spec(Tensor(round_to(total, dtype), dtype))

    def explain(self, filled: FilledCase, seen: Observation, mismatch: Mismatch) -> bool:
        """Whether the chain's mismatch is nothing but its links'."""
        rounding = mismatch.symptom in (Symptom.LOST_DIGITS, Symptom.GROSS)
        if self.forward or (self.culprits and mismatch.stage == "gradient") or rounding:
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


def for_links(subject: Subject) -> Subject:
    """Where each link would take seconds to compile, eager mode first tells whether a failure is worth that."""
    eager = (subject.through(twin) for twin in subject.baselines if twin.cause is Cause.MODE and subject.slow)
    return next(eager, subject)


def stepwise(subject: Subject, filled: FilledCase) -> Steps:
    case, numbers = filled.case, range(1, len(filled.op.links) + 1)
    steps = Steps(filled.op, case, reads_of(filled.op.links, {**case.tensors, **case.options}), {0: case.tensors["x"]})
    if case.differentiate and case.cotangents[0]:
        steps.cotangents[numbers[-1]] = case.cotangents[0]
    for number in numbers:
        seen = _tried(subject, steps, number, "forward")
        if steps.culprits or not seen.outputs or seen.outputs[0].dtype not in PRECISIONS:
            steps.forward = bool(steps.culprits)  # to refuse what the link before gave is the chain's own fault
            steps.results.clear()
            return steps
        steps.results[0], steps.values[number] = seen.outputs[0], _spec(seen.outputs[0])
    for number in reversed(numbers) if case.differentiate else ():
        seen = _tried(subject, steps, number, "gradient")
        if steps.culprits or seen.status != "ok":
            break
        read = steps.reads[number - 1]
        steps.results |= {f"{name}_{number}": dx for name, dx in seen.gradients.items() if name not in read}
        for name, value in read.items():
            steps.pull(value, seen.gradients.get(name))
        if number == 1:
            steps.results["x"] = Tensor(steps.cotangents[0].values(), steps.cotangents[0].dtype)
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
