"""The builds of real workers. They are of mlx, which starts fastest."""

import importlib.util
import shutil
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from layerdiff.adapters.call import Greeting
from layerdiff.targets import fingerprint
from layerdiff.targets.names import parse_target
from layerdiff.targets.workers import started

pytest.importorskip("mlx.core")

PATCH = "import os\nif os.environ.get('PLANTED') == 'yes':\n    import mlx.nn\n    mlx.nn.relu = abs\n"


def build(python="", **env):
    problems = []
    with started([replace(parse_target("mlx"), python=str(python), env=env)], problems) as targets:
        assert not problems
        assert len(targets[0].record.build) == 16
        return targets[0].record.build


@pytest.fixture(scope="module")
def plain():
    return build()


@pytest.fixture
def other(tmp_path):
    """Another interpreter that sees this one's packages, and the folder of its own."""
    venv.create(tmp_path / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    (packages / "ours.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    return tmp_path / "env/bin/python", packages


def copy_mlx(to):
    (folder,) = map(Path, importlib.util.find_spec("mlx").submodule_search_locations)
    for source in (folder, *folder.parent.glob("mlx*.libs")):
        shutil.copytree(source, to / source.name, copy_function=shutil.copy)
    return to / "mlx/nn/layers/activations.py"


def test_another_interpreter_with_unrelated_packages_has_the_same_build(plain, other, monkeypatch):
    python, packages = other
    (packages / "unrelated.py").write_text("")
    (packages / "_virtualenv.py").write_text("")
    (packages / "_virtualenv.pth").write_text("import _virtualenv")
    monkeypatch.setenv("UNRELATED", "1")
    assert build(python) == plain


def test_an_edit_in_place(other):
    python, packages = other
    file = copy_mlx(packages)
    before, source = build(python), file.read_text()
    file.write_text(f"{source}\nrelu = abs\n")
    assert build(python) != before
    file.write_text(source)
    assert build(python) == before


def test_a_copy_on_pythonpath_counts_by_its_content(plain, tmp_path):
    file = copy_mlx(tmp_path)
    assert build(PYTHONPATH=str(tmp_path)) == plain
    file.write_text(f"{file.read_text()}\nrelu = abs\n")
    assert build(PYTHONPATH=str(tmp_path)) != plain


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sitecustomize.py", "import planted"),
        ("sitecustomize.py", "import planted\nraise RuntimeError"),
        ("sitecustomize.py", "def later():\n    import planted"),
        ("planted.pth", "import planted"),
    ],
    ids=["sitecustomize", "raising", "late", "pth"],
)
def test_start_up_code_and_the_variables_that_it_names(plain, other, monkeypatch, name, text):
    python, packages = other
    (packages / name).write_text(text)
    (packages / "planted.py").write_text(PATCH)
    builds = [plain, build(python)]
    monkeypatch.setenv("UNRELATED", "1")
    assert build(python) == builds[-1]
    monkeypatch.setenv("PLANTED", "yes")
    builds.append(build(python))
    (packages / "planted.py").write_text(PATCH.replace("abs", "max"))
    assert len({*builds, build(python)}) == 4


def test_the_targets_settings(plain, monkeypatch):
    builds = {plain, build(ANYTHING="1"), build(ANYTHING="2")}
    monkeypatch.setenv("MKL_CBWR", "COMPATIBLE")
    assert len({*builds, build()}) == 4


def test_the_device_and_the_mode_count_and_the_name_does_not():
    greeting, record = Greeting(code={"torch": (__file__,)}), parse_target("torch")
    records = [record, replace(record, name="mine"), parse_target("torch:cuda"), parse_target("torch:compiled")]
    builds = [fingerprint.fingerprint(one, greeting, {}) for one in records]
    assert (builds[0] == builds[1], len(set(builds))) == (True, 3)


@pytest.mark.parametrize("code", [{}, {"torch": ("packages.zip/torch",)}])
def test_what_cannot_be_read_is_unknown(code):
    assert fingerprint.fingerprint(parse_target("torch"), Greeting(code=code), {}) == ""


def test_the_instruction_set(tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text("flags\t: fpu avx2 amx_bf16 hypervisor\nflags\t: fpu avx2 amx_bf16\n")
    monkeypatch.setattr(fingerprint, "CPU_INFO", tmp_path / "cpuinfo")
    assert fingerprint.instruction_set().split()[1:] == ["avx2", "amx_bf16"]
