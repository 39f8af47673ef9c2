"""Adapters of other packages. Their bindings name only what they take, so they outlive an op's gaining options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .adapters.call import Call, Observation
from .adapters.registry import Adapter, BrokenAdapter, find_route, routes
from .adapters.routes import Route
from .cases.catalogue import OPS
from .errors import suggestion
from .reference.definition import REQUIRED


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
    signature = f"It takes ({', '.join([*tensors, *['*'] * bool(options), *options])}), less what it does not support."
    if not needed <= count <= len(tensors):
        return f"does not fit {route.op}. {signature}"
    # A misspelt option would otherwise be handed a tensor, or nothing.
    optional = zip(route.parameters[needed:count], list(tensors)[needed:], strict=False)
    strangers = [name for name, ours in optional if name != ours]
    strangers += [name for name in route.parameters[count:] if name not in (*options, "**")]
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
    """The call without the tensors and options that its binding does not name."""
    if not adapter.plugin:
        return call
    route = find_route(adapter.name, call.op, call.api)
    tensors = dict(list(call.tensors.items())[: _tensor_count(route)])
    return replace(call, tensors=tensors, options={k: v for k, v in call.options.items() if _takes(route, k)})


def observe(adapter: Adapter, run: Callable[[Call], Observation], call: Call) -> Observation:
    """A case that uses what the binding does not name is unsupported."""
    taken, defaults = as_taken(adapter, call), OPS[call.op].definition.options
    lacking = [name for name, tensor in call.tensors.items() if tensor and name not in taken.tensors]
    lacking += [name for name, value in call.options.items() if name not in taken.options and value != defaults[name]]
    return Observation("unsupported", message=f"the binding takes no {lacking[0]}") if lacking else run(taken)
