"""Where the code is that computes in this worker: its framework's packages, and foreign code that may patch them."""

from __future__ import annotations

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import accumulate, islice, takewhile
from pathlib import Path

from ..discovery.adapter import Adapter
from ..discovery.registry import PACKAGE

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_CUSTOMIZERS = ("sitecustomize", "usercustomize")
# What installers, coverage tools and Linux distributions run at start-up: modules, and the lines of .pth files.
_TOOLS = r"_distutils_hack|_virtualenv|_\w*editable\w*|editables|apport_python_hook|coverage|pytest_cov"
_BOILERPLATE = re.compile(rf"\b({_TOOLS})\b|^import site; *site\.addsitedir\([^;]*$")
_WORD = re.compile(r"[\w.-]{1,100}")
_SMALL = 50  # source files. A larger package is a library, whose strings name variables such as HOME.

Places = dict[str, tuple[str, ...]]


def framework_code(adapter: Adapter, device: str) -> Places:
    """The folders of each package that is installed. It imports none of them."""
    return {name: places for name in adapter.packages_on(device) if (places := _places(find_spec(name)))}


def loaded_code(adapter: Adapter, device: str, before: Collection[str]) -> tuple[Places, tuple[str, ...]]:
    """The files and folders by name, or none if they cannot be told, and the strings in the foreign ones.

    `before` has the modules that were loaded before the adapter was.
    """
    try:
        return _surveyed(adapter, device, before)
    except Exception:  # foreign modules and finders may raise anything, which must not cost the target
        return {}, ()


def _surveyed(adapter: Adapter, device: str, before: Collection[str]) -> tuple[Places, tuple[str, ...]]:
    framework = framework_code(adapter, device)
    # A module goes to the end of sys.modules when its import ends, so start-up code comes before `site`.
    loaded = list(takewhile(lambda name: name != "site", list(sys.modules)))
    if adapter.plugin:
        loaded += [name for name in list(sys.modules) if name not in before]
    libraries = {name: _places(find_spec(name)) for name in _packages(loaded) if _is_foreign(name, framework)}
    scripts = dict(_customizers(framework))
    scripts |= {path.name: (str(path),) for path in _pth_files()}
    scripts |= dict(_shims(framework))
    if adapter.plugin:
        scripts[adapter.plugin] = _places(find_spec(adapter.plugin))
    code, words = {**libraries, **scripts, **framework}, set[str]()
    unread, followed = [path for places in scripts.values() for path in _sources(places)], set(scripts)
    while unread:
        path = unread.pop()
        imports, strings = _mentions(path)
        words |= strings
        data = (path.parent / word for word in strings if path.suffix != ".pth")
        code |= {f"{path.name} reads {file.name}": (str(file),) for file in data if file.is_file()}
        for name in imports - followed:  # some are imported only when a patched function is called
            followed.add(name)
            if _is_foreign(name, framework) and (places := _places(find_spec(name))):
                code[name] = places
                sources = list(islice(_sources(places), _SMALL + 1))
                unread += sources if len(sources) <= _SMALL else []
    return code, tuple(sorted(words))


def _places(spec: ModuleSpec | None) -> tuple[str, ...]:
    if spec is None:
        return ()
    if spec.origin and spec.submodule_search_locations is None:
        return (spec.origin,)
    # TensorFlow adds other packages' folders to its own search path.
    folders = [Path(spec.origin).parent] if spec.origin else list(map(Path, spec.submodule_search_locations or ()))
    # A wheel keeps the shared libraries that it bundles beside its package.
    bundled = (folder.with_name(f"{folder.name}{kind}.libs") for folder in folders for kind in ("", "_cpu", "_cuda"))
    return tuple(str(folder) for folder in (*folders, *bundled) if folder in folders or folder.is_dir())


def _packages(modules: Iterable[str]) -> set[str]:
    """The outermost package of each, short of a namespace that unrelated packages share."""
    found = set()
    for module in modules:
        for name in accumulate(module.split("."), "{}.{}".format):
            if (spec := getattr(sys.modules.get(name), "__spec__", None)) and spec.has_location:
                if name not in _CUSTOMIZERS and Path(spec.origin).parent != _STANDARD_LIBRARY:
                    found.add(name)
                break
    return found


def _is_foreign(name: str, framework: Places) -> bool:
    top = name.partition(".")[0]
    ours = top in ("layerdiff", PACKAGE, "__main__", "__mp_main__")
    return not (ours or top in framework or top in sys.stdlib_module_names or re.fullmatch(_TOOLS, top))


def _customizers(framework: Places) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Also one that raised halfway. That which Debian or Homebrew ships counts only if it names the framework."""
    for name in _CUSTOMIZERS:
        if places := _places(find_spec(name)):
            path = Path(places[0])
            if path.parent != _STANDARD_LIBRARY or any(found & set(framework) for found in _mentions(path)):
                yield name, places


def _pth_files() -> Iterator[Path]:
    for folder in filter(None, sys.path):
        for path in Path(folder).glob("*.pth") if Path(folder).name.endswith("-packages") else ():
            if not path.name.endswith(("-nspkg.pth", "easy-install.pth")) and _pth_code(path):
                yield path


def _pth_code(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return "\n".join(line for line in lines if re.match(r"import[ \t]", line) and not _BOILERPLATE.search(line))


def _shims(framework: Places) -> Iterator[tuple[str, tuple[str, ...]]]:
    """What comes first on PYTHONPATH under a package's name, and has since put the real package in its place."""
    entries = [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    for name, real in framework.items():
        spec = PathFinder.find_spec(name, entries)
        if spec and spec.origin and not Path(_places(spec)[0]).samefile(real[0]):
            yield f"{name} on PYTHONPATH", _places(spec)


def _sources(places: Iterable[str]) -> Iterator[Path]:
    for place in map(Path, places):
        yield from place.rglob("*.py") if place.is_dir() else [place] if place.suffix in (".py", ".pth") else []


def _mentions(path: Path) -> tuple[set[str], set[str]]:
    """The packages that a file imports, and those of its strings that could name a variable or a file."""
    imports, strings = set[str](), set[str]()
    for node in ast.walk(ast.parse(_pth_code(path) if path.suffix == ".pth" else path.read_bytes())):
        match node:
            case ast.Import(names):
                imports |= {alias.name.partition(".")[0] for alias in names}
            case ast.ImportFrom(str(module), level=0):
                imports.add(module.partition(".")[0])
            case ast.Constant(str(text)):  # it may be code for `exec`
                strings |= {text} if _WORD.fullmatch(text) else set(re.findall(r"""["'](\w+)["']""", text))
    return imports, strings
