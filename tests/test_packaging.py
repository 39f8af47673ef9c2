"""The package as users get it. import-linter, which `./dev lint` runs, keeps the order of the imports."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
FOLDERS = ("harness", "adapters", "cases", "reference", "reports")
# One module for each family of ops
CATALOGUES = (
    "cases/ops",
    "reference/ops",
    "reference/textbook",
    *(f"adapters/{name}" for name in ("torch", "jax", "tensorflow", "keras", "mlx", "onnxruntime", "flux")),
)


def python(*arguments, cwd, **env):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_listed():
    found = {
        ".".join(["layerdiff", *path.parent.relative_to(ROOT).parts]).replace(".harness", "")
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
    }
    found.add("layerdiff.shipped")  # it holds only the known file
    assert found == set(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"])


def test_no_folder_is_crowded():
    homes = {path.parent for folder in (*FOLDERS, "tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")}
    crowded = {home.relative_to(ROOT).as_posix() for home in homes if len(list(home.glob("*.py"))) > 20}
    assert crowded <= set(CATALOGUES)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_once_installed(tmp_path, source):
    pytest.importorskip("mlx")  # which starts fastest
    clone, site = tmp_path / "clone", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")
    if source == "git":
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
            subprocess.run(["git", *step], cwd=clone, check=True, capture_output=True)
        package = f"git+{clone.as_uri()}"
    else:
        python("-m", "pip", "wheel", *offline, clone, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", *offline, "--no-compile", "--target", site, package, cwd=tmp_path)
    shutil.rmtree(clone)
    where = "import layerdiff.adapters.flux as flux; print(flux.__file__)"
    flux = Path(python("-c", where, cwd=tmp_path, PYTHONPATH=str(site)).strip())
    assert flux.is_relative_to(site)
    assert flux.with_name("worker.jl").is_file()
    run = "run --target mlx --op relu --dtype float32 --cases 4 --out run"
    python("-m", "layerdiff", *run.split(), cwd=tmp_path, PYTHONPATH=str(site))
    assert "relu" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_importing_layerdiff_loads_nothing_heavy(tmp_path):
    modules = set(python("-c", "import sys, layerdiff; print(*sys.modules)", cwd=tmp_path).split())
    assert "layerdiff" in modules
    assert modules.isdisjoint(["numpy", "scipy", "pandas", "hypothesis", "torch", "jax", "tensorflow", "keras", "mlx"])


def test_check_needs_no_module_that_only_posix_has(tmp_path):
    pytest.importorskip("torch")
    program = """
import subprocess, sys, torch
sys.modules["fcntl"] = sys.modules["resource"] = None  # so that importing them fails
import layerdiff
print(bool(layerdiff.check(torch.relu, "relu", framework="torch", dtypes="float32", cases=4)))
"""
    assert python("-c", program, cwd=tmp_path).strip() == "True"


def test_no_usual_extra_displaces_a_build_for_the_gpu():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]

    def packages(extra):
        for requirement in map(Requirement, extras[extra]):
            if requirement.name == "layerdiff":
                yield from (name for inner in requirement.extras for name in packages(inner))
            else:
                yield requirement.name

    installed = {name for extra in ("all", "test") for name in packages(extra)}
    assert {"tensorflow", "cupy-cuda13x"} <= installed
    assert installed.isdisjoint({"tensorflow-cpu", "cupy-cuda12x"})
