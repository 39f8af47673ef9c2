"""A torch script gives what the driver saw, on every axis."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Type
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.wanted import RETRACE, Wanted

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def without_inductor(monkeypatch):
    """Dynamo alone is quick. The settings that a script changes are put back."""
    from torch._functorch import config

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", lambda graph, *_, **__: graph.forward)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", True)
    # monkeypatch would undo its change by deleting the setting.
    with config.patch({name: getattr(config, name) for name in ["backward_pass_autocast"] if hasattr(config, name)}):
        yield


def execute(call, wanted):
    imports, body = call_source("torch", call, wanted)
    tensors = {**call.tensors, **{f"dy{i}": dy for i, dy in enumerate(call.cotangents)}}
    tensors |= {f"t_{name}": t for name, t in call.tangents.items()}
    variables = {name: tensor.values.copy() for name, tensor in tensors.items() if tensor}
    exec("\n".join([*imports, body]), variables)
    return variables


def assert_gives(call, wanted, want):
    variables = execute(call, wanted)
    assert variables["got_dtype"] == want.dtype
    np.testing.assert_allclose(variables["got"], want.values, 1e-5, 1e-6)


def derived(call, derivative):
    tangents = {
        name: replace(x, values=np.cos(x.values)) for name, x in call.tensors.items() if name in call.differentiate
    }
    return replace(call, derivative=derivative, tangents=tangents, cotangents=call.cotangents * (derivative != "jvp"))


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_jvp(target, mode):
    call = derived(target("torch").call("layer_norm", "float32", present=("weight",)), "jvp")
    assert_gives(call, Wanted("jvp", 0, mode), target("torch").observe(call).tangents[0])


@pytest.mark.parametrize("derivative", ["reverse_over_reverse", "forward_over_reverse", "forward_over_forward"])
@pytest.mark.parametrize("op", ["softmax", "linear", "rnn"])
def test_second_order(target, op, derivative):
    call = target("torch").call(op, "float32")
    call = derived(replace(call, differentiate=tuple(name for name, x in call.tensors.items() if x)), derivative)
    assert_gives(call, Wanted("second_order", "x"), target("torch").observe(call).second["x"])


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_autocast(target, mode):
    call = replace(target("torch").call("linear", "float32"), compute="bfloat16")
    seen = target("torch").observe(call)
    assert_gives(call, Wanted("forward", 0, mode), seen.outputs[0])
    assert_gives(call, Wanted("gradient", "weight", mode), seen.gradients["weight"])


@pytest.mark.parametrize("layout", ["contiguous", "sliced"])
def test_probes(target, layout):
    call = replace(target("torch").call("linear", "float16"), infer=True)
    call = replace(call, tensors={**call.tensors, "x": replace(call.tensors["x"], layout=layout)})
    fake, meta = target("torch").observe(call).inferences
    for inference in (fake, meta):
        for stage, item, want in [("forward", 0, inference.outputs[0]), ("gradient", "x", inference.gradients["x"])]:
            variables = execute(call, Wanted(stage, item, probe=inference.probe))
            assert Type(variables["got_dtype"], variables["got_shape"], variables["got_weak"]) == want
            assert variables["x"].untyped_storage().device.type == "meta"


def test_retrace(target):
    variables = execute(target("torch").call("tanh", "float32"), Wanted("forward", 0, "compiled", probe=RETRACE))
    assert (variables["graphs"] > 0, variables["retraced"]) == (True, False)


def test_onednn(target):
    execute(target("torch").call("tanh", "float32"), Wanted("forward", 0, env={"LAYERDIFF_ONEDNN": "0"}))
    assert not torch.backends.mkldnn.enabled


def test_a_gpu_script_names_its_device(target):
    call = replace(target("torch").call("tanh", "float32"), placement="other")
    body = call_source("torch", call, Wanted("gradient", "x", device="cuda"))[1]
    compile(body, "script", "exec")
    assert (body.count("device=torch.cuda.device_count() - 1"), "allow_tf32 = False" in body) == (2, True)
