"""An op whose reference is a function or module in the kernel's own framework."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from layerdiff.adapters.call import Call, Observation, Tensor
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.callables import label
from layerdiff.adapters.discovery.registry import load_named
from layerdiff.adapters.drivers.driver import Driver, NotTensors, Unavailable
from layerdiff.adapters.drivers.mishaps import with_mishap
from layerdiff.adapters.failure import describe
from layerdiff.adapters.program import NotModelled, RecordedProgram
from layerdiff.cases.declare.catalogue import Domains, Op, Options
from layerdiff.cases.declare.domains import NON_NEGATIVE, OPEN_PROBABILITY, POSITIVE, Domain
from layerdiff.cases.declare.draw import Discard, Slot
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.cases.model.recipes import Recipe
from layerdiff.errors import Missing, UsageError
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.judge.traced import MISFITS
from layerdiff.numerics.replay import Interpreter
from layerdiff.parsing.selection import wants_gpu
from layerdiff.reference.definition import Definition

from .frameworks import objects_of, trade_of
from .pairing import Pair
from .variation import Outline, Variation

PREFIX = "against_"  # of the op's name, so that it is none of the catalogue's
KEPT = 24  # programs
_PLAIN = Recipe("uniform", (0.25, 0.75), period=13)  # inside the domain of most functions


class Against:
    def __init__(
        self,
        kernel: Any,
        reference: Any,
        inputs: Any,
        adapter: Adapter,
        device: str,
        ranges: Mapping[str, Domain],
        reference_device: str,
    ) -> None:
        if not adapter.kernels.recorder:
            raise UsageError(
                f"against= needs a kernel in torch, jax or TensorFlow. For {adapter.name}, give a NumPy reference=."
            )
        if not callable(reference):
            raise TypeError(f"against must be a function or a module, not {type(reference).__name__}")
        self._record, self._device, self._label = load_named(adapter.kernels.recorder), device, label(reference)
        self._send = _sender(adapter, reference_device)
        self._programs: OrderedDict[Hashable, Interpreter] = OrderedDict()
        self.pair = Pair(kernel, reference, inputs, objects_of(adapter))
        tensors = self.pair.example.tensors
        indices = tuple(name for name, given in tensors.items() if given.spec.dtype not in PRECISIONS)
        if len(indices) == len(tensors):
            raise UsageError("inputs has no tensor of floats, so there is nothing to vary")
        base = recorded_op(self._label, tensors, indices, self._replay)
        self.trade = None if trade_of(reference) else trade_of(kernel)
        base = replace(base, fast_program=self._of_kernel) if self.trade else base
        self.variation = Variation(base, self.pair.example, self._outline, ranges, {})

    def explore(self, driver: Driver, gradients: Collection[str]) -> None:
        """Find the shapes and values that the reference takes. Raises UsageError if it cannot serve."""
        variation = self.variation
        variation.explore(self.pair.objects.longest())
        try:
            found = variation.outlined(variation.least, tuple(gradients))
        except Discard as error:
            raise UsageError(f"{self._label} cannot be the reference for these inputs: {error}") from error
        if len(found.cotangents) > 1:
            self._match_results(driver)
        self._require_no_escape()
        self._keep_to_its_domain()

    def _replay(self, case: Case) -> Interpreter:
        """Raises Discard if the reference refuses the case."""
        shown = self.variation.shown
        forms = tuple((x.shape, x.dtype, x.recipe if name in shown else None) for name, x in case.tensors.items())
        key: Hashable = forms, case.differentiate
        if key in self._programs and self._programs[key].program.by_values:
            key = tuple(case.tensors.values()), case.differentiate
        if key not in self._programs:
            program = self._recorded(case)
            self._programs[key] = Interpreter(program, self._send if program.peak >= LARGE else None)
            if len(self._programs) > KEPT:
                self._programs.popitem(last=False)
        self._programs.move_to_end(key)
        return self._programs[key]

    def _of_kernel(self, case: Case) -> Interpreter:
        """Raises Discard if it cannot be recorded, as a compiled kernel cannot."""
        try:
            return Interpreter(self._record(self.pair.kernel, _call(case), self._device, self.variation.shown))
        except Exception as error:
            raise Discard(describe(error)) from error

    def _recorded(self, case: Case) -> RecordedProgram:
        try:
            program: RecordedProgram = self._record(
                self.pair.reference, _call(case), self._device, self.variation.shown
            )
        except NotModelled as error:
            raise UsageError(
                f"{self._label} cannot be the reference: layerdiff has no model of the rounding of {error}. "
                "Write that step with plainer operations."
            ) from error
        except NotTensors as error:
            raise TypeError(f"{self._label} returned {error.returned}") from None
        except Exception as error:
            if with_mishap(Observation("raised", message=describe(error))).mishap:
                raise  # the machine's trouble says nothing of these shapes
            raise Discard(f"it raised {describe(error)}") from error
        if any("complex" in program.types[value].dtype for value in program.outputs):
            raise UsageError(f"{self._label} returns complex numbers. Return their real and imaginary parts.")
        return program

    def _outline(
        self,
        slots: Sequence[Slot],
        dtypes: Mapping[str, str],
        domains: Domains,
        options: Options,
        differentiate: tuple[str, ...],
    ) -> Outline:
        tensors = {
            slot.name: TensorSpec(
                slot.shape, dtypes[slot.name], domains[slot.name].tame if slot.name in domains else _PLAIN
            )
            for slot in slots
        }
        program = self._replay(Case(self.variation.op.name, tensors, {}, differentiate, ())).program
        floats = [program.types[value].dtype in PRECISIONS for value in program.outputs]
        shapes = (program.shape(value) if own else None for value, own in zip(program.outputs, floats, strict=True))
        return Outline(tuple(shapes), program.work, program.peak)

    def _plain_case(self, seed: int, domains: Domains) -> Case:
        """The forward pass at the least size, with plain values."""
        variation = self.variation
        slots = variation.slots(variation.least)
        domains = {**variation.op.domains_of({slot.name: slot.shape for slot in slots}, {}), **domains}
        tensors = {
            slot.name: TensorSpec(
                slot.shape, slot.dtype or variation.dtype, variation.plain_recipe(slot.name, domains, 100 * seed + n)
            )
            for n, slot in enumerate(slots)
        }
        return Case(variation.op.name, tensors, {}, (), ())

    def _match_results(self, driver: Driver) -> None:
        def look(*tensors: Any) -> list[Any]:
            self.pair.leave_out(self.pair.kernel_results(*tensors))
            return [tensors[0]]

        driver.observe(look, _call(self._plain_case(0, {})))
        self._programs.clear()

    def _keep_to_its_domain(self) -> None:
        """A tensor that is positive in the example stays so only if the reference has no answer otherwise."""
        variation, narrowest = self.variation, dict[str, list[Domain]]()
        for name, given in variation.example.tensors.items():
            free = name not in (*variation.shown, *variation.stated, *variation.inferred)
            if free and given.spec.size and (least := (values := given.spec.values()).min()) >= 0:
                narrowest[name] = [POSITIVE if least else NON_NEGATIVE, *([OPEN_PROBABILITY] * int(values.max() <= 1))]
        chosen = {name: domains[-1] for name, domains in narrowest.items()}
        for name, domains in narrowest.items():
            others = {other: domain for other, domain in chosen.items() if other != name}
            wider = [others, *({**others, name: domain} for domain in domains[:-1])]
            chosen = next(filter(self._answers, wider), chosen)
        variation.inferred |= chosen

    def _answers(self, domains: Domains) -> bool:
        expectations = (FilledCase(self.variation.op, self._plain_case(seed, domains)).expectation for seed in range(4))
        return all(e.want and not any(np.isnan(y).any() for y in e.want.values()) for e in expectations)

    def _require_no_escape(self) -> None:
        """What is computed outside the framework is recorded as a constant, and so differs between two recordings."""
        cases = [self._plain_case(seed, {}) for seed in (0, 1)]
        try:
            programs = [self._recorded(case) for case in cases]
        except Discard:
            return
        if not any(program.by_values for program in programs):
            ops = [replace(self.variation.op, program=lambda case, p=p: Interpreter(p)) for p in programs]  # type: ignore[misc]
            try:
                first, second = (FilledCase(op, cases[0]).expectation.want for op in ops)
                same = all(np.array_equal(first[item], second.get(item, ()), equal_nan=True) for item in first)
            except MISFITS:
                same = False
            if not same:
                raise UsageError(
                    f"{self._label} cannot be the reference: one of its steps is done outside its framework, as in "
                    "NumPy, tolist() or a compiled kernel, or it keeps something from one call to the next"
                )


def recorded_op(
    label: str, tensors: Collection[str], indices: tuple[str, ...], program: Callable[[Case], Interpreter]
) -> Op:
    definition = Definition(_recorded_instead, dict.fromkeys(tensors, True), {}, indices)
    name = PREFIX + (re.sub(r"\W", "", label, flags=re.ASCII) or "reference")
    return Op(name, "own", definition, _recorded_instead, outputs=(), certified=False, program=program)


def _sender(adapter: Adapter, device: str) -> Any:
    if not wants_gpu(device):
        return None
    if not adapter.kernels.sender:
        raise UsageError(f"a reference in {adapter.name} runs only on the CPU; leave out reference_device")
    try:
        return load_named(adapter.kernels.sender)(device)
    except Unavailable as error:
        raise Missing(str(error)) from None


def _call(case: Case) -> Call:
    tensors = {name: Tensor(spec.values(), spec.dtype) for name, spec in case.tensors.items()}
    return Call(case.op, "", tensors, {}, case.differentiate)


def _recorded_instead(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError("this op has a recorded program in place of a formula")
