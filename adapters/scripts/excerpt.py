"""A binding's source for one call, with the imports and helpers that it needs, ready to paste into a script."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .. import resampling, windows
from ..call import Call
from ..chain import JOIN, link_calls, reads
from ..discovery.registry import find_route
from .specialize import specialize, stored_names

WIDTH = 100
# These need no framework, so a script can show their results in place of calls.
ARITHMETIC = {name: f for module in (windows, resampling) for name, f in inspect.getmembers(module, inspect.isfunction)}


@dataclass(frozen=True)
class Excerpt:
    """`lines` read the call's tensors by their names, and leave each output in the variable named in `outputs`."""

    imports: tuple[str, ...]
    helpers: tuple[str, ...]
    lines: tuple[str, ...]
    outputs: tuple[str, ...]


def excerpt(adapter: str, call: Call, *, sized: bool = True) -> Excerpt:
    """The binding that runs `call`, read from its file. Unless it is `sized`, it serves other lengths too."""
    if JOIN in call.op:
        return _of_chain(adapter, call, sized)
    route = find_route(adapter, call.op, call.api)
    module = statements_of(route.path)
    function = next(node for node in module if isinstance(node, ast.FunctionDef) and node.name == route.function)
    *body, last = specialize(function, replace(call, options={**call.options, **route.settings}), ARITHMETIC, sized)
    assert isinstance(last, ast.Return)
    assert last.value is not None
    results = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    outputs = []
    for index, result in enumerate(results):
        if isinstance(result, ast.Name):
            outputs.append(result.id)
        else:
            outputs.append("y" if len(results) == 1 else f"y{index}")
            body.append(ast.Assign([ast.Name(outputs[-1], ast.Store())], result, lineno=0))
    imports, helpers = _needed(module, body)
    lines = [line for statement in body for line in _format(statement)]
    return Excerpt(tuple(imports), tuple(map(_format_helper, helpers)), tuple(lines), tuple(outputs))


def _of_chain(adapter: str, call: Call, sized: bool) -> Excerpt:
    """A function for each link, with its own helpers inside, since two modules may use one name."""
    imports, lines, steps = dict[str, None](), list[str](), list[str]()
    links = link_calls(call)
    values = ["x", *(f"h{number}" for number in range(1, len(links))), "y"]
    for number, link in enumerate(links, 1):
        read = reads(call.tensors, call.options, number)
        known = {name: tensor for name, tensor in link.tensors.items() if not read.get(name)}  # unlike a later shape
        part = excerpt(adapter, replace(link, tensors=known), sized=sized)
        names = [name for name, tensor in link.tensors.items() if tensor]
        body = [*"\n".join(part.helpers).splitlines(), *part.lines, f"return {part.outputs[0]}"]
        lines += [f"def {link.op}_{number}({', '.join(names)}):", *(f"    {line}" for line in body)]
        given = [values[read[name]] if name in read else f"{name}_{number}" for name in names]
        steps.append(f"{values[number]} = {link.op}_{number}({', '.join(given)})")
        imports |= dict.fromkeys(part.imports)
    return Excerpt(tuple(imports), (), (*lines, *steps), ("y",))


def statements_of(path: Path) -> list[ast.stmt]:
    """The module's statements, and then those of the modules that it takes helpers from."""
    statements = ast.parse(path.read_text(encoding="utf-8")).body
    for node in list(statements):
        if isinstance(node, ast.ImportFrom) and node.level and node.module and node.module != "binding":
            statements += statements_of(path.parents[node.level - 1] / f"{node.module.replace('.', '/')}.py")
    return statements


def _needed(module: list[ast.stmt], body: list[ast.stmt]) -> tuple[list[str], list[ast.FunctionDef]]:
    """The module's imports and functions that `body` uses. A helper comes before whatever uses it."""
    used = _names(body) - stored_names(body)
    helpers: list[ast.FunctionDef] = []
    functions = [node for node in module if isinstance(node, ast.FunctionDef) and not _is_binding(node)]
    candidates = {node.name: _Unguarded().visit(node) for node in reversed(functions)}.values()  # the nearest wins
    while found := [node for node in candidates if node.name in used and node not in helpers]:
        helpers = found + helpers
        used |= _names(statement for node in found for statement in node.body)
    imports = []
    for node in module:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.level == 0):
            node.names = [alias for alias in node.names if (alias.asname or alias.name.split(".")[0]) in used]
            if node.names:
                imports.append(ast.unparse(node))
    return list(dict.fromkeys(imports)), helpers


class _Unguarded(ast.NodeTransformer):
    """Takes `require` out of a helper: the case has passed it already."""

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return ast.Pass() if ast.unparse(node).startswith("require(") else node


def _is_binding(function: ast.FunctionDef) -> bool:
    return "binding" in _names(function.decorator_list)


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {child.id for node in nodes for child in ast.walk(node) if isinstance(child, ast.Name)}


def _format_helper(function: ast.FunctionDef) -> str:
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    lines = [line for statement in function.body for line in _format(statement) if line != "pass"]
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
