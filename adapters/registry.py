"""The adapters and their routes. Only the `load_` functions import a framework."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from . import availability
from .binding import Function
from .routes import Route, Unbound, marks_in

if TYPE_CHECKING:  # a worker reads this module before NumPy may be imported
    from .driver import Driver

ENTRY_POINTS = "layerdiff.adapters"


class BrokenAdapter(Exception):
    """Another package's adapter cannot be read. The message names the cause."""


@dataclass(frozen=True)
class Adapter:
    """A framework: the driver that runs its calls, and the folders of its bindings."""

    name: str
    modules: tuple[str, ...]  # import names
    requirements: tuple[str, ...]  # pip names
    modes: tuple[str, ...]  # the first is the default
    devices: tuple[str, ...] = ("cpu",)
    check_mode: str | None = None  # the driver's mode for a user's function, if it is not the default
    environment: Mapping[str, str] = field(default_factory=dict, compare=False)  # set in its workers
    driver: str = ""  # the folder of its driver, if that is not its name
    folders: tuple[str, ...] = ()  # likewise. A later folder serves only the ops that the earlier ones lack.
    libraries: tuple[str, ...] = ()  # the modules that only some bindings need
    plugin: str = ""  # for another package's adapter, the module or package that holds its driver and bindings
    language: str = "python"  # of its worker, and so the key that names its interpreter in the configuration

    @property
    def engine(self) -> str:
        return self.driver or self.name


X64_MODE = "KERAS_X64_MODE"


def _keras_on(backend: Adapter) -> Adapter:
    return replace(
        backend,
        name=f"keras-{backend.name}",
        modules=("keras", backend.modules[0]),
        libraries=("keras",),
        requirements=("keras", backend.requirements[0]),
        # Unless it is told otherwise, Keras narrows float64 to float32, as jax does.
        environment={**backend.environment, "KERAS_BACKEND": backend.name, X64_MODE: "explicit_x64"},
        driver=backend.name,
        folders=("keras",),
    )


_TORCH = Adapter(
    "torch",
    modules=("torch",),
    requirements=("torch",),
    modes=("eager", "compiled"),
    devices=("cpu", "cuda", "mps"),
)
_JAX = Adapter(
    "jax",
    modules=("jax",),
    libraries=("flax.nnx", "optax"),
    requirements=("jax", "flax", "optax"),
    modes=("compiled", "eager"),
    devices=("cpu", "cuda"),
    check_mode="auto",
    environment={"PJRT_NPROC": "1"},
)
_TENSORFLOW = Adapter(
    "tensorflow",
    modules=("tensorflow",),
    libraries=("keras",),
    requirements=("tensorflow", "keras"),
    modes=("eager", "compiled"),
    devices=("cpu", "cuda"),
    environment={"KERAS_BACKEND": "tensorflow", "TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"},
    folders=("tensorflow", "keras"),
)
_MLX = Adapter(
    "mlx",
    modules=("mlx.core",),
    requirements=("mlx[cpu]",),
    modes=("eager",),
    devices=("cpu", "cuda", "mps"),
    # Unless compiling is off, mlx.nn runs a C++ compiler for each activation and dtype.
    environment={"MLX_DISABLE_COMPILE": "1", "MLX_ENABLE_TF32": "0"},
)
_FLUX = Adapter(
    "flux", modules=(), requirements=(), modes=("eager",), devices=("cpu", "cuda", "jlarrays"), language="julia"
)


def _plugins() -> dict[str, Adapter]:
    adapters = (
        Adapter(
            entry.name.lower(),
            (entry.module,),
            (getattr(entry.dist, "name", entry.name),),
            ("eager",),
            plugin=entry.module,
        )
        for entry in sorted(importlib.metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name)
    )
    return {adapter.name: adapter for adapter in adapters}


ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for adapter in (_TORCH, _JAX, _TENSORFLOW, *map(_keras_on, (_TENSORFLOW, _JAX, _TORCH)), _MLX, _FLUX)
}
ADAPTERS |= {name: adapter for name, adapter in _plugins().items() if name not in ADAPTERS}
# Ready-made targets: an adapter with another set of CPU kernels, which the environment chooses.
KERNEL_SETS: dict[str, tuple[str, Mapping[str, str]]] = {
    "torch-no-onednn": ("torch", {"LAYERDIFF_ONEDNN": "0"}),
    "torch-no-simd": ("torch", {"ATEN_CPU_CAPABILITY": "default"}),
    "tensorflow-onednn": ("tensorflow", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
    "tensorflow-no-onednn": ("tensorflow", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
}
USUAL = (_TORCH, _JAX, _TENSORFLOW)  # what a run takes when no target is named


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


def routes(adapter: str) -> dict[str, tuple[str, ...]]:
    """The apis through which the adapter reaches each op."""
    apis: dict[str, tuple[str, ...]] = {}
    for op, api in _routes(adapter):
        apis[op] = (*apis.get(op, ()), api)
    return apis


def find_route(adapter: str, op: str, api: str) -> Route:
    """The route to `op` through `api`. Raises KeyError if there is none."""
    return _routes(adapter)[op, api]


def unbound_apis(adapter: str) -> list[Unbound]:
    """The apis that seem to offer an op which the adapter does not reach."""
    bound = routes(adapter)
    return [mark for marks in _marks(adapter) for mark in marks if isinstance(mark, Unbound) and mark.op not in bound]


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
    from .driver import Unavailable

    if device not in ADAPTERS[adapter].devices:
        has = ", ".join(load_driver(adapter, mode).devices())
        raise Unavailable(f"the {adapter} adapter does not run on {device}. Its devices here: {has}")
    module = importlib.import_module(ADAPTERS[adapter].plugin or f".{ADAPTERS[adapter].engine}.driver", __package__)
    if not hasattr(module, "Driver"):
        raise BrokenAdapter(f"{module.__name__} must define Driver, a subclass of layerdiff.backend.Backend")
    if mode not in (modes := getattr(module, "MODES", ADAPTERS[adapter].modes)):
        raise ValueError(f"{adapter} has no mode {mode!r}; it has {', '.join(modes)}")
    driver: Driver = module.Driver(mode) if ADAPTERS[adapter].plugin else module.Driver(mode, device)
    if "keras" in ADAPTERS[adapter].folders:
        driver = importlib.import_module(".keras.driver", __package__).Driver(driver, ADAPTERS[adapter].engine)
    return driver


def _marks(adapter: str) -> list[tuple[Route | Unbound, ...]]:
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
    return [marks_in(Path(__file__).parent / folder, f"{__package__}.{folder}") for folder in folders]


@cache
def _routes(adapter: str) -> dict[tuple[str, str], Route]:
    found: dict[tuple[str, str], Route] = {}
    engine = ADAPTERS[adapter].engine
    for marks in _marks(adapter):
        served = {route.op for route in found.values() if not route.partial}
        for mark in marks:
            if isinstance(mark, Route) and mark.op not in served and engine in (mark.backends or (engine,)):
                found[mark.op, mark.api] = mark
    return found
