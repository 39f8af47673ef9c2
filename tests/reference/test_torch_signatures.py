"""Where torch.nn.functional has an op, its argument order, names and defaults are the reference's."""

import inspect

import pytest

from layerdiff.adapters.registry import routes
from layerdiff.cases.catalogue import OPS

REQUIRED = inspect.Parameter.empty
FUNCTIONS = {
    name: api.rpartition(".")[2]
    for name, apis in routes("torch").items()
    for api in apis[:1]
    if api.startswith("torch.nn.functional.")
}

# Not mathematics: where and how results are stored, and spellings that torch has deprecated.
NEVER_TAKEN = {"inplace", "dtype", "sparse", "_stacklevel", "size_average", "reduce"}
FIXED = {"gelu_tanh": {"approximate"}}
ADDED = {"batch_norm": [("unbiased", True)]}
# No default of the reference depends on rank or dtype.
OWN_DEFAULTS = {
    "softmax": {"dim": -1},
    "log_softmax": {"dim": -1},
    "layer_norm": {"normalized_shape": None},
    "rms_norm": {"normalized_shape": None, "eps": 1e-6},
}


def parameters(function):
    return [(name, p.default) for name, p in inspect.signature(function).parameters.items()]


def torch_parameters(torch, name):
    function = getattr(torch.nn.functional, name)
    if inspect.isfunction(function) and "args" not in inspect.signature(function).parameters:
        return parameters(function)
    # Built-in and dispatching functions show Python no signature, but their operator has a schema.
    arguments = getattr(torch.ops.aten, name).default._schema.arguments
    return [(a.name, from_schema(a.default_value) if a.has_default_value() else REQUIRED) for a in arguments]


def from_schema(default):
    """A schema repeats a size for each axis, and writes None as no sizes."""
    return (default[0] if default else None) if isinstance(default, list) else default


@pytest.mark.parametrize("name", [name for name in OPS if name in FUNCTIONS])
def test_the_signature_is_that_of_torch(name):
    torch = pytest.importorskip("torch")
    dropped, own = NEVER_TAKEN | FIXED.get(name, set()), OWN_DEFAULTS.get(name, {})
    want = [
        ("x" if parameter in ("input", "self") else parameter, own.get(parameter, default))
        for parameter, default in torch_parameters(torch, FUNCTIONS[name])
        if parameter not in dropped
    ]
    assert parameters(OPS[name].definition.function) == want + ADDED.get(name, [])
