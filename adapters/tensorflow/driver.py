"""Runs a call in TensorFlow: `eager`, or with all of its passes in one tf.function: `graph`, or `compiled` by XLA."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops

from ..binding import Function
from ..call import Call, Inference, Observation, Tensor
from ..drivers.driver import attempt, infer, loaded_versions
from ..drivers.ways import in_its_way
from .custom_gradients import caveat
from .passes import TapeResults, arguments, passes
from .script import PROBE
from .tensors import find_devices, from_tensorflow, misplaced, on_device, to_tensorflow, type_of
from .traces import Traces, exact_jvps, traced_by
from .ways import WAYS

NO_XLA_KERNEL = "XLA has no kernel for"
REFUSALS = (
    r"Could not find device for node",
    r"No OpKernel",
    r"not in (the )?list of allowed values",
    r"^UnimplementedError",
)
UNDERIVED = (r"LookupError: .*(gradient registry has no entry|No gradient defined)",)
# A function that runs eagerly need not be one that can be traced.
UNTRACEABLE = (
    r"SymbolicTensor|symbolic `?tf\.Tensor|OperatorNotAllowedInGraphError|only available when eager",
    r"singleton tf\.Variables|in user code",
    r"NoneType|None values not supported|partially known|unknown (TensorShape|rank)",
)


class TensorFlowDriver:
    """A `Driver`. TensorFlow shards only through DTensor, so "sharded" is "other"."""

    def __init__(self, mode: str, device: str = "cpu") -> None:
        self._traced = mode != "eager"
        self._devices = find_devices(device)
        self._traces = Traces(jit_compile=mode == "compiled")

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        return in_its_way(partial(self._observe, refusals), function, call, WAYS, binding=refusals)

    def _observe(self, refusals: bool, function: Function, call: Call) -> Observation:
        if call.compute:
            return Observation("unsupported", message="only a Keras layer takes a mixed policy")
        if call.stage != "forward" and call.float_dtype.startswith("float8"):
            return Observation("unsupported", call.stage, "a GradientTape does not watch float8")
        device = self._devices[0 if call.placement == "first" else -1]
        run, refused = partial(self._run, function, device, refusals), REFUSALS if refusals else ()
        with on_device(device), exact_jvps() if call.derivative else nullcontext():
            seen = attempt(run, call, refused, (*UNDERIVED, *refused))
            if refusals and NO_XLA_KERNEL in seen.message:  # in any pass
                return replace(seen, status="unsupported", refused=True)
            if not call.infer or call.derivative or seen.status == "unsupported":
                return seen
            if seen.status == "ok" and not refusals:
                seen = replace(seen, retraced=traced_by(partial(attempt, run, call)))
            probe = partial(self._infer, function)
            return replace(seen, inferences=(infer(PROBE, probe, call, refused or UNTRACEABLE),))

    def devices(self) -> tuple[str, ...]:
        return self._devices

    def versions(self) -> dict[str, str]:
        return loaded_versions("tensorflow", "keras")

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Restores the global seed and the global Generator. The counters inside random kernels cannot be read."""
        eager = context.context()
        seed, op_seeds = eager._seed, getattr(eager, "_rng", None)
        op_state = op_seeds and op_seeds.getstate()
        generator = stateful_random_ops.global_generator  # the public getter would create one
        state = generator and generator.state.numpy()
        try:
            yield
        finally:
            eager._seed = seed
            if op_seeds is not None:
                eager._rng = op_seeds
                op_seeds.setstate(op_state)
            tf.random.set_global_generator(generator)
            if generator is not None:
                generator.reset(state)

    def _run(self, function: Function, device: str, binding: bool, call: Call) -> Observation:
        trace = partial(self._traces.of, function)
        doubt = caveat(function, call, trace) if call.derivative and not binding else ""
        tensors = arguments(call, to_tensorflow)
        results = _launch(trace(call), tensors) if self._traced else passes(function, call)(*tensors)
        placed: dict[int | str, Any] = dict(enumerate(results.outputs))
        placed.update((results.gradients or {}).items())
        return Observation(
            outputs=tuple(map(from_tensorflow, results.outputs)),
            gradients=_named(results.gradients, call) or {},
            tangents=results.tangents and tuple(map(_optional, results.tangents)),
            second=_named(results.second, call),
            caveat=doubt,
            misplaced=tuple(misplaced(placed, device)),
        )

    def _infer(self, function: Function, call: Call) -> Inference:
        results = self._traces.of(function, call).structured_outputs
        gradients = {name: type_of(dx) for name, dx in (results.gradients or {}).items() if dx is not None}
        return Inference(PROBE, outputs=tuple(map(type_of, results.outputs)), gradients=gradients)


def _launch(concrete: Any, tensors: list[list[Any]]) -> TapeResults:
    """A graph's errors come with a stack and with names that count the traces so far, which are taken out."""
    try:
        results: TapeResults = concrete(*tensors)
    except tf.errors.OpError as error:
        if missing := re.search(r"Detected unsupported operations.*? on XLA_\w+: (\w+)", error.message, re.DOTALL):
            message = f"{NO_XLA_KERNEL} this call of {missing[1]}"
        else:
            message = re.sub(r"Graph execution error:\s*|Detected at node .*|\n +File \".*", "", error.message)
            message = re.split(r"\s*(?:Stack trace for op definition|\[\[|\[Op:)", message.strip())[0]
            message = re.sub(r"(__(?:inference|forward)_\w+?)_\d+\b", r"\1", message)
        raise type(error)(None, None, message) from error
    return results


def _optional(x: Any) -> Tensor | None:
    return None if x is None else from_tensorflow(x)


def _named(derivatives: Mapping[str, Any] | None, call: Call) -> dict[str, Tensor | None] | None:
    return None if derivatives is None else {name: _optional(derivatives.get(name)) for name in call.differentiate}
