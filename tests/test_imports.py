"""Which folder may import which, read from the source so that an import inside a function counts too."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "reference": set(),
    "cases": {"reference"},
    "adapters": set(),
    "reports": set(),
    "harness": {"reference", "cases", "adapters", "reports"},
}
# package -> the folders of adapters/ that may import it
FRAMEWORKS = {
    "torch": {"torch"},
    "jax": {"jax"},
    "jaxlib": {"jax"},
    "flax": {"jax"},
    "optax": {"jax"},
    "tensorflow": {"tensorflow"},
    "keras": {"keras"},
    "mlx": {"mlx"},
}


def imports(path, source):
    """Each imported name in full, and whether it was written relatively."""
    folder, *inner = path.parent.parts
    package = ".".join(["layerdiff", *([] if folder == "harness" else [folder]), *inner])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names = [argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant)]
            yield from ((importlib.util.resolve_name(name, package), name.startswith(".")) for name in names)


def is_allowed(path, name, relative):
    folder = path.parts[0]
    top, second, *_ = (*name.split("."), "")
    if top in FRAMEWORKS:
        return folder == "adapters" and path.parts[1] in FRAMEWORKS[top]
    if top == "layerdiff":
        target = second if second in MAY_IMPORT else "harness"
        # A worker starts from adapters/ alone, in a Python that may not have layerdiff.
        return target in {folder, *MAY_IMPORT[folder]} and (relative or folder != "adapters")
    if folder == "adapters" and len(path.parts) == 2:  # nor anything else but NumPy and its framework
        return top == "numpy" or top in sys.stdlib_module_names
    return top not in MAY_IMPORT  # a folder's bare name is another package once installed


def violations(path, source):
    return [
        f"{path} imports {name}" for name, relative in imports(path, source) if not is_allowed(path, name, relative)
    ]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    files = sorted((ROOT / folder).rglob("*.py"))
    assert files
    assert [line for file in files for line in violations(file.relative_to(ROOT), file.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("reference/a.py", "from ..cases import ids"),
        ("reference/a.py", "from .. import reports"),
        ("reference/a.py", "def f():\n    import torch.nn"),
        ("cases/__init__.py", "from layerdiff.judge import judge"),
        ("cases/a.py", "import layerdiff"),
        ("cases/a.py", "import reference"),
        ("reports/a.py", "import layerdiff.adapters.call"),
        ("adapters/a.py", "import jax"),
        ("adapters/a.py", "import scipy"),
        ("adapters/a.py", "from layerdiff.adapters import call"),
        ("adapters/jax/a.py", "from torch import nn"),
        ("adapters/jax/a.py", "from ...reference import relu"),
        ("harness/a.py", "importlib.import_module('tensorflow')"),
    ],
)
def test_a_forbidden_import_is_seen(path, source):
    assert len(violations(Path(path), source)) == 1


def test_importing_layerdiff_loads_nothing_heavy(tmp_path):
    command = [sys.executable, "-c", "import sys, layerdiff; print(*sys.modules)"]
    modules = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert "layerdiff" in modules
    assert {name.partition(".")[0] for name in modules} & {
        "numpy",
        "scipy",
        "pandas",
        "hypothesis",
        *FRAMEWORKS,
    } == set()
