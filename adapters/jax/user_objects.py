"""A user's jax arrays, and the modules of flax and equinox."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from ..user_objects import Module, Objects
from .tensors import is_float

Named = Mapping[str, Any]


class JaxObjects(Objects):
    def is_tensor(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def device(self, x: Any) -> str:
        return "cpu" if next(iter(x.devices())).platform == "cpu" else "cuda"

    def longest(self) -> tuple[int, int]:
        """A loop over tiles is unrolled, and then takes minutes to compile."""
        return 300, 4099

    def opened(self, layer: Any, arguments: Sequence[Any], keywords: Named) -> Module | None:
        for library, kind in (("flax.nnx", _nnx), ("flax.linen", _linen), ("equinox", _equinox)):
            if library in sys.modules and isinstance(layer, sys.modules[library].Module):
                return kind(sys.modules[library], layer, arguments, keywords)
        return None


def _equinox(equinox: Any, layer: Any, arguments: Sequence[Any], keywords: Named) -> Module:
    parameters, rebuilt = _floats_of(layer)
    return Module(parameters, lambda tensors, arguments, keywords: rebuilt(tensors)(*arguments, **keywords))


def _nnx(nnx: Any, layer: Any, arguments: Sequence[Any], keywords: Named) -> Module:
    graph, learnt, rest = nnx.split(nnx.clone(layer), nnx.Param, ...)
    (parameters, with_parameters), (state, with_state) = _floats_of(learnt), _floats_of(rest)

    def call(tensors: Named, arguments: Sequence[Any], keywords: Named) -> Any:
        return nnx.merge(graph, with_parameters(tensors), with_state(tensors))(*arguments, **keywords)

    return Module(parameters, call, state)


def _linen(linen: Any, layer: Any, arguments: Sequence[Any], keywords: Named) -> Module:
    """One that is not bound to variables gets those of a fixed seed."""
    if layer.scope is None:
        variables = layer.init(jax.random.key(0), *arguments, **keywords)
    else:
        layer, variables = layer.unbind()
    others = {name: tree for name, tree in variables.items() if name != "params"}
    (parameters, with_parameters), (state, with_state) = _floats_of(variables.get("params", {})), _floats_of(others)

    def call(tensors: Named, arguments: Sequence[Any], keywords: Named) -> Any:
        given = {"params": with_parameters(tensors), **with_state(tensors)}
        return layer.apply(given, *arguments, **keywords, mutable=list(others))[0]

    return Module(parameters, call, state)


def _floats_of(tree: Any) -> tuple[dict[str, Any], Callable[[Named], Any]]:
    """Its float arrays by their dotted paths, and a function that puts others in their places."""
    pairs, structure = jax.tree_util.tree_flatten_with_path(tree)
    paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in pairs)
    leaves = {path.removesuffix(".value"): leaf for path, (_, leaf) in zip(paths, pairs, strict=True)}
    floats = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, jax.Array) and is_float(leaf)}

    def rebuilt(tensors: Named) -> Any:
        return structure.unflatten([tensors[name] if name in floats else leaf for name, leaf in leaves.items()])

    return floats, rebuilt
