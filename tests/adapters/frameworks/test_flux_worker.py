"""The Julia worker on a real Julia, with the plain functions in julia/ in place of NNlib and Zygote."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.client.worker import StartError
from layerdiff.adapters.discovery.registry import routes
from layerdiff.adapters.flux.client import JuliaWorker

pytestmark = pytest.mark.skipif(not shutil.which("julia"), reason="needs Julia")


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """With a `julia` that spares itself most compiling, which would be nearly all of these tests' time."""
    packages, folder = Path(__file__).with_name("julia"), tmp_path_factory.mktemp("julia")
    quick = shlex.join([shutil.which("julia"), "-O0", "--compile=min", "--compiled-modules=no"])
    (folder / "julia").write_text(f'#!/bin/sh\nexec {quick} "$@"\n')
    (folder / "julia").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}", "JULIA_LOAD_PATH": f"{packages}:@stdlib", "JULIA_PROJECT": ""}


@pytest.fixture(scope="module")
def worker(env):
    with JuliaWorker("flux", "eager", env=env) as worker:
        yield worker


def call(op, values=(-1, 2), dtype="float32", *, gradient=False, infer=False, **options):
    x = Tensor(np.array(values, "float32" if dtype == "bfloat16" else dtype), dtype)
    passes = (("x",), (Tensor(np.ones_like(x.values), dtype),)) if gradient else ()
    return Call(op, routes("flux")[op][0], {"x": x}, options, *passes, infer=infer)


def test_it_greets_with_what_it_found(worker):
    greeting = worker.start()
    assert list(greeting.versions) == ["NNlib", "Zygote", "julia"]
    assert (greeting.devices, greeting.switches["JULIA_NUM_THREADS"]) == (("cpu",), "1")


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float64", [[[0.1, -1, np.nan], [np.inf, 5e-324, -2]]]),
        ("float32", [[], []]),
        ("float32", 0.1),
        ("float16", [65504, 6e-8, -1]),
        ("int32", [-1, 2**31 - 1]),
    ],
)
def test_tensors_cross_exactly(worker, dtype, values):
    (y,) = worker.observe(call("relu", values, dtype)).outputs
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.values, np.maximum(np.array(values, dtype), 0), strict=True)


def test_dtypes_are_those_that_julia_gave(worker):
    assert worker.observe(call("softsign")).outputs[0].dtype == "float64"
    dx = worker.observe(call("relu", gradient=True)).gradients["x"]
    assert (dx.dtype, dx.values.tolist()) == ("float64", [0, 1])


@pytest.mark.parametrize(
    ("op", "values", "status", "stage"),
    [("relu", [1], "ok", "gradient"), ("relu6", [1], "raised", "forward"), ("relu", [[1]], "raised", "gradient")],
)
def test_the_result_and_the_gradient_must_be_inferred_as_concrete(worker, op, values, status, stage):
    (inference,) = worker.observe(call(op, values, gradient=True, infer=True)).inferences
    assert (inference.status, inference.stage, inference.caveat) == (status, stage, "")
    assert ("not concrete" in inference.message) == (status == "raised")


def test_what_the_project_lacks_is_unsupported(worker):
    lacking = {
        "this release has no NNlib.mish": call("mish"),
        "this release's NNlib.swish has no method for these arguments": call("silu"),
        "MethodError: no method matching swish(::Float16)": call("silu", dtype="float16"),
        "Flux is not installed": call("maxout", pieces=2, dim=0),
        "BFloat16s is not installed": call("relu", dtype="bfloat16"),
    }
    for reason, asked in lacking.items():
        seen = worker.observe(asked)
        assert (seen.status, seen.message) == ("unsupported", reason)


def test_an_exception_and_a_changed_input_are_seen(worker):
    seen = worker.observe(call("log_cosh"))
    assert (seen.status, seen.message) == ("raised", 'DomainError with -1.0: "σ" fails 😀')
    assert worker.observe(call("softmax", dim=0)).changed == ("x",)


def test_a_crash_and_a_hang_are_observations_and_a_slow_first_call_is_neither(worker, monkeypatch):
    seen = worker.observe(call("hard_tanh", min_val=-1, max_val=1))
    assert (seen.status, seen.message.partition(":")[0]) == ("crashed", "the worker died of SIGABRT")
    monkeypatch.setattr(worker, "_timeout", 0.2)
    monkeypatch.setattr(worker, "compile_timeout", 20)  # a hang is tried again in a new process, which waits so long
    assert worker.observe(call("lisht", [0.5])).status == "ok"
    assert worker.observe(call("lisht", [1000])).status == "hung"


def test_without_the_packages_it_says_what_to_install(env, tmp_path):
    empty = {**env, "JULIA_LOAD_PATH": "@:@stdlib", "JULIA_PROJECT": str(tmp_path)}
    with JuliaWorker("flux", "eager", env=empty) as worker, pytest.raises(StartError) as raised:
        worker.start()
    assert "has no NNlib or Zygote" in str(raised.value)
    assert str(raised.value).endswith(f"setup.jl {tmp_path}")


def test_a_run_finds_a_planted_fault_and_its_script_shows_it(env, tmp_path):
    env = env | {"PATH": os.environ["PATH"]}  # a run has large cases, on which compiling pays

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    layerdiff = (sys.executable, "-m", "layerdiff")
    run(*layerdiff, "run", "--target=flux", "--op=tanh", "--dtype=f32", "--cases=3", "--jobs=1", "--out=run")
    findings = json.loads((tmp_path / "run/findings.json").read_text())["findings"]
    assert {("value", "forward"), ("dtype", "gradient")} <= {(f["kind"], f["stage"]) for f in findings}
    case = next(f["case"] for f in findings if (f["kind"], f["stage"]) == ("value", "forward"))
    script = run(*layerdiff, "repro", case, "--target", "flux", "--script").stdout
    shown = run("julia", "--startup-file=no", "-e", script)
    assert "AssertionError: abs(got - want) <= allowed" in shown.stderr, script + shown.stderr
