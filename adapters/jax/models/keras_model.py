"""A Keras model whose backend is jax."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
from .notes import Notes
from .staging import staged


class KerasOnJax(JaxModel):
    """Keras casts its layers and names them, so jax's tracer is given only arrays."""

    def __init__(self, network: Network) -> None:
        super().__init__(lambda: None, (), {})
        self._network, self.label, self.dtype = network, network.label, network.dtype
        with network.borrowed():
            weights = [Held(one.variable._value, one.role, (one.name,)) for one in network.weights]
        inputs = tensors_in(network.inputs(self.dtype))
        self._held = [*(Held(x, "input", (name,)) for name, x in inputs.items()), *weights]

    def _staged(self, casting: Casting) -> tuple[Any, list[str], Notes]:
        network, notes = self._network, Notes()

        def call(arrays: Sequence[Any]) -> Any:
            rest = iter(arrays)
            own = mapped(lambda _, x: with_mask_of(x, next(rest)), inputs)
            for weight, x in zip(network.weights, rest, strict=True):
                weight.variable._value = x
            with network.visiting(partial(_visit, notes), casting.dtype, casting.in_float32):
                return network.call(own)

        with network.in_dtype(casting.dtype, casting.in_float32):
            inputs = network.inputs(casting.dtype)
            arrays = [*tensors_in(inputs).values(), *(weight.variable._value for weight in network.weights)]
            return *staged(call, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays]), notes


def _visit(
    notes: Notes,
    visit: Visit,
    layer: Any,
    call: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    with notes.over(visit):
        result = call(*arguments, **keywords)
        rests = "Dropout" in visit.kind and any(result is x for x in arguments)
        return with_mask_of(result, jnp.copy(result)) if rests else result  # so that it has an operation
