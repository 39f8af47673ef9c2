"""The output of each layer's first call, by each framework's own means. layerdiff has no part in it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import keras
import numpy as np
import torch
from flax import linen, nnx, traverse_util

from ports.pair import Inputs, Pair
from ports.tables import OUTPUT, Table

Outputs = dict[str, np.ndarray]


def arguments(inputs: Inputs) -> tuple[np.ndarray, ...]:
    return inputs if isinstance(inputs, tuple) else (inputs,)


def port_arguments(pair: Pair) -> tuple[np.ndarray, ...]:
    return arguments(pair.inputs if pair.port_inputs is None else pair.port_inputs)


def tensors(pair: Pair) -> list[torch.Tensor]:
    dtype = next(pair.original.parameters()).dtype
    return [
        torch.tensor(x) if x.dtype.kind == "i" else torch.tensor(x.astype(np.float32), dtype=dtype)
        for x in arguments(pair.inputs)
    ]


@torch.no_grad()
def of_original(pair: Pair) -> Outputs:
    """In the order in which the modules return."""
    outputs: Outputs = {}

    def hook(name: str, module: torch.nn.Module, args: Any, y: Any) -> None:
        # A copy, since the next step may be in place.
        outputs.setdefault(name, (y[0] if isinstance(y, tuple) else y).float().numpy().copy())

    with ExitStack() as hooks:
        for name, module in pair.original.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(hook, name)))
        pair.original(*tensors(pair))
    return outputs


def _of_linen(port: linen.Module, args: tuple[np.ndarray, ...]) -> dict[str, Any]:
    outputs = {}

    def record(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        y = call(*args, **kwargs)
        if context.method_name == "__call__":
            outputs.setdefault("/".join(context.module.path), y)
        return y

    with linen.intercept_methods(record):
        port(*args)
    return outputs


def _of_nnx(port: nnx.Module, args: tuple[np.ndarray, ...]) -> dict[str, Any]:
    _, sown = nnx.capture(port, nnx.Intermediate, method_outputs=nnx.Intermediate)(*args)
    flat = traverse_util.flatten_dict(nnx.to_pure_dict(sown))
    return {"/".join(map(str, path[:-1])): calls[0] for path, calls in flat.items() if path[-1] == "__call__"}


def _keras_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, keras.Layer]]:
    # Only a Model lists its layers in public.
    for layer in parent._flatten_layers(include_self=False, recursive=False):
        yield prefix + layer.name, layer
        yield from _keras_layers(layer, f"{prefix}{layer.name}/")


def _of_keras(port: keras.Model, args: tuple[np.ndarray, ...]) -> dict[str, Any]:
    """Keras has no hooks, and a subclassed model has no graph to tap, so `call` is wrapped."""
    outputs = {}

    def record(name: str, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        y = call(*args, **kwargs)
        outputs.setdefault(name, y)
        return y

    with ExitStack() as patches:
        for name, layer in _keras_layers(port):
            patches.enter_context(mock.patch.dict(vars(layer), call=partial(record, name, layer.call)))
        outputs[OUTPUT] = port(*args)
    return outputs


def of_port(pair: Pair, table: Table) -> Outputs:
    """By the original's names and in its layout."""
    if isinstance(pair.port, keras.Model):
        outputs, to_numpy = _of_keras(pair.port, port_arguments(pair)), keras.ops.convert_to_numpy
    else:
        run = _of_linen if isinstance(pair.port, linen.Module) else _of_nnx
        outputs, to_numpy = run(pair.port, port_arguments(pair)), np.asarray
    return {
        name: paired.layout(*(to_numpy(outputs[layer]).astype(np.float32) for layer in paired.layers))
        for name, paired in table.items()
    }
