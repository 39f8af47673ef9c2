"""A Keras model whose backend is torch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.overrides import TorchFunctionMode

from ...keras.models.arguments import mapped, tensors_in
from ...keras.models.network import Network, is_layer, is_recurrent
from ...keras.models.retyping import seeds_drawn_in, with_mask_of
from ...models.trace import Trace, Visit
from .custom_functions import heard_by
from .ledger import readable
from .loan import Loan
from .model import TorchModel
from .tracer import Tracer

_RECURRENT = ("lstm", "gru", "rnn")


class KerasOnTorch(TorchModel):
    """Keras casts its layers and names them. torch's tracer borrows only the plain torch modules among them."""

    def __init__(self, network: Network) -> None:
        super().__init__(lambda: None, (), network.inputs(network.dtype))
        self._network, self.label = network, network.label
        self.dtype, self._dtype = network.dtype, getattr(torch, network.dtype)

    def _forward(self, trace: Trace, dtype: Any, backward: bool, in_float32: Collection[str]) -> None:
        network, name = self._network, str(dtype).removeprefix("torch.")
        tracer = Tracer(trace, self._device, backward=backward, all_learn=True)
        loan = tracer.loan = Loan(self._dtype, dtype, in_float32, tracer.copied)
        with self._seeded(), network.in_dtype(name, in_float32), loan.held(), ExitStack() as stack:
            given = network.inputs(name)
            inputs = mapped(lambda path, x: with_mask_of(x, tracer.copied(x, x.dtype, path, "input")), given)
            for weight in network.weights:
                value = weight.variable._value if weight.role == "parameter" else weight.variable._value.detach()
                weight.variable._value = tracer.copied(value, value.dtype, weight.name, weight.role)
            stack.enter_context(network.visiting(partial(_visit, tracer), name, in_float32))
            stack.enter_context(seeds_drawn_in(tracer.resting))
            stack.enter_context(modules.register_module_forward_pre_hook(partial(_enter, tracer)))
            stack.enter_context(modules.register_module_forward_hook(partial(_leave, tracer), always_call=True))
            with heard_by(tracer.custom), tracer, _Seeded(tracer):
                result = network.call(inputs)
            outputs = {path or "output": y for path, y in tensors_in(result).items() if readable(y)}
            trace.outputs = {path: tracer.number(y) for path, y in outputs.items()}
            ends = dict(zip(trace.outputs.values(), outputs.values(), strict=True))
            if backward:
                trace.pull = network.resumable(partial(self._pull, tracer, ends))

    def _pull(self, tracer: Tracer, ends: Mapping[int, Any], cotangents: Mapping[int, Any]) -> None:
        tracer.trace.pull = Trace.pull  # which frees the graph and the private weights
        pairs = [(y, torch.tensor(cotangents[n]).to(y)) for n, y in ends.items() if n in cotangents and y.requires_grad]
        if pairs and tracer.leaves:
            with self._seeded():
                torch.autograd.backward(*zip(*pairs, strict=True), inputs=tracer.leaves)


class _Seeded(TorchFunctionMode):  # type: ignore[misc]
    """Keras gives each draw a generator of its own. The result is a constant, and the same in every dtype."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("generator") is None:
            return function(*args, **kwargs)
        with self._tracer.resting():
            if (dtype := kwargs.get("dtype")) is None or not dtype.is_floating_point:
                return function(*args, **kwargs)
            return function(*args, **{**kwargs, "dtype": torch.float32}).to(dtype)


def _enter(tracer: Tracer, module: Any, arguments: Sequence[Any]) -> None:
    if not is_layer(module):
        tracer.enter(module, arguments)


def _leave(tracer: Tracer, module: Any, arguments: Sequence[Any], result: Any) -> None:
    if not is_layer(module):
        tracer.leave(result)


def _visit(
    tracer: Tracer,
    visit: Visit,
    layer: Any,
    call: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    start, result = len(tracer.trace.operations), None
    tracer.loan.names[layer] = visit.name
    tracer.enter(layer, arguments)
    try:
        result = call(*arguments, **keywords)
        if "Dropout" in visit.kind and any(result is x for x in arguments):  # so that it has an operation
            result = with_mask_of(result, torch.nn.functional.dropout(result, training=False))
    finally:
        tracer.leave(result)
    calls = tracer.trace.calls
    for span in [span for span in calls if span.start >= start] if is_recurrent(layer) else ():
        if not calls[span].op.startswith(_RECURRENT):
            del calls[span]
    return result
