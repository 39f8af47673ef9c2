"""Keras' mixed policies and symbolic calls, its layers under tf.function, and their scripts."""

import os
from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Type
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, load_driver
from layerdiff.adapters.keras.apis import PROBE
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.wanted import Wanted

from .derivatives import program

os.environ["KERAS_BACKEND"] = "tensorflow"
keras = pytest.importorskip("keras")


@pytest.fixture
def dense(target):
    return target("keras-tensorflow").call("linear", "float32", shapes=[{"x": (2, 3), "weight": (4, 3)}])


@pytest.fixture
def observe(target):
    """In one driver for each mode, so that its compiled programs are kept."""
    drivers = {mode: load_driver("keras-tensorflow", mode) for mode in ("eager", "compiled")}
    bindings = target("keras-tensorflow").bindings
    return lambda call, mode="eager": drivers[mode].observe(bindings[call.op, call.api], call, refusals=True)


def assert_is_mixed(seen, dense, compute):
    x, weight = (dense.tensors[name].values for name in ("x", "weight"))
    assert (seen.outputs[0].dtype, seen.gradients["weight"].dtype) == (compute, "float32")
    np.testing.assert_allclose(seen.outputs[0].values, x @ weight.T, atol=0.1)
    assert {inference.outputs for inference in seen.inferences} == {(Type(compute, (2, 4)),)}
    assert seen.inferences[-1].probe == PROBE


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_each_policy_has_its_own_program(observe, dense, mode):
    for compute in ("bfloat16", "float16", ""):
        assert_is_mixed(observe(replace(dense, compute=compute, infer=True), mode), dense, compute or "float32")
        assert keras.config.dtype_policy().name == "float32"


def test_a_policy_on_torch(dense):
    if not installed(ADAPTERS["keras-torch"]):
        pytest.skip("needs torch")
    with Worker("keras-torch", "eager") as worker:
        seen = worker.observe(replace(dense, compute="bfloat16", infer=True))
    assert_is_mixed(seen, dense, "bfloat16")
    assert len(seen.inferences) == 1


def test_running_statistics_stay_float32(observe, target):
    call = target("keras-tensorflow").call("batch_norm", "float32")
    seen = observe(replace(call, compute="float16", infer=True))
    for outputs in (seen.outputs, *(inference.outputs for inference in seen.inferences)):
        assert [y.dtype for y in outputs] == ["float16", "float32", "float32"]


def test_only_a_binding_with_a_layer_takes_a_policy(observe, target, dense):
    assert (
        observe(replace(target("keras-tensorflow").call("tanh", "float32"), compute="float16")).status == "unsupported"
    )
    users = target("keras-tensorflow").driver.observe(lambda x, weight, bias: x, replace(dense, compute="float16"))
    assert users.status == "unsupported"


def test_a_compiled_random_layer_repeats(observe, target):
    call = target("keras-tensorflow").call("dropout", "float32", shapes=[{"x": (8, 8)}])
    call = replace(call, options={"p": 0.5, "training": True, "seed": 1})
    first, second = (observe(call, "compiled").outputs[0].values for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert 0 < np.count_nonzero(first) < first.size


def test_no_variable_is_left_waiting(observe, dense):
    from keras.src.backend.common.global_state import get_global_attribute

    before = list(get_global_attribute("uninitialized_variables") or [])
    observe(replace(dense, infer=True))
    assert len(get_global_attribute("uninitialized_variables") or []) == len(before)


def test_the_symbolic_call_asks_the_layer(target, dense):
    class Mistaken(keras.layers.Identity):
        def compute_output_spec(self, x):
            return keras.KerasTensor((7,), "float16")

    def probe(function):
        seen = target("keras-tensorflow").driver.observe(function, replace(dense, infer=True), refusals=True)
        return seen.inferences[-1]

    assert probe(lambda x, weight, bias: Mistaken()(x)).outputs == (Type("float16", (7,)),)
    assert probe(lambda x, weight, bias: x[:1]).status == "unsupported"


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_scripts(observe, dense, mode):
    call = replace(dense, compute="bfloat16", infer=True)
    seen, variables = observe(call, mode), {}
    try:
        exec(program("keras-tensorflow", call, Wanted("gradient", "weight", mode)), variables)
        np.testing.assert_array_equal(variables["got"], seen.gradients["weight"].values)
        for inference in seen.inferences:
            exec(program("keras-tensorflow", call, Wanted("forward", 0, mode, probe=inference.probe)), variables)
            assert Type(variables["got_dtype"], variables["got_shape"]) == inference.outputs[0]
    finally:
        keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("inherited", [True, False])
def test_on_torch_the_device_is_the_targets_and_not_the_one_that_keras_prefers(dense, monkeypatch, inherited):
    if not installed(ADAPTERS["keras-torch"]):
        pytest.skip("needs keras and torch")
    preferred = {"KERAS_TORCH_DEVICE": "meta"}  # the only other device that every machine has
    monkeypatch.setenv(*next(iter(preferred.items())))
    with Worker("keras-torch", "eager", env={} if inherited else preferred) as worker:
        assert worker.start().switches["KERAS_TORCH_DEVICE"] == ("cpu" if inherited else "meta")
        seen = worker.observe(dense)
    assert (seen.status, seen.misplaced) == ("ok", ()), seen.message


def test_a_script_on_torch_names_its_device(dense):
    imports, body = call_source("keras-torch", replace(dense, placement="other"), Wanted("forward", 0, device="cuda"))
    assert 'os.environ["KERAS_TORCH_DEVICE"] = "cuda"' in imports
    assert "with keras.device(" in body
    compile(body, "script", "exec")
