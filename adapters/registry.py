"""The adapters and their routes. Only the `load_` functions import a framework."""

from __future__ import annotations

import ast
import importlib
import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .binding import Function

if TYPE_CHECKING:  # a worker reads this module before NumPy may be imported
    from .driver import Driver


@dataclass(frozen=True)
class Adapter:
    """A framework. Its driver and bindings are in the folder of the same name."""

    name: str
    modules: tuple[str, ...]  # import names
    requirements: tuple[str, ...]  # pip names
    modes: tuple[str, ...]  # the first is the default
    devices: tuple[str, ...] = ("cpu",)
    check_mode: str | None = None  # the driver's mode for a user's function, if it is not the default
    environment: Mapping[str, str] = field(default_factory=dict, compare=False)  # set in its workers


@dataclass(frozen=True)
class Route:
    """Where the binding of one op through one api is written."""

    op: str
    api: str
    path: Path
    function: str


ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for adapter in (
        Adapter("torch", modules=("torch",), requirements=("torch",), modes=("eager",)),
        Adapter(
            "jax",
            modules=("jax", "flax", "optax"),
            requirements=("jax", "flax", "optax"),
            modes=("compiled", "eager"),
            check_mode="auto",
            environment={"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "1"},
        ),
        Adapter(
            "tensorflow",
            modules=("tensorflow", "keras"),
            requirements=("tensorflow", "keras"),
            modes=("eager",),
            environment={"KERAS_BACKEND": "tensorflow", "TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"},
        ),
    )
}


def installed(adapter: Adapter) -> bool:
    """Whether this interpreter has all that the adapter needs."""
    specs = (importlib.util.find_spec(module) for module in adapter.modules)
    # Any folder named "jax" on the path is a namespace package, which has no origin.
    return all(spec is not None and spec.origin is not None for spec in specs)


def routes(adapter: str) -> dict[str, tuple[str, ...]]:
    """The apis through which the adapter reaches each op."""
    apis: dict[str, tuple[str, ...]] = {}
    for op, api in _routes(adapter):
        apis[op] = (*apis.get(op, ()), api)
    return apis


def find_route(adapter: str, op: str, api: str) -> Route:
    """The route to `op` through `api`. Raises KeyError if there is none."""
    return _routes(adapter)[op, api]


def load_bindings(adapter: str) -> dict[tuple[str, str], Function]:
    """Every binding of the adapter, by op and api."""
    return {
        key: getattr(importlib.import_module(f".{adapter}.{route.path.stem}", __package__), route.function)
        for key, route in _routes(adapter).items()
    }


def load_driver(adapter: str, mode: str) -> Driver:
    """A new driver. It imports the framework itself, but none of the libraries that only bindings need."""
    module = importlib.import_module(f".{ADAPTERS[adapter].name}.driver", __package__)
    if mode not in module.MODES:
        raise ValueError(f"{adapter} has no mode {mode!r}; it has {', '.join(module.MODES)}")
    driver: Driver = module.Driver(mode)
    return driver


@cache
def _routes(adapter: str) -> dict[tuple[str, str], Route]:
    paths = sorted((Path(__file__).parent / ADAPTERS[adapter].name).glob("*.py"))
    return {(route.op, route.api): route for path in paths for route in _declared_in(path)}


def _declared_in(path: Path) -> Iterator[Route]:
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.FunctionDef):
            for mark in node.decorator_list:
                match mark:
                    case ast.Call(ast.Name("binding"), [op], [ast.keyword("api", api)]):
                        yield Route(ast.literal_eval(op), ast.literal_eval(api), path, node.name)
