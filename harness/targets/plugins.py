"""Adapters of other packages. Their bindings name only what they take, so they outlive an op's gaining options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from layerdiff.adapters.call import Call, Observation
from layerdiff.adapters.chain import JOIN, link_calls
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import BrokenAdapter, find_route, routes
from layerdiff.adapters.discovery.routes import Route
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.errors import suggestion
from layerdiff.reference.definition import REQUIRED


def problem(adapter: Adapter) -> str:
    """Why the adapter cannot be used, if it is another package's and cannot."""
    if not adapter.plugin:
        return ""
    try:
        bound = routes(adapter.name)
    except BrokenAdapter as error:
        return str(error)
    if not bound:
        return f"the adapter {adapter.name} has no binding: mark top-level functions of {adapter.plugin} with @binding"
    for route in (find_route(adapter.name, op, api) for op, apis in bound.items() for api in apis):
        if misfit := _misfit(route):
            return f"the adapter {adapter.name} cannot be used: {route.module}.{route.function} {misfit}"
    return ""


def _misfit(route: Route) -> str:
    if route.op not in OPS:
        return f"binds the unknown op {route.op!r}; {suggestion(route.op, OPS)}"
    tensors, options = OPS[route.op].definition.tensors, OPS[route.op].definition.options
    count = _tensor_count(route)
    needed = max(index for index, required in enumerate(tensors.values(), 1) if required)
    signature = (
        f"It takes ({', '.join([*tensors, *(['*'] if options else []), *options])}), less what it does not support."
    )
    if not needed <= count <= len(tensors):
        return f"does not fit {route.op}. {signature}"
    # A misspelt option would otherwise be handed a tensor, or nothing.
    optional = zip(route.parameters[needed:count], list(tensors)[needed:], strict=False)
    strangers = [name for name, ours in optional if name != ours]
    strangers += [name for name in route.parameters[count:] if name not in (*options, *route.settings, "**")]
    if strangers:
        return f"has a parameter {strangers[0]!r}, which {route.op} lacks or has elsewhere. {signature}"
    missing = [name for name, default in options.items() if default is REQUIRED and not _takes(route, name)]
    return f"must take {missing[0]!r}. {signature}" if missing else ""


def _tensor_count(route: Route) -> int:
    options = OPS[route.op].definition.options
    leading = route.parameters[: route.positional]
    return next((index for index, name in enumerate(leading) if name in options), len(leading))


def _takes(route: Route, option: str) -> bool:
    return option in route.parameters or "**" in route.parameters


def as_taken(adapter: Adapter, call: Call) -> Call:
    """The call without the tensors and options that its bindings do not name."""
    if not adapter.plugin:
        return call
    unnamed = _unnamed(adapter, call)
    tensors = {name: tensor for name, tensor in call.tensors.items() if name not in unnamed}
    return replace(call, tensors=tensors, options={k: v for k, v in call.options.items() if k not in unnamed})


def observe(adapter: Adapter, run: Callable[[Call], Observation], call: Call) -> Observation:
    """A case that uses what a binding does not name is unsupported."""
    given = {**call.tensors, **call.options}
    if lacking := [name for name, default in _unnamed(adapter, call).items() if given[name] != default]:
        return Observation("unsupported", message=f"the binding takes no {lacking[0]}")
    return run(as_taken(adapter, call))


def _unnamed(adapter: Adapter, call: Call) -> dict[str, object]:
    """With the value that each has when it is left out."""
    links, unnamed = link_calls(call) if JOIN in call.op else [call], dict[str, object]()
    for number, link in enumerate(links, 1):
        route, defaults = find_route(adapter.name, link.op, link.api), OPS[link.op].definition.options
        own = dict.fromkeys(list(link.tensors)[_tensor_count(route) :])
        own |= {name: defaults[name] for name in link.options if not _takes(route, name)}
        unnamed |= {name if len(links) == 1 else f"{name}_{number}": value for name, value in own.items()}
    return unnamed
