"""A binding in its api's `out=` or in-place form. The driver and the scripts rewrite its last call alike."""

from __future__ import annotations

import ast
import inspect
import sys
from functools import cache

from ..binding import Function, Unsupported, require, taking_all
from ..call import Call
from ..drivers.ways import INPLACE, OUT

# These have their forms under the same name in `torch`, and not in `torch.nn.functional`.
_IN_TORCH = ("sigmoid", "tanh", "softmax", "log_softmax")
_NO_FORM = "the api has no such form"


def in_form(value: ast.expr | None, call: Call, result: str) -> list[str]:
    """The statements that leave in `result` what the expression `value` gives, by way of the tensor `out`."""
    return _in_form(value, call.kind_of_way, call.api, next(iter(call.tensors)), result)


def rewritten(binding: Function, call: Call) -> Function:
    """It takes `out` after its other tensors. Raises Unsupported unless it ends by calling its api."""
    binding = inspect.unwrap(binding)
    own = inspect.isfunction(binding) and binding.__module__.rpartition(".")[0] == __package__
    require(own and binding.__qualname__ == binding.__name__, _NO_FORM)
    if (function := _rewritten(binding, call.kind_of_way, call.api)) is None:
        raise Unsupported(_NO_FORM)
    return function


def _in_form(value: ast.expr | None, kind: str, api: str, first: str, result: str) -> list[str]:
    name = api.rpartition(".")[2]
    if not (isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == name):
        raise Unsupported(_NO_FORM)
    function = f"torch.{name}" if name in _IN_TORCH else ast.unparse(value.func)
    arguments = [ast.unparse(one) for one in (*value.args, *value.keywords)]
    if kind != INPLACE:
        return [f"{function}({', '.join(arguments)}, out={OUT})", f"{result} = {OUT}"]
    require(arguments[:1] == [first] and "softmax" not in name, _NO_FORM)
    arguments[0] = f"{OUT}.copy_({first})"
    if name in _IN_TORCH:
        return [f"{result} = {function}_({', '.join(arguments)})"]
    return [f"{result} = {function}({', '.join(arguments)}, inplace=True)"]


@cache  # drivers keep compiled programs by the function
def _rewritten(binding: Function, kind: str, api: str) -> Function | None:
    definition = ast.parse(inspect.getsource(binding)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    if not isinstance(last := definition.body.pop(), ast.Return) or not definition.args.args:
        return None
    try:
        lines = _in_form(last.value, kind, api, definition.args.args[0].arg, "result")
    except Unsupported:
        return None
    definition.body += ast.parse("\n".join([*lines, "return result"])).body
    definition.decorator_list = []
    definition.args.kwonlyargs.append(ast.arg(OUT))
    definition.args.kw_defaults.append(None)
    names = {**binding.__globals__, "torch": sys.modules["torch"]}
    exec(ast.unparse(definition), names)  # our own source, never a user's
    function = taking_all(names[definition.name])
    return lambda *tensors, **options: function(*tensors[:-1], **options, out=tensors[-1])
