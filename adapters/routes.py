"""The bindings of a folder, read from their source so that no framework is imported."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Route:
    """Where the binding of one op through one api is written, and what its mark says."""

    op: str
    api: str
    path: Path
    module: str
    function: str
    limits: tuple[str, ...]  # why it may call a case unsupported
    defaults: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    partial: bool = False


@dataclass(frozen=True)
class Unbound:
    op: str
    api: str
    reason: str


@cache
def marks_in(folder: Path, package: str) -> tuple[Route | Unbound, ...]:
    return tuple(mark for path in sorted(folder.glob("*.py")) for mark in _marks(path, package))


def _marks(path: Path, package: str) -> Iterator[Route | Unbound]:
    module = package if path.stem == "__init__" else f"{package}.{path.stem}"
    for node in ast.parse(path.read_text(encoding="utf-8"), path).body:
        match node:
            case ast.Expr(ast.Call(ast.Name("unbound")) as mark):
                yield Unbound(**_arguments(mark, path))
            case ast.FunctionDef(name=name, decorator_list=decorators):
                for decorator in decorators:
                    match decorator:
                        case ast.Call(ast.Name("binding") | ast.Attribute(attr="binding")):
                            where = {"path": path, "module": module, "function": name, "limits": tuple(_limits(node))}
                            yield Route(**_arguments(decorator, path), **where)  # type: ignore[arg-type]


def _arguments(mark: ast.Call, path: Path) -> dict[str, Any]:
    nodes = dict(zip(("op",), mark.args, strict=False)) | {str(key.arg): key.value for key in mark.keywords}
    try:
        return {name: ast.literal_eval(node) for name, node in nodes.items()}
    except ValueError:
        raise ValueError(f"{path}, line {mark.lineno}: the arguments of this mark must be literals") from None


def _limits(function: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Name("require"), [_, ast.Constant(str(reason))]):
                yield reason
