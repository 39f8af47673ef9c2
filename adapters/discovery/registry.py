"""The adapters and their routes. Only the `load_` functions import a framework."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import pkgutil
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ..binding import Function
from ..capabilities import Capabilities, Compiles
from . import availability
from .adapter import Adapter
from .builtin import BUILT_IN
from .routes import LeftOut, Mark, Route, Unbound, marks_in

if TYPE_CHECKING:  # a worker reads this module before NumPy may be imported
    from ..drivers.driver import Driver

PACKAGE = __name__.rsplit(".", 2)[0]  # a worker has it under another name
ENTRY_POINTS = "layerdiff.adapters"


class BrokenAdapter(Exception):
    """Another package's adapter cannot be read. The message names the cause."""


def _plugins() -> dict[str, Adapter]:
    adapters = (
        Adapter(
            entry.name.lower(),
            (entry.module,),
            (getattr(entry.dist, "name", entry.name),),
            {"eager": Capabilities()},  # until its driver has said more
            plugin=entry.module,
        )
        for entry in sorted(importlib.metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name)
    )
    return {adapter.name: adapter for adapter in adapters}


ADAPTERS = {adapter.name: adapter for adapter in BUILT_IN}
ADAPTERS |= {name: adapter for name, adapter in _plugins().items() if name not in ADAPTERS}


def installed(adapter: Adapter) -> bool:
    """Whether this interpreter has the adapter's framework. For one in Julia, whether there is a Julia."""
    if adapter.language != "python":
        return shutil.which(adapter.language) is not None
    try:
        specs = [importlib.util.find_spec(module) for module in adapter.modules]
    except ImportError:  # of the parent of a dotted name
        return False
    # Any folder named "jax" on the path is a namespace package, which has no origin.
    return all(spec is not None and spec.origin is not None for spec in specs)


def routes(adapter: str, device: str = "cpu") -> dict[str, tuple[str, ...]]:
    """The apis through which the adapter reaches each op on this kind of device, or with "" on any."""
    apis: dict[str, tuple[str, ...]] = {}
    for (op, api), route in _routes(adapter).items():
        if not (device and route.devices) or device in route.devices:
            apis[op] = (*apis.get(op, ()), api)
    return apis


def find_route(adapter: str, op: str, api: str) -> Route:
    """The route to `op` through `api`. Raises KeyError if there is none."""
    return _routes(adapter)[op, api]


def unbound_apis(adapter: str) -> list[Unbound]:
    """The apis that seem to offer an op which the adapter does not reach."""
    bound = routes(adapter)
    return [mark for marks in _marks(adapter) for mark in marks if isinstance(mark, Unbound) and mark.op not in bound]


def left_out_of(adapter: str) -> list[LeftOut]:
    """The parameters of its apis that no case draws."""
    return [mark for marks in _marks(adapter) for mark in marks if isinstance(mark, LeftOut)]


def load_bindings(adapter: str) -> dict[tuple[str, str], Function]:
    """Every binding of the adapter, by op and api. One that this release cannot run is an `Absent`."""
    if not ADAPTERS[adapter].plugin and ADAPTERS[adapter].language == "python":
        for module in ADAPTERS[adapter].modules:  # without these there is no target
            importlib.import_module(module)
        return availability.load(_routes(adapter), ADAPTERS[adapter].libraries)
    return {
        key: route.configured(getattr(importlib.import_module(route.module), route.function))
        for key, route in _routes(adapter).items()
    }


def load_driver(adapter: str, mode: str, device: str = "cpu") -> Driver:
    """A new driver. It imports the framework itself, but none of the libraries that only bindings need."""
    from ..drivers.driver import Unavailable

    own = ADAPTERS[adapter]
    if device not in own.devices:
        has = ", ".join(load_driver(adapter, mode).devices())
        raise Unavailable(f"the {adapter} adapter does not run on {device}. Its devices here: {has}")
    if mode not in (modes := list(filter(None, (*own.modes, own.kernels.mode)))):
        raise ValueError(f"{adapter} has no mode {mode!r}; it has {', '.join(modes)}")
    driver: Driver = _plugin_driver(own.plugin)(mode) if own.plugin else load_named(own.driver)(mode, device)
    return load_named(own.wrapper)(driver, own.engine) if own.wrapper else driver


def load_named(name: str) -> Any:
    """A class or function that an `Adapter` names."""
    return pkgutil.resolve_name(f"{PACKAGE}.{name}")


def declared_by(adapter: str, driver: Any) -> Capabilities | None:
    """What a plug-in's driver says that it can do."""
    return driver.capabilities() if ADAPTERS[adapter].plugin else None


def _plugin_driver(plugin: str) -> Any:
    module = importlib.import_module(plugin)
    if not hasattr(module, "Driver"):
        raise BrokenAdapter(f"{plugin} must define Driver, a subclass of layerdiff.backend.Backend")
    if module.Driver.compiles not in get_args(Compiles):
        raise BrokenAdapter(f"{plugin}.Driver.compiles must be one of {', '.join(get_args(Compiles))}")
    return module.Driver


def _marks(adapter: str) -> list[tuple[Mark, ...]]:
    if plugin := ADAPTERS[adapter].plugin:
        try:
            spec = importlib.util.find_spec(plugin)
            if spec is None or spec.origin is None:
                raise ImportError(f"there is no module {plugin}")
            return [
                marks_in(Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin), plugin)
            ]
        except Exception as error:  # finding a module runs its parents, which may raise anything
            raise BrokenAdapter(f"the adapter {adapter} cannot be read: {type(error).__name__}: {error}") from error
    folders = ADAPTERS[adapter].folders or (adapter,)
    return [marks_in(Path(__file__).parent.parent / folder, f"{PACKAGE}.{folder}") for folder in folders]


@cache
def _routes(adapter: str) -> dict[tuple[str, str], Route]:
    found: dict[tuple[str, str], Route] = {}
    engine = ADAPTERS[adapter].engine
    for marks in _marks(adapter):
        served = {route.op for route in found.values() if not route.partial}
        for mark in marks:
            if isinstance(mark, Route) and mark.op not in served and engine in (mark.backends or (engine,)):
                found[mark.op, mark.api] = mark
    if exporter := ADAPTERS[adapter].exporter:
        # A route that has settings in its name, or compiles, chooses among kernels, none of which is exported.
        for route in _routes(exporter.adapter).values():
            if route.api == route.name and not route.compiles:
                api = f"{exporter.api}({route.api})"
                found[route.op, api] = replace(route, api=api)
    return found
