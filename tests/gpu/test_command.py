"""`./dev gpu`, as far as it goes without a GPU."""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = runpy.run_path(str(ROOT / ".ci" / "gpu.py"))


def dev_gpu(*arguments, **env):
    environment = os.environ | {"PYTHON": sys.executable, "PYTEST_ADDOPTS": ""} | env
    return subprocess.run([ROOT / "dev", "gpu", *map(str, arguments)], env=environment, capture_output=True, text=True)


def test_without_a_gpu_it_says_what_lacks_one(tmp_path):
    done = dev_gpu("--out", tmp_path, CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout.count("cannot use a GPU"), list(tmp_path.iterdir())) == (3, 3, [])


def test_a_step_is_stopped_when_the_time_is_over(tmp_path):
    began = time.monotonic()
    status = COMMAND["perform"](["sleep", "600"], tmp_path / "log", began + 0.3)
    assert COMMAND["outcome"]("torch", status, tmp_path) == (False, "stopped, since the time ran out")
    assert time.monotonic() - began < 60


def test_a_step_that_skips_a_test_has_not_passed(tmp_path):
    pytest.importorskip("torch")
    command = [sys.executable, *COMMAND["arguments"]("triton", "cuda", "", tmp_path)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTEST_ADDOPTS": ""}
    status = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).returncode
    assert (status, COMMAND["outcome"]("triton", status, tmp_path)) == (
        0,
        (False, "0 tests passed, 0 failed, 1 skipped"),
    )


def test_every_file_with_a_gpu_test_is_in_a_step(tmp_path):
    words = {word for step in COMMAND["STEPS"] for word in COMMAND["arguments"](step, "cuda", "", tmp_path)}
    named = {ROOT / word.partition("::")[0] for word in words if word.startswith("tests/")}
    marked = {path for path in (ROOT / "tests").rglob("test_*.py") if "pytest.mark.gpu" in path.read_text("utf-8")}
    assert named == marked - {Path(__file__)}
