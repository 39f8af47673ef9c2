"""What an adapter declares of its framework. Reading it imports no framework."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..capabilities import Capabilities, Compiles


@dataclass(frozen=True)
class Override:
    """A setting that the adapter makes in order to keep float64. What is lost without it is a minor finding."""

    variable: str
    default: str
    apis: str  # how the names begin of those that it bears on
    words: str


@dataclass(frozen=True)
class Exporter:
    """How another adapter's bindings reach this one. Each gives a route, named like `api(the binding's api)`."""

    adapter: str
    api: str
    needs: tuple[str, ...]  # the packages without which there are no such routes
    compiles: Compiles  # what an export costs, in place of what the mode declares


@dataclass(frozen=True)
class KernelRules:
    """What `check` must know of a function that a user has written in the framework."""

    mode: str = ""  # the driver's, if it is not the adapter's default
    tensors_by_position: bool = False  # whether a tensor that is passed by keyword would get no gradient
    autocast: bool = False  # whether mixed precision acts on a function from outside
    global_generator: bool = True  # False if a function that takes no seed must draw the same on every call
    always_compiled: bool = False  # whether users compile as a rule, so that a function must be traceable
    ignores_custom_gradient: tuple[str, ...] = ()  # under "jvp" or "vmap", where the author can write no rule
    advice: tuple[tuple[str, str], ...] = ()  # how an exception's type begins, and what to do about it
    packages: tuple[str, ...] = ()  # whose classes its tensors and modules are of
    objects: str = ""  # the class that reads those, if NumPy cannot
    recorder: str = ""  # the function that records a user's reference as a program
    sender: str = ""  # and the one by which that program's arrays get to a device


@dataclass(frozen=True)
class Adapter:
    """A framework: the driver that runs its calls, and the folders of its bindings.

    A class or function is named as `module:name`, from the adapters' own package, and is imported when it is needed.
    """

    name: str
    modules: tuple[str, ...]  # import names
    requirements: tuple[str, ...]  # pip names
    capabilities: Mapping[str, Capabilities] = field(compare=False)  # by mode. The first is the default.
    devices: tuple[str, ...] = ("cpu",)
    environment: Mapping[str, str] = field(default_factory=dict, compare=False)  # set in its workers
    extras: Mapping[str, str] = field(default_factory=dict, compare=False)  # its framework's in pip, by device
    device_variable: str = ""  # through which its workers tell the library their kind of device
    driver: str = ""
    wrapper: str = ""  # a class around that driver, for a library on top of the framework
    backend: str = ""  # the adapter whose framework does its arithmetic, if that is another
    folders: tuple[str, ...] = ()  # by default its name. A later folder serves only the ops that the earlier ones lack.
    libraries: tuple[str, ...] = ()  # the modules that only some bindings need
    companions: tuple[str, ...] = ()  # the other packages that do its arithmetic, where they are installed
    gpu_companions: tuple[str, ...] = ()  # and those that do so only on a GPU
    plugin: str = ""  # for another package's adapter, the module or package that holds its driver and bindings
    language: str = "python"  # of its worker, and so the key that names its interpreter in the configuration
    worker: str = ""  # the class that talks to a worker in another language
    script_writer: str = ""  # and the function that writes a whole bug-report script in it
    float8: bool = False  # whether its framework has float8_e4m3fn and float8_e5m2
    override: Override | None = None
    exporter: Exporter | None = None
    kernels: KernelRules = KernelRules()

    @property
    def modes(self) -> tuple[str, ...]:
        return tuple(self.capabilities)

    def exports(self, api: str) -> bool:
        """Whether the api is another adapter's, through the exporter."""
        return self.exporter is not None and api.startswith(f"{self.exporter.api}(")

    def environment_on(self, device: str) -> dict[str, str]:
        return {**self.environment, **({self.device_variable: device} if self.device_variable else {})}

    def packages_on(self, device: str) -> tuple[str, ...]:
        """The import names of all that may compute in its worker. For a plug-in, only its worker can tell the rest."""
        own = () if self.plugin else (*self.modules, *self.libraries, *self.companions)
        names = (*own, *(self.gpu_companions if device == "cuda" else ()), "numpy")
        return tuple(dict.fromkeys(name.partition(".")[0] for name in names))

    @property
    def engine(self) -> str:
        """The framework that does its arithmetic."""
        return self.backend or self.name
