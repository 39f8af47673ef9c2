"""Each parameter of each bound api is drawn, or is left out for a reason that `layerdiff list ops` shows.

A parameter counts as drawn if some binding of the api gives it more than a constant. The bindings are read, not run.
"""

import ast
import inspect
import pkgutil
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache

import pytest

from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, left_out_of, routes
from layerdiff.adapters.discovery.routes import marks_in
from layerdiff.adapters.scripts.excerpt import statements_of
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cli import listing
from layerdiff.reference.definition import REQUIRED

NOT_CALLED = ("jax.Array.at", "mlx.core.array.at")  # properties, which are indexed


def optional_parameters(function):
    """{name: its position, or None}. Compiled code shows Python no signature, but has a schema or a docstring."""
    if hasattr(function, "overloads"):
        arguments = function.default._schema.arguments
        return {a.name: None if a.kwarg_only else i for i, a in enumerate(arguments) if a.has_default_value()}
    if "if_false" in (closure := inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}):
        function = closure["if_false"]  # torch's pools dispatch on return_indices
    try:
        found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    except (ValueError, TypeError):
        if not re.match(r"\s*\w+\(", function.__doc__):
            return optional_parameters(getattr(pkgutil.resolve_name("torch.ops").aten, function.__name__))
        found = documented_parameters(function)
    return {p.name: None if p.kind == p.KEYWORD_ONLY else i for i, p in enumerate(found) if p.default is not REQUIRED}


def documented_parameters(function):
    text = re.search(r"\((.*?)\)\s*(->|\n\n)", function.__doc__, re.DOTALL)[1]
    while (flat := re.sub(r"\[[^][]*\]|\([^()]*\)", "", text)) != text:
        text = flat
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for part in map(str.strip, text.split(",")):
        if part.startswith("*"):
            kind = inspect.Parameter.KEYWORD_ONLY
        elif name := re.match(r"\w+", part):
            yield inspect.Parameter(name[0], kind, default=None if "=" in part else REQUIRED)


@cache
def signatures(name):
    """That of a function; or those of a class's constructor and of its call."""
    api = pkgutil.resolve_name(re.sub(r"^tf\.", "tensorflow.", name))
    api = getattr(api, name.rpartition(".")[2]) if inspect.ismodule(api) else api  # a function and its module
    if not inspect.isclass(api):
        return optional_parameters(api), {}
    makers = (vars(base)["__init__"] for base in api.__mro__[:-1] if "__init__" in vars(base))
    maker = next(one for one in makers if "args" not in inspect.signature(one).parameters)
    called = [getattr(api, name) for name in ("forward", "call") if hasattr(api, name)] or [api.__call__] * callable(
        api
    )
    return optional_parameters(maker), optional_parameters(called[0]) if inspect.isfunction(called[0]) else {}


@cache
def functions_in(path):
    return {node.name: node for node in reversed(statements_of(path)) if isinstance(node, ast.FunctionDef)}


def given_by(route):
    """(keyword or position, whether that is of the layer's call, the value), in the binding and in its helpers."""
    functions, reached = functions_in(route.path), [route.function]
    for name in reached:
        for node in (node for statement in functions[name].body for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and node.id in functions and node.id not in reached:
                reached.append(node.id)
            elif isinstance(node, ast.Dict):
                yield from (
                    (k.value, False, v) for k, v in zip(node.keys, node.values, strict=True) if hasattr(k, "kind")
                )
            elif isinstance(node, ast.Call):
                yield from given_in(node, route.name.rpartition(".")[2], functions)


def given_in(call, api, helpers):
    """Calls of the framework's other functions, such as a transpose, say nothing of the api."""
    last, local = ast.unparse(call.func).rpartition(".")[2], isinstance(call.func, ast.Name)
    last = api if ast.unparse(call.func).startswith("getattr(") else last
    of_layer = (isinstance(call.func, ast.Call) and last != api) or (local and last in ("layer", "cell"))
    positional = call.args
    if last == "functional_call":
        of_layer, positional = True, getattr(call.args[2], "elts", [])
    if local or of_layer or last == api:
        yield from ((keyword.arg, of_layer, keyword.value) for keyword in call.keywords)
    if of_layer or (last == api and not (local and last in helpers)) or (local and last in ("kind", "function")):
        yield from ((position, of_layer, value) for position, value in enumerate(positional))


def not_drawn(own):
    """{api: its optional parameters that none of these routes varies}"""
    values = defaultdict(lambda: defaultdict(set))
    for route in own:
        for key, of_layer, value in given_by(route) if route.name not in NOT_CALLED else ():
            by_position = {position: name for name, position in signatures(route.name)[of_layer].items()}
            shown = {ast.unparse(value)} if isinstance(value, ast.Constant) else {"any", "other"}
            values[route.name][by_position.get(key) if isinstance(key, int) else key] |= shown
    names = {route.name for route in own} - set(NOT_CALLED)
    return {api: {p for part in signatures(api) for p in part if len(values[api][p]) < 2} for api in names}


def explains(mark, api, parameter):
    return mark.covers(api) and any(fnmatchcase(parameter, glob) for glob in mark.parameters)


@pytest.mark.parametrize("adapter", ["torch", "jax", "tensorflow", "keras-tensorflow", "mlx"])
def test_every_parameter_is_drawn_or_has_a_reason_and_every_reason_is_needed(target, adapter):
    target(adapter)

    def here(api):  # Keras has its turn with all of its bindings
        return not (adapter == "tensorflow" and api.startswith("keras."))

    own = [find_route(adapter, op, api) for op, apis in routes(adapter, "").items() for api in filter(here, apis)]
    marks = [mark for mark in left_out_of(adapter) if here(mark.apis[0])]
    missing = [(api, name) for api, names in sorted(not_drawn(own).items()) for name in sorted(names)]
    assert [pair for pair in missing if not any(explains(mark, *pair) for mark in marks)] == []
    globs = [(mark, glob) for mark in marks for glob in mark.parameters]
    assert [
        (m.apis, glob) for m, glob in globs if not any(m.covers(a) and fnmatchcase(p, glob) for a, p in missing)
    ] == []


def test_a_parameter_that_is_constant_or_goes_to_another_function_is_not_drawn(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "some.py").write_text(
        '@binding("layer_norm", api="torch.nn.functional.layer_norm")\n'
        "def layer_norm(x, weight, bias):\n"
        "    return F.layer_norm(F.linear(x, weight, bias=bias), (3,), weight, eps=0.1)\n"
    )
    assert not_drawn(marks_in(tmp_path / "some.py", "some")) == {"torch.nn.functional.layer_norm": {"bias", "eps"}}


def test_the_list_of_ops_gives_the_reasons():
    (row,), lines = listing.ops([OPS["lstm"]], [ADAPTERS["torch"]])
    (reason,) = (one["reason"] for one in row["left_out"] if "proj_size" in one["parameters"])
    assert any("proj_size" in line and reason in line for line in lines)
    assert not any("size_average" in line for line in lines)


@pytest.mark.parametrize("adapter", [name for name, one in ADAPTERS.items() if not one.plugin])
def test_what_a_binding_does_not_name_is_unset_by_default(adapter):
    for route in (find_route(adapter, op, api) for op, apis in routes(adapter, "").items() for api in apis):
        options = {} if "**" in route.parameters else OPS[route.op].definition.options
        unnamed = {name: default for name, default in options.items() if name not in route.parameters}
        assert all(default is None or default is False for default in unnamed.values()), route
