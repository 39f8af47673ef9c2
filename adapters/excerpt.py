"""A binding's source for one call, with the imports and helpers that it needs, ready to paste into a script."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import windows
from .call import Call
from .registry import find_route
from .specialize import specialize

WIDTH = 100


@dataclass(frozen=True)
class Excerpt:
    """`lines` read the call's tensors by their names, and leave each output in the variable named in `outputs`."""

    imports: tuple[str, ...]
    helpers: tuple[str, ...]
    lines: tuple[str, ...]
    outputs: tuple[str, ...]


def excerpt(adapter: str, call: Call) -> Excerpt:
    """The binding that runs `call`, read from its file. No framework is imported."""
    route = find_route(adapter, call.op, call.api)
    module = _parse(route.path)
    function = next(node for node in module if isinstance(node, ast.FunctionDef) and node.name == route.function)
    *body, last = specialize(function, call, dict(inspect.getmembers(windows, inspect.isfunction)))
    assert isinstance(last, ast.Return)
    assert last.value is not None
    results = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    outputs = []
    for index, result in enumerate(results):
        if isinstance(result, ast.Name):
            outputs.append(result.id)
        else:
            outputs.append("y" if len(results) == 1 else f"y{index}")
            body.append(ast.Assign([ast.Name(outputs[-1])], result, lineno=0))
    imports, helpers = _needed(module, body)
    lines = [line for statement in body for line in _format(statement)]
    return Excerpt(tuple(imports), tuple(map(_format_helper, helpers)), tuple(lines), tuple(outputs))


def _parse(path: Path) -> list[ast.stmt]:
    return ast.parse(path.read_text(encoding="utf-8")).body


def _needed(module: list[ast.stmt], body: list[ast.stmt]) -> tuple[list[str], list[ast.FunctionDef]]:
    """The module's imports and functions that `body` uses. A helper comes before whatever uses it."""
    used = _names(body)
    helpers: list[ast.FunctionDef] = []
    candidates = [node for node in module if isinstance(node, ast.FunctionDef) and not _is_binding(node)]
    while found := [node for node in candidates if node.name in used and node not in helpers]:
        helpers = found + helpers
        used |= _names(statement for node in found for statement in node.body)
    imports = []
    for node in module:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.level == 0):
            node.names = [alias for alias in node.names if (alias.asname or alias.name.split(".")[0]) in used]
            if node.names:
                imports.append(ast.unparse(node))
    return imports, helpers


def _is_binding(function: ast.FunctionDef) -> bool:
    return "binding" in _names(function.decorator_list)


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {child.id for node in nodes for child in ast.walk(node) if isinstance(child, ast.Name)}


def _format_helper(function: ast.FunctionDef) -> str:
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    lines = [line for statement in function.body for line in _format(statement)]
    return f"def {function.name}({ast.unparse(function.args)}):\n" + textwrap.indent("\n".join(lines), "    ")


def _format(statement: ast.stmt) -> list[str]:
    """Its lines, with double quotes, and a long call's arguments on lines of their own."""
    lines = ast.unparse(statement).splitlines()
    if len(lines[0]) > WIDTH and isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call):
        call = statement.value
        rows = [""]
        for argument in map(ast.unparse, [*call.args, *call.keywords]):
            if rows[-1] and len(rows[-1]) + len(argument) > WIDTH - 10:
                rows.append("")
            rows[-1] += f" {argument},"
        head = f"{lines[0].partition(' = ')[0]} = {ast.unparse(call.func)}("
        lines = [head, *(f"   {row}" for row in rows), ")"]
    return [re.sub(r"'([\w.-]*)'", r'"\1"', line) for line in lines]
