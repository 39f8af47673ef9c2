"""A TensorFlow script gives what the driver saw, on every axis."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Type
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.scripts.wanted import RETRACE, Wanted

from .derivatives import DERIVATIVES, along, program

# After a script, which splits the CPU as a worker does: where each mode puts an honest and a pinned result.
PLACEMENTS = """
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver

def pinned(x):
    with tf.device("CPU:0"):
        return x * x

x = Tensor(np.ones(2, "float32"), "float32")
call = Call("op", "api", {"x": x}, {}, ("x",), (x,), placement="sharded")
eager, compiled = load_driver("tensorflow", "eager"), load_driver("tensorflow", "compiled")
print(got_place, *eager.devices())
for driver, function in [(eager, tf.sin), (compiled, tf.sin), (eager, lambda x: pinned(x) + 1), (eager, pinned)]:
    seen = driver.observe(function, call)
    print(seen.status, *(f"{m.item} {m.got} {m.want}" for m in seen.misplaced))
"""


def execute(call, wanted):
    variables = {}
    exec(program("tensorflow", call, wanted), variables)
    return variables


@pytest.mark.parametrize("mode", ["eager", "compiled", "graph"])
@pytest.mark.parametrize("derivative", ["", *DERIVATIVES])
@pytest.mark.parametrize("op", ["tanh", "batched_matmul"])
def test_derivatives(target, op, derivative, mode):
    call = target("tensorflow").call(op, "float32")
    call = along(call, derivative) if derivative else call
    seen = load_driver("tensorflow", mode).observe(target("tensorflow").bindings[op, call.api], call, refusals=True)
    item = 0 if derivative == "jvp" else call.differentiate[-1]
    want = (seen.tangents or seen.second or seen.gradients)[item]
    variables = execute(call, Wanted(call.stage, item, mode))
    assert variables["got_dtype"] == want.dtype
    assert ("passes" in variables) == (mode != "eager")
    np.testing.assert_allclose(variables["got"], want.values, 1e-5, 1e-6)


def test_probes(target):
    call = target("tensorflow").call("softmax", "float16")
    (inference,) = target("tensorflow").observe(replace(call, infer=True)).inferences
    for stage, item, want in [("forward", 0, inference.outputs[0]), ("gradient", "x", inference.gradients["x"])]:
        variables = execute(call, Wanted(stage, item, probe=inference.probe))
        assert Type(variables["got_dtype"], variables["got_shape"], variables["got_weak"]) == want
    assert not execute(call, Wanted("forward", 0, probe=RETRACE))["retraced"]


def test_another_device(target):
    call = replace(target("tensorflow").call("tanh", "float32"), placement="other")
    source = program("tensorflow", call, Wanted("gradient", "x", "compiled")) + PLACEMENTS
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, env=environment)
    assert done.stdout.splitlines() == ["CPU:1 CPU:0 CPU:1", "ok", "ok", "ok", "ok 0 CPU:0 CPU:1"], done.stderr
