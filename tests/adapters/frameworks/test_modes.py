"""torch with dynamic shapes, and TensorFlow's graphs without XLA."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable
from layerdiff.adapters.drivers.other_sizes import other_sizes
from layerdiff.adapters.scripts.wanted import Wanted
from layerdiff.reports.model.causes import Cause
from layerdiff.targets.names import baselines, parse_target

from .derivatives import along, program


def call_of(**shapes):
    rng = np.random.default_rng(0)
    tensors = {name: Tensor(rng.normal(size=shape).astype("float32"), "float32") for name, shape in shapes.items()}
    return Call("op", "api", tensors, {}, ("x",), (tensors["x"],))


@pytest.fixture
def dynamic(monkeypatch):
    """The driver, and for each graph that would have gone to Inductor, the shapes of x that it was run on."""
    pytest.importorskip("torch")
    runs = []

    def compiler(graph, *_, **__):
        runs.append(own := [])
        return lambda *given: own.append(next(tuple(x.shape) for x in given if hasattr(x, "shape"))) or graph(*given)

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", compiler)
    try:
        driver = load_driver("torch", "dynamic")
    except Unavailable as error:
        pytest.skip(str(error))
    with driver.preserved():
        yield driver, runs


def test_the_new_modes_have_eager_twins():
    twins = [baselines(parse_target(name)) for name in ("torch:dynamic", "tensorflow-onednn:graph")]
    assert [own[Cause.MODE].name for own in twins] == ["torch", "tensorflow-onednn"]
    assert twins[1][Cause.KERNELS].name == "tensorflow:graph"


def test_equal_lengths_change_together_and_constant_ones_stay():
    call = call_of(x=(1, 3, 40), weight=(6, 40), bias=(6,))
    assert other_sizes(call, lambda call: True) == {"x": (1, 9, 20), "weight": (12, 20), "bias": (12,)}
    assert other_sizes(call, lambda call: call.tensors["weight"].values.shape == (6, 40)) == {"x": (1, 9, 20)}
    assert other_sizes(call_of(x=(1, 0)), lambda call: True) == {}


def test_one_graph_serves_other_sizes_and_then_the_calls_own(dynamic):
    (driver, runs), call = dynamic, call_of(x=(3, 20))
    function, x = (lambda x: x.sin() / x.shape[0]), call.tensors["x"].values
    for _ in range(2):
        seen = driver.observe(function, call)
        np.testing.assert_allclose(seen.gradients["x"].values, x * np.cos(x) / 3, 1e-5)
        assert seen.compiled_at == {"x": (6, 10)}
    assert runs == [[(6, 10), (3, 20), (3, 20)]]


def test_a_failure_at_other_sizes_is_not_the_calls(dynamic):
    import torch

    def function(x):
        return x.sin()[x.shape[0] if torch.compiler.is_compiling() and x.shape[0] > 3 else 0].expand(x.shape)

    seen = dynamic[0].observe(function, call_of(x=(3, 4)))
    assert (seen.status, seen.compiled_at) == ("ok", {})


@pytest.mark.parametrize("stage", ["gradient", "jvp"])
def test_a_dynamic_script_compiles_at_the_drivers_other_sizes(target, dynamic, stage):
    import torch

    (driver, runs), call = dynamic, target("torch").call("rms_norm", "float32", shapes=[{"x": (3, 5)}])
    call = replace(call, tensors={**call.tensors, "x": replace(call.tensors["x"], layout="gapped")})
    call, item = (along(call, "jvp"), 0) if stage == "jvp" else (call, "x")
    seen = driver.observe(target("torch").bindings[call.op, call.api], call, refusals=True)
    assert seen.compiled_at == {"x": (6, 10)}
    with torch._dynamo.config.patch(specialize_int=False, specialize_float=False):
        exec(program("torch", call, Wanted(stage, item, "dynamic", compiled_at=seen.compiled_at)), variables := {})
    np.testing.assert_allclose(variables["got"], (seen.tangents or seen.gradients)[item].values, 1e-5, 1e-6)
    assert runs == [[(6, 10), (3, 5)]] * 2


def test_a_graph_is_traced_once_and_not_given_to_xla(target):
    tf, traces = pytest.importorskip("tensorflow"), []

    def function(x):
        traces.append(tf.executing_eagerly())
        return tf.ensure_shape(tf.numpy_function(np.sin, [x], x.dtype), x.shape)  # XLA has no kernel for it

    call, driver = replace(call_of(x=(2, 3)), differentiate=()), load_driver("tensorflow", "graph")
    for _ in range(2):
        np.testing.assert_allclose(driver.observe(function, call).outputs[0].values, np.sin(call.tensors["x"].values))
    assert traces == [False]
    assert load_driver("tensorflow", "compiled").observe(function, call).status == "raised"


@pytest.mark.parametrize("way", ["vmap_all axis=1", "vmap_gradients", "vmap_sums", "out", "inplace layout=sliced"])
def test_a_way_of_calling_is_compiled_whole(target, dynamic, way):
    (driver, runs), torch = dynamic, target("torch")
    call = torch.call("tanh", "float32", shapes=[{"x": (2, 3)}])
    seen = driver.observe(torch.bindings[call.op, call.api], replace(call, way=way, outputs=((2, 3),)), refusals=True)
    assert (seen.status, len(runs)) == ("ok", 1), seen.message
    plain = torch.observe(call)
    for name, dx in seen.gradients.items():
        np.testing.assert_allclose(dx.values, plain.gradients[name].values, 1e-5)
    np.testing.assert_allclose(seen.outputs[0].values, plain.outputs[0].values, 1e-5)
