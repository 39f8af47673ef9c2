"""A binding's body as someone would write it for one call: options filled in, and branches not taken left out."""

from __future__ import annotations

import ast
import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ..call import Call

_BUILTINS = {f.__name__: f for f in (all, any, int, isinstance, len, list, max, min, range, str, sum, tuple, zip)}


@dataclass(frozen=True, eq=False)
class _StandIn:
    """What is known of a tensor without its framework. Asking for anything else fails, and the code then stays."""

    name: str
    lengths: tuple[int, ...] | None
    ndim: int
    dtype: SimpleNamespace

    @property
    def shape(self) -> tuple[int, ...]:
        if self.lengths is None:
            raise AttributeError("shape")
        return self.lengths

    def __eq__(self, other: object) -> bool:
        if other is not None:
            raise TypeError("a tensor's comparison needs its values")
        return False


def specialize(function: ast.FunctionDef, call: Call, helpers: Mapping[str, Any], sized: bool = True) -> list[ast.stmt]:
    """The statements that `function` runs for `call`, without `require`. `helpers` may be called ahead of time."""
    local = stored_names([function])
    known = {"math": math, **{name: f for name, f in helpers.items() if name not in local}, **call.options}
    known["compute_dtype"] = lambda: call.compute or None
    for name, tensor in call.tensors.items():
        known[name] = tensor and _StandIn(
            name, tensor.values.shape if sized else None, tensor.values.ndim, SimpleNamespace(name=tensor.dtype)
        )
    return list(_block(copy.deepcopy(function.body), known))


def stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes bind."""
    inner = [child for node in nodes for child in ast.walk(node)]
    variables = {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return variables | {node.arg for node in inner if isinstance(node, ast.arg)}


def _block(statements: list[ast.stmt], known: dict[str, Any]) -> Iterator[ast.stmt]:
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Name("require")) | ast.Constant()):
                continue
            case ast.If(test, body, orelse) if found := _evaluate(test, known):
                yield from _block(body if found[0] else orelse, known)
                continue
            case ast.Assign([target], value) if (found := _evaluate(value, known)) and _is_fixed(found[0]):
                if isinstance(target, ast.Name):
                    known[target.id] = found[0]
                    continue
                if isinstance(target, ast.Tuple) and all(isinstance(name, ast.Name) for name in target.elts):
                    known.update(zip(map(ast.unparse, target.elts), found[0], strict=True))
                    continue
        # A name that is bound again at run time must first get the value that was only known until now.
        for name in sorted(stored_names([statement]) & known.keys()):
            yield ast.parse(f"{name} = {literal(known.pop(name))}").body[0]
        yield _Folder(known).visit(statement)


class _Folder(ast.NodeTransformer):
    """Replaces each expression that can be worked out by its value."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        self.known = known

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.IfExp) and (found := _evaluate(node.test, self.known)):
            return self.visit(node.body if found[0] else node.orelse)
        if isinstance(node, ast.expr) and (found := _evaluate(node, self.known)):
            return ast.parse(literal(found[0]), mode="eval").body
        node = self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.args = [part for argument in node.args for part in _unstarred(argument)]
            node.keywords = [keyword for keyword in node.keywords if not _initialises_nothing(keyword.value)]
        return node


def _evaluate(node: ast.expr, known: Mapping[str, Any]) -> tuple[Any] | None:
    """(value,) if the expression needs nothing that is unknown, and its value can be written down."""
    try:
        value = eval(ast.unparse(node), {"__builtins__": _BUILTINS, **known})  # our own source, never a user's
        literal(value)
    except (NameError, AttributeError, TypeError, SyntaxError, LookupError, ArithmeticError, ValueError):
        return None
    return (value,)


def literal(value: Any) -> str:
    """Source that gives the value. Raises TypeError if there is none."""
    if isinstance(value, _StandIn):
        return value.name
    if isinstance(value, tuple):
        return f"({''.join(f'{literal(item)}, ' for item in value)})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if value is None or isinstance(value, int | str):
        return repr(value)
    raise TypeError(f"{type(value).__name__} has no literal")


def _is_fixed(value: Any) -> bool:
    """A list may yet be appended to, so it keeps its variable."""
    return all(map(_is_fixed, value)) if isinstance(value, tuple) else not isinstance(value, list)


def _unstarred(argument: ast.expr) -> list[ast.expr]:
    if isinstance(argument, ast.Starred) and isinstance(argument.value, ast.Tuple):
        return argument.value.elts
    return [argument]


def _initialises_nothing(node: ast.expr) -> bool:
    """What is left of `bias_init=lambda *_: bias` when there is no bias."""
    return isinstance(node, ast.Lambda) and isinstance(node.body, ast.Constant) and node.body.value is None
