"""Where torch.nn.functional has an op, its argument order, names and defaults are the reference's."""

import ast
import inspect

import pytest

from layerdiff.adapters.discovery.registry import find_route, routes
from layerdiff.cases.declare.catalogue import OPS

REQUIRED = inspect.Parameter.empty
ROUTES = {
    name: find_route("torch", name, apis[0])
    for name, apis in routes("torch").items()
    if apis[0].startswith("torch.nn.functional.")
    if name != "scaled_matmul"  # torch's takes recipes for its scales, where ours reads their shapes
}

# Not mathematics: where and how results are stored, and spellings that torch has deprecated.
NEVER_TAKEN = {"inplace", "dtype", "sparse", "sparse_grad", "out", "_stacklevel", "size_average", "reduce"}
# No default of the reference depends on rank or dtype.
OWN_DEFAULTS = {("dim", None): -1, ("normalized_shape", REQUIRED): None, ("eps", None): 1e-6}


def parameters(function):
    return [(name, p.default) for name, p in inspect.signature(function).parameters.items()]


def torch_parameters(torch, name):
    function = getattr(torch.nn.functional, name)
    if inspect.isfunction(function) and "args" not in inspect.signature(function).parameters:
        return parameters(function)
    # Built-in and dispatching functions show Python no signature, but their operator has a schema.
    operator = getattr(torch.ops.aten, function.__name__)
    arguments = getattr(operator, "default" if "default" in operator.overloads() else "input")._schema.arguments
    return [(a.name, from_schema(a.default_value) if a.has_default_value() else REQUIRED) for a in arguments]


def from_schema(default):
    """A schema repeats a size for each axis, and writes None as no sizes."""
    return (default[0] if default else None) if isinstance(default, list) else default


def keywords(route):
    """What the binding passes by name. An op that is one use of a wider function fixes such parameters."""
    (function,) = (n for n in ast.parse(route.path.read_text("utf-8")).body if getattr(n, "name", "") == route.function)
    return {node.arg for node in ast.walk(function) if isinstance(node, ast.keyword)}


@pytest.mark.parametrize("name", ROUTES)
def test_the_signature_begins_as_that_of_torch(name):
    torch = pytest.importorskip("torch")
    ours = parameters(OPS[name].definition.function)
    dropped = (NEVER_TAKEN | keywords(ROUTES[name])) - dict(ours).keys()
    (first, _), *rest = torch_parameters(torch, ROUTES[name].api.rpartition(".")[2])
    want = [(first if first == "query" else "x", REQUIRED)]
    want += [(key, OWN_DEFAULTS.get((key, default), default)) for key, default in rest if key not in dropped]
    assert ours[: len(want)] == want
