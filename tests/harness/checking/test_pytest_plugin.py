import re
import subprocess
import sys

import pytest

FAILING = """
import torch, layerdiff

def test_kernel():
    layerdiff.assert_matches(torch.tanh, "sigmoid", framework="torch", dtypes="float32", cases=10)
"""
UNUSED = """
import sys

def test_nothing_is_loaded():
    assert {name for name in sys.modules if name.startswith("layerdiff")} == {
        "layerdiff", "layerdiff.defaults", "layerdiff.pytest_plugin", "layerdiff.checking",
        "layerdiff.checking.crash_watch",
    }
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments):
        (tmp_path / "test_it.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_it_loads_nothing_when_unused(run):
    done = run(UNUSED)
    assert done.returncode == 0, done.stdout


def test_seed_and_effort_reach_a_check_whose_failure_reads_well(run):
    pytest.importorskip("torch")
    done = run(FAILING, "--layerdiff-seed=7", "--layerdiff-effort=0.5")
    assert done.returncode == 1
    assert int(re.search(r"in (\d+) cases \(seed 7\)", done.stdout)[1]) < 10
    assert "value  major  torch  sigmoid  float32  forward" in done.stdout
    assert 'layerdiff.check(tanh, "sigmoid", framework="torch", case="ld1-sigmoid-' in done.stdout
    assert "checking.py" not in done.stdout


def test_a_bad_effort_is_refused(run):
    assert "must be a number above 0" in run(UNUSED, "--layerdiff-effort=0").stderr
