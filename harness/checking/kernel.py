"""A user's function as a subject, run in this process."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from layerdiff.adapters.call import Call, Observation, Tensor, Type
from layerdiff.adapters.discovery.adapter import KernelRules
from layerdiff.adapters.discovery.callables import read_parameters
from layerdiff.adapters.discovery.registry import ADAPTERS, declared_by, load_driver
from layerdiff.adapters.drivers.curvature import FORWARD_OVER_FORWARD
from layerdiff.adapters.drivers.driver import Driver, NotTensors
from layerdiff.adapters.drivers.mishaps import guarded
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model import ids
from layerdiff.cases.model.ways import FORMS
from layerdiff.examples.frameworks import objects_of
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.text import counted
from layerdiff.search.unusable import DeviceLost
from layerdiff.targets.names import baselines
from layerdiff.targets.subject import FRESH_DRAWS, SAME_BITS, Subject, twin

from . import crash_watch
from .intent import Intent
from .severity import AXES
from .signature import Fit, expected

INFERRED = 600  # elements, beyond which inference is not tried once it has been on some case
SPELT_OUT = 2_000  # values, beyond which a case that lists them one by one is too slow to name before each call
SLOWER = 10  # times the patience, for a call that may run a C++ compiler


class Kernel:
    def __init__(
        self,
        fitted: Fit,
        name: str,
        op: Op,
        target: TargetRecord,
        driver: Driver,
        mode: str,
        intent: Intent,
        required: Collection[str],
        skipped: Collection[str],
        pinned: Collection[str],
    ) -> None:
        """`mode` is the driver's. See `severity` for the axes that may be required or skipped. `pinned` are options."""
        self.fit, self.op, self._required, self._skipped = fitted, op, required, skipped
        self.driver, self.intent, self.rules = driver, intent, ADAPTERS[target.adapter].kernels
        self._objects = objects_of(ADAPTERS[target.adapter])
        self.inferred = False  # whether a probe has ever followed it
        self.omits_state = False  # whether it has returned no state, which is then read from its arguments
        self._omits_absent = False
        self._replay = self._line = ""
        self._filled: FilledCase
        self._sentinel: crash_watch.Sentinel
        self._outputs = len(op.outputs)
        twins = []
        for cause, other in baselines(target).items():
            if cause is Cause.DEVICE:  # a GPU's kernel may refuse the host's pointers, or follow them and spoil the GPU
                continue
            driver = load_driver(other.adapter, "eager" if cause is Cause.MODE else mode, other.device)
            # A user's function may tell a tracer from an array, so even a dear eager mode gets a few more cases.
            plainer = twin(cause, other, partial(self._observe, driver))
            twins.append(replace(plainer, compared="mixed") if plainer.compared == "refused" else plainer)
        record = replace(target, versions=self.driver.versions(), devices=self.driver.devices())
        run = partial(self._observe, self.driver)
        unpromised = {*AXES, SAME_BITS}.difference(required)
        if "seed" in pinned or not _draws_afresh(fitted, self.rules):
            unpromised.add(FRESH_DRAWS)
        self.subject = Subject(
            record,
            name,
            run,
            tuple(twins),
            fused=True,
            own=True,
            unpromised=unpromised,
            announce=self._announce,
            run_reference=fitted.reference and partial(guarded, partial(self.driver.observe, fitted.reference)),
            declared=declared_by(target.adapter, self.driver),
        )

    @contextmanager
    def running(self, replay: str) -> Iterator[None]:
        """Name the case if the function crashes or hangs, and undo what it draws from the global generators.

        `replay` is the call that replays a case, up to its `case=`.
        """
        self._replay = replay
        self._sentinel = crash_watch.Sentinel(
            self.subject.api, crash_watch.PATIENCE * (SLOWER if self.subject.slow else 1)
        )
        python, numpy = random.getstate(), np.random.get_state()
        try:
            with closing(self._sentinel), self.driver.preserved():
                yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)

    def advice(self, findings: Iterable[Finding]) -> Iterator[str]:
        """On faults that may lie in how the function is wrapped."""
        major = [witness for finding in findings if finding.severity == "major" for witness in finding.causes]
        stale = [name for name in self.op.state if any(witness.result == f"new {name}" for witness in major)]
        if self.omits_state and stale:
            yield f"{self.subject.api} must return the new {' and '.join(stale)}, or else update its arguments in place"
        if "seed" not in self.fit.named and any(witness.cause == Cause.SAME_DRAW for witness in major):
            yield f"if the seed of {self.subject.api} is fixed on purpose, make `seed` a parameter or pin that option"

    def _announce(self, filled: FilledCase) -> None:
        self._filled = filled
        if sum(spec.recipe.length for spec in filled.case.specs) <= SPELT_OUT:
            self._line = f'{self._replay}case="{ids.encode(filled.case)}")'
        else:
            self._line = "run the same check again; this case is too large for an id"
        if not self.op.certified:  # only a case knows how many outputs a user's reference has
            self._outputs = sum(isinstance(item, int) for item in filled.expectation.want)

    def _observe(self, driver: Driver, call: Call) -> Observation:
        if call.kind_of_way in FORMS and call.kind_of_way not in self.fit.forms:
            return Observation("unsupported", message=f"it has no parameter {call.kind_of_way}")
        # A function that loops is slow to infer. On empty input or under autocast a fault could only be minor.
        sizes = [x.values.size for x in call.tensors.values() if x]
        corner = bool(call.compute) or not all(sizes) or (self.inferred and sum(sizes) > INFERRED)
        wanted = "inference" in self._required or not (corner or "inference" in self._skipped)
        seen = self._run(driver, replace(call, infer=call.infer and wanted))
        # That a probe takes what the framework's own ops refuse is no fault of the function. That it gives up may be.
        probes = (replace(p, status="raised") if p.status == "unsupported" else p for p in seen.inferences)
        seen = replace(seen, inferences=tuple(probes) if seen.outputs else ())
        self.inferred |= any(inference.outputs for inference in seen.inferences)
        axis = "autocast" if call.compute else call.stage
        if axis not in self._required:
            return replace(seen, caveat="autocast was not required") if call.compute else seen
        # Some frameworks give an author no way to provide for forward over forward.
        lacking = seen.status == "unsupported" and seen.stage == axis and call.derivative != FORWARD_OVER_FORWARD
        return replace(seen, caveat="", status="raised" if lacking else seen.status)

    def _run(self, driver: Driver, call: Call) -> Observation:
        self._outputs = len(call.cotangents) or self._outputs
        if "seed" in call.options and "seed" not in self.fit.named:
            # Or a second call would be traced anew, and under a global seed two traces start with the same draws.
            call = replace(call, options={**call.options, "seed": 0})
        try:
            # Cases overflow on purpose, of which a kernel that runs in NumPy, as in Triton's interpreter, would warn.
            with self._sentinel.watching(self._line), np.errstate(all="ignore"):
                seen = self.intent.observation(guarded(partial(driver.observe, self._call), self.intent.call(call)))
        except NotTensors as error:
            outputs = ", ".join(self.op.outputs) or "what the reference returns"
            signature = f"\nThe expected signature is {expected(self.op.name, self.op.definition)}."
            raise TypeError(
                f"{self.subject.api} returned {error.returned}, and must return {self.subject.target.adapter} "
                f"tensors: {outputs}.{'' if self.op.program else signature}"
            ) from None
        if seen.mishap == "unusable device":
            raise DeviceLost(self._filled, seen)
        if seen.status == "raised" and self.fit.reference and not call.way:
            # A reference is recorded on contiguous tensors, so only now does it show which others it refuses.
            theirs = guarded(partial(driver.observe, self.fit.reference), replace(call, infer=False))
            if (theirs.status, theirs.stage) == (seen.status, seen.stage):
                return Observation("unsupported", message=f"the reference refuses it too: {theirs.message}")
        seen = replace(seen, trade=self.fit.trade)
        return self._without_absent_state(call, seen) if self.omits_state or self._omits_absent else seen

    def _without_absent_state(self, call: Call, seen: Observation) -> Observation:
        """Where `_call` only held its place. It comes out empty, as it does from the reference."""
        absent = {self.op.outputs.index(name) for name in self.op.state if call.tensors[name] is None}
        dtype = next(x.dtype for x in call.tensors.values() if x)

        def emptied(outputs: tuple[Any, ...], empty: Tensor | Type) -> tuple[Any, ...]:
            return tuple(empty if index in absent else y for index, y in enumerate(outputs))

        probes = tuple(replace(p, outputs=emptied(p.outputs, Type(dtype, (0,)))) for p in seen.inferences)
        return replace(seen, outputs=emptied(seen.outputs, Tensor(np.empty(0), dtype)), inferences=probes)

    def _call(self, *tensors: Any, **options: Any) -> Any:
        values = dict(zip(self.op.definition.tensors, tensors, strict=True))
        values |= {
            k: self._objects.writable(x) for k, x in values.items() if k in self.intent.overwrites and x is not None
        }
        # None stands for a value that depends on the case. Only a function whose own default is None knows that.
        spelled = self.op.spelled_out({name: tuple(x.shape) for name, x in values.items() if x is not None}, options)
        options |= {k: v for k, v in spelled.items() if options[k] is not None or self.fit.named.get(k) is not None}
        result = self.fit.call(values | options)
        outputs = list(_flat(result))
        if self.op.state and len(outputs) == self._outputs - len(self.op.state):
            self.omits_state = True
            # The arguments are all that the caller has of the new state, whether or not they were written to.
            return (*outputs, *(outputs[0] if values.get(name) is None else values[name] for name in self.op.state))
        absent = [self.op.outputs.index(name) for name in self.op.state if values.get(name) is None]
        if absent and len(outputs) == self._outputs - len(absent):  # it returns only the state that it was given
            self._omits_absent = True
            for index in absent:
                outputs.insert(index, outputs[0])
            return outputs
        if self._outputs and len(outputs) != self._outputs and all(hasattr(y, "shape") for y in outputs):
            raise NotTensors(counted(len(outputs), "tensor"))
        return outputs if isinstance(result, tuple | list) else result


def _draws_afresh(fitted: Fit, rules: KernelRules) -> bool:
    """Not if it is a pure function without a seed, or has a seed or key of its own that stays at one value."""
    if "seed" in fitted.named:
        return True
    own = (p for p in read_parameters(fitted.function) or () if p.default is not None and p.default is not p.empty)
    return rules.global_generator and not any({"seed", "key"} & set(p.name.lower().split("_")) for p in own)


def _flat(result: Any) -> Iterator[Any]:
    """An LSTM's (y, (h, c)) as y, h, c."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from _flat(part)
    else:
        yield result
