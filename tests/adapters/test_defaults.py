"""The defaults that `list conventions` shows are those in the frameworks' own signatures."""

import ast
import inspect
import pkgutil
import re

import pytest

from layerdiff.adapters.discovery.registry import find_route, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.reference.definition import REQUIRED

SYNONYMS = {"'euclidean'": 2, "(1, 1)": 1}


def handed_on(route):
    """The options that the binding gives to its api as they are, each with the api's name for it."""
    (function,) = (n for n in ast.parse(route.path.read_text("utf-8")).body if getattr(n, "name", "") == route.function)
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    keywords = [k for c in calls if ast.unparse(c.func).split(".")[-1] == route.name.split(".")[-1] for k in c.keywords]
    return {k.value.id: k.arg for k in keywords if getattr(k.value, "id", None) in OPS[route.op].definition.options}


def their_defaults(api):
    function = pkgutil.resolve_name(
        re.sub(r"^(flax\.nnx|torch|jax|keras)\.", r"\1:", re.sub(r"^tf\.", "tensorflow:", api))
    )
    try:
        parameters = inspect.signature(function.__init__ if inspect.isclass(function) else function).parameters
    except (ValueError, TypeError):  # compiled code, or a name such as Array.at
        return {}
    return {name: p.default for name, p in parameters.items() if p.default is not REQUIRED}


@pytest.mark.parametrize("adapter", ["torch", "jax", "tensorflow", "keras-tensorflow", "mlx"])
def test_a_default_that_differs_is_declared_and_one_that_is_declared_is_true(target, adapter):
    target(adapter)
    wrong, compared = [], 0
    for route in (find_route(adapter, op, api) for op, apis in routes(adapter).items() for api in apis):
        ours, theirs = OPS[route.op].definition.options, their_defaults(route.name)
        assert route.defaults.keys() <= ours.keys(), route
        for option, keyword in handed_on(route).items():
            said = route.defaults.get(option, ours[option])
            # None stands for a value that is worked out later, which a mark gives in words.
            if keyword in theirs and theirs[keyword] is not None and said is not REQUIRED:
                compared += 1
                if said != SYNONYMS.get(repr(theirs[keyword]), theirs[keyword]):
                    wrong.append(f"{route.op}, {route.name}: {option} is {theirs[keyword]!r}, not {said!r}")
    assert wrong == []
    assert compared >= 15
