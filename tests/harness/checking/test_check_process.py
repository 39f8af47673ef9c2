"""A check shares the user's process: with its threads, its warnings, and a kernel that may bring it down."""

import os
import re
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

import layerdiff
from layerdiff.cases.model import ids

pytestmark = pytest.mark.usefixtures("few_sizes")

SMALL = {"dtypes": "float32", "cases": 40}
# MLX starts fastest. The kernel is wrong on wide input, so that only shrinking comes to a case of one element.
KERNEL = """
import ctypes, os, signal, time
import mlx.core as mx
import pytest
import layerdiff, layerdiff.checking.crash_watch

layerdiff.checking.crash_watch.PATIENCE = {patience}
wrong = []

def kernel(x):
    if x.size > 8:
        wrong.append(x.size)
    elif wrong and x.size == 1:
        {fault}
    return mx.tanh(x) + bool(wrong)

def test_kernel():
    layerdiff.check(kernel, "tanh", framework="mlx", dtypes="float32", cases=20)

if __name__ == "__main__":
    test_kernel()
"""
PYTEST = ("-m", "pytest", "-p", "no:cacheprovider")


def start(folder, fault, *runner, patience=600):
    pytest.importorskip("mlx")
    (folder / "test_kernel.py").write_text(KERNEL.format(fault=fault, patience=patience))
    return subprocess.Popen(
        [sys.executable, *runner, "test_kernel.py"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def named_case(text):
    return ids.decode(re.search(r'layerdiff\.check\(kernel, "tanh", framework="mlx", case="(ld1-[\w-]+)"\)', text)[1])


@pytest.mark.parametrize(
    ("fault", "runner", "event"),
    [
        ("os.killpg(0, signal.SIGKILL)", (), "died in a call of kernel"),
        ("ctypes.string_at(0)", PYTEST, "died in a call of kernel (test_kernel.py::test_kernel)"),
        ("os._exit(1)", (*PYTEST, "-n1", "--max-worker-restart=0"), "died in a call of kernel"),
        ("signal.raise_signal(signal.SIGINT)", PYTEST, "was interrupted"),
    ],
)
def test_the_case_that_ends_the_process_is_named(tmp_path, fault, runner, event):
    fault = f"signal.signal(signal.SIGINT, signal.default_int_handler); {fault}"
    with start(tmp_path, fault, *runner) as process:
        said = process.communicate()[0]
    assert event in said
    assert named_case(said.partition(event)[2]).tensors["x"].size == 1


def test_a_hang_that_holds_the_gil_is_named_while_it_lasts(tmp_path):
    with start(tmp_path, "ctypes.PyDLL(None).sleep(120)", patience=1) as process:
        try:
            notices = (next(process.stdout) for line in process.stdout if "may hang" in line)
            assert any(named_case(notice).tensors["x"].size == 1 for notice in notices)
            assert process.poll() is None
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_a_timeout_carries_the_line_that_replays_it_and_nothing_is_left_behind():
    torch = pytest.importorskip("torch")

    def kernel(x):
        if x.ndim == 2:
            pytest.fail("Timeout")  # as pytest-timeout does, from a signal handler
        return torch.relu(x)

    children = set(psutil.Process().children())
    with pytest.raises(pytest.fail.Exception) as first:
        layerdiff.check(kernel, "relu", framework="torch", **SMALL)
    with pytest.raises(pytest.fail.Exception) as replayed:
        eval(first.value.__notes__[0].splitlines()[-1])
    assert replayed.value.__notes__ == first.value.__notes__
    assert layerdiff.check(torch.relu, "relu", framework="torch", **SMALL)
    assert set(psutil.Process().children()) <= children


def test_checks_in_threads_give_what_they_give_alone():
    torch = pytest.importorskip("torch")
    kernels = {
        "relu": lambda x: torch.relu(x),
        "tanh": lambda x: torch.tanh(x),
        "dropout": lambda x, p: torch.nn.functional.dropout(x, p),
    }

    def check(op):
        return layerdiff.check(kernels[op], op, framework="torch", **SMALL)

    alone, state, interval = list(map(check, kernels)), torch.get_rng_state(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            together = list(pool.map(check, kernels))
    finally:
        sys.setswitchinterval(interval)
    assert all(together)
    assert list(map(str, together)) == list(map(str, alone))
    assert torch.equal(torch.get_rng_state(), state)


def test_assert_matches_warns_of_each_note_once_at_the_callers_line():
    torch = pytest.importorskip("torch")
    matches = partial(layerdiff.assert_matches, op="relu", framework="torch", **SMALL)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        assert not matches(lambda x: torch.relu(x)).notes
        result = matches(lambda x, slope=0: torch.relu(x), reference=lambda x: x * (x > 0))
    shown = [(str(warning.message), warning.filename) for warning in caught if warning.category is UserWarning]
    assert len(result.notes) == 2
    assert shown == [(note, __file__) for note in result.notes]
