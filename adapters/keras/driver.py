"""What Keras adds to its back end's driver: mixed policies and symbolic calls. Only a Keras binding imports Keras."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from ..binding import Function
from ..call import Call, Inference, Observation, Type
from ..chain import JOIN
from ..drivers import driver
from .apis import PROBE, builds_layers

# Some of Keras' functions, and some of the bindings' own rearranging, take only a back end's tensors.
NOT_SYMBOLIC = (r"A KerasTensor (cannot be used|is symbolic)", r"'KerasTensor'|Unsupported key type|__jax_array__")


@dataclass(frozen=True)
class KerasDriver:
    """A `Driver`."""

    engine: driver.Driver
    backend: str

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        only_keras = refusals and all(api.startswith("keras.") for api in call.api.split(JOIN))
        layered = refusals and builds_layers(call)
        if call.compute and not (only_keras and layered):
            return Observation("unsupported", message="only a Keras layer takes a mixed policy")
        with _policy(call.compute) if call.compute else _stock() if call.stock else nullcontext():
            with _without_variables() if layered and self.backend == "tensorflow" else nullcontext():
                twin = _twin(function, call.compute) if call.compute or call.stock else function
                # Keras reads a tensor on torch's meta device as uninitialised memory, so torch's probes mislead.
                asked = replace(call, compute="", infer=call.infer and not (only_keras and self.backend == "torch"))
                with self._placed(call):
                    seen = self.engine.observe(twin, asked, refusals=refusals)
            if not (only_keras and call.infer) or call.derivative or call.way or seen.status == "unsupported":
                return seen
            symbolic = driver.infer(PROBE, partial(_symbolic, function), driver.forward_only(call), NOT_SYMBOLIC)
        return replace(seen, inferences=(*seen.inferences, symbolic))

    def _placed(self, call: Call) -> AbstractContextManager[Any]:
        """On torch, Keras moves tensors to one device of its own choice, which need not be the call's."""
        if self.backend != "torch":
            return nullcontext()
        import keras

        scope: AbstractContextManager[Any] = keras.device(self.devices()[0 if call.placement == "first" else -1])
        return scope

    def versions(self) -> dict[str, str]:
        return self.engine.versions()

    def devices(self) -> tuple[str, ...]:
        return self.engine.devices()

    def preserved(self) -> AbstractContextManager[None]:
        return self.engine.preserved()


@cache
def _twin(function: Function, compute: str) -> Function:
    """Another function for each setting, since a back end's driver keeps compiled programs by the function."""
    return lambda *tensors, **options: function(*tensors, **options)


@contextmanager
def _policy(compute: str) -> Iterator[None]:
    import keras

    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(f"mixed_{compute}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@contextmanager
def _stock() -> Iterator[None]:
    import keras

    if not hasattr(keras.config, "x64_mode"):  # an older release has only this mode
        yield
        return
    before = keras.config.x64_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that jax's own mode differs
        keras.config.set_x64_mode("off")
        try:
            yield
        finally:
            keras.config.set_x64_mode(before)


@contextmanager
def _without_variables() -> Iterator[None]:
    """A binding builds its layer in the call, where tf.function allows no new variable. In this scope there is none."""
    import keras
    from keras.src.backend.common import global_state

    # Keras would keep every variable, to make it at the end of some later scope.
    waiting = global_state.get_global_attribute("uninitialized_variables")
    global_state.set_global_attribute("uninitialized_variables", [])
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        global_state.set_global_attribute("uninitialized_variables", waiting)


def _symbolic(function: Function, call: Call) -> Inference:
    import keras

    inputs = [x and keras.KerasTensor(x.values.shape, x.dtype) for x in call.tensors.values()]
    with _without_variables():
        result: Any = function(*inputs, **call.options)
    outputs = result if isinstance(result, tuple | list) else [result]
    return Inference(
        PROBE, outputs=tuple(Type(keras.backend.standardize_dtype(y.dtype), tuple(y.shape)) for y in outputs)
    )
