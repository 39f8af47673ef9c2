"""A Keras model whose backend is jax."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from ...keras.models.arguments import mapped, tensors_in
from ...keras.models.network import Network
from ...keras.models.retyping import with_mask_of
from ...models.trace import Visit
from .casting import Casting
from .holdings import Held
from .model import JaxModel
from .notes import Called, Notes
from .spellings.watching import watching
from .unrolling import Unrolling


class KerasOnJax(JaxModel):
    """Keras casts its layers and names them, so jax's tracer is given only arrays."""

    def __init__(self, network: Network) -> None:
        super().__init__(lambda: None, (), {})
        self._network, self.label, self.dtype = network, network.label, network.dtype
        with network.borrowed():
            weights = [Held(one.variable._value, one.role, (one.name,)) for one in network.weights]
        inputs = tensors_in(network.inputs(self.dtype))
        self._held = [*(Held(x, "input", (name,)) for name, x in inputs.items()), *weights]

    def _types(self, casting: Casting) -> list[Any]:
        network = self._network
        with network.in_dtype(casting.dtype, casting.in_float32):
            inputs = tensors_in(network.inputs(casting.dtype)).values()
            arrays = [*inputs, *(weight.variable._value for weight in network.weights)]
        return [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays]

    def _call(self, casting: Casting, arrays: Sequence[Any], notes: Notes) -> Any:
        network, rest = self._network, iter(arrays)
        with ExitStack() as stack:
            with jax.ensure_compile_time_eval():  # the seeds stay concrete
                stack.enter_context(network.in_dtype(casting.dtype, casting.in_float32))
                inputs = mapped(lambda _, x: with_mask_of(x, next(rest)), network.inputs(casting.dtype))
            for weight, x in zip(network.weights, rest, strict=True):
                weight.variable._value = x
            with network.visiting(partial(_visit, notes), casting.dtype, casting.in_float32), watching(notes):
                return network.call(inputs)

    def _recognise(self, unrolling: Unrolling) -> None:
        """A recurrent layer is one layer, as on the other backends."""
        super()._recognise(unrolling)
        trace = unrolling.trace
        for span in list(trace.calls):
            if any(visit.name in self._network.recurrent for visit in trace.operations[span.start].scope):
                del trace.calls[span]


def _visit(
    notes: Notes,
    visit: Visit,
    layer: Any,
    call: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    with notes.over(Called(visit.name, type(layer))):
        result = call(*arguments, **keywords)
        rests = "Dropout" in visit.kind and any(result is x for x in arguments)
        return with_mask_of(result, jnp.copy(result)) if rests else result  # so that it has an operation
