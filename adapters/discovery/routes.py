"""The bindings of a folder, read from their source so that no framework is imported."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

from ..binding import Function, taking_all

OPERATOR_DOMAINS = ("ai.onnx.", "com.microsoft.")  # an api that starts so is a kind of node, and no name in Python


@dataclass(frozen=True)
class Route:
    """Where the binding of one op through one api is written, and what its mark says."""

    op: str
    api: str
    path: Path
    module: str
    function: str
    parameters: tuple[str, ...]  # the function's; the last is "**" if it takes any option
    positional: int  # how many of them can be given by position
    limits: tuple[str, ...]  # why it may call a case unsupported
    defaults: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    partial: bool = False
    backends: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    forward_only: tuple[str, ...] = ()
    compiles: bool = False
    back_end: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    returns: str = ""
    precision: str = ""
    trade: tuple[str, str] | None = None

    @property
    def name(self) -> str:
        """The api's dotted name, without the settings."""
        return self.api.partition("(")[0]

    def configured(self, function: Function) -> Function:
        """The binding's function with this route's settings."""
        whole = taking_all(function)
        return update_wrapper(partial(whole, **self.settings), function) if self.settings else whole


@dataclass(frozen=True)
class Unbound:
    op: str
    api: str
    reason: str


@dataclass(frozen=True)
class LeftOut:
    """Parameters that no case draws, and why. The apis and the parameters are globs."""

    apis: tuple[str, ...]
    parameters: tuple[str, ...]
    reason: str

    def covers(self, api: str) -> bool:
        return any(fnmatchcase(api, glob) for glob in self.apis)


Mark = Route | Unbound | LeftOut


@cache
def marks_in(source: Path, name: str) -> tuple[Mark, ...]:
    """The marks in the module or package of this name, given its file or folder."""
    if source.is_file():
        return tuple(_marks(source, name))
    modules = {path: name if path.stem == "__init__" else f"{name}.{path.stem}" for path in sorted(source.glob("*.py"))}
    return tuple(mark for path, module in modules.items() for mark in _marks(path, module))


def _marks(path: Path, module: str) -> Iterator[Mark]:
    for node in ast.parse(path.read_text(encoding="utf-8"), path).body:
        match node:
            case ast.Expr(ast.Call(ast.Name("unbound")) as mark):
                yield Unbound(**_arguments(mark, path))
            case ast.Expr(ast.Call(ast.Name("left_out")) as mark):
                apis, reasons = _arguments(mark, path, ("apis", "reasons")).values()
                yield from (LeftOut(tuple(apis.split()), tuple(k.split()), why) for k, why in reasons.items())
            case ast.FunctionDef():
                for decorator in node.decorator_list:
                    match decorator:
                        case ast.Call(ast.Name("binding") | ast.Attribute(attr="binding")) as mark:
                            yield _route(mark, node, path, module)


def _route(mark: ast.Call, function: ast.FunctionDef, path: Path, module: str) -> Route:
    arguments = function.args
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    parameters = (
        *positional,
        *(argument.arg for argument in arguments.kwonlyargs),
        *(["**"] if arguments.kwarg else []),
    )
    return Route(
        path=path,
        module=module,
        function=function.name,
        parameters=parameters,
        positional=len(positional),
        limits=tuple(_limits(function)),
        **_arguments(mark, path),
    )


def _arguments(mark: ast.Call, path: Path, leading: tuple[str, ...] = ("op",)) -> dict[str, Any]:
    nodes = dict(zip(leading, mark.args, strict=False)) | {str(key.arg): key.value for key in mark.keywords}
    try:
        return {name: ast.literal_eval(node) for name, node in nodes.items()}
    except ValueError:
        raise ValueError(f"{path}, line {mark.lineno}: the arguments of this mark must be literals") from None


def _limits(function: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Name("require"), [_, ast.Constant(str(reason))]):
                yield reason
