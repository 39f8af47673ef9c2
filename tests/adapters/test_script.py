"""A bug-report script gives what the driver saw."""

import ast
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Tensor
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, routes
from layerdiff.adapters.drivers.driver import forward_only
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.specialize import stored_names
from layerdiff.adapters.scripts.wanted import Wanted
from layerdiff.cases.model.case import LAYOUTS
from layerdiff.cases.model.ways import FORWARD_ONLY, WAYS, kind_of
from layerdiff.judge.judging import verdict_of
from upstream.catalogue import is_excused

ENGINES = ("torch", "jax", "tensorflow", "mlx")
ROUTES = [
    (adapter, op, api)
    for adapter in (*ENGINES, "keras-tensorflow", "onnxruntime")
    for op, apis in routes(adapter).items()
    for api in apis
    if not (adapter == "tensorflow" and api.startswith("keras."))
    if op in ("batch_norm", "dropout") or not ADAPTERS[adapter].exports(api)  # each is two slow exports
]


def script(adapter, mode, call, stage, item):
    imports, body = call_source(adapter, call, Wanted(stage, item, mode))
    tensors = dict(call.tensors)
    if stage == "gradient":
        tensors |= {f"dy{i}": dy for i, dy in enumerate(call.cotangents)}
    arrays = [f"{name} = np.array({x.values.tolist()}, '{x.values.dtype}')" for name, x in tensors.items() if x]
    return "\n".join([*imports, *arrays, body])


def assert_reproduces(target, call, observation, item, mode=None):
    stage = "gradient" if isinstance(item, str) else "forward"
    source, variables = script(target.name, mode or target.mode, call, stage, item), {}
    exec(source, variables)
    want = observation.gradients[item] if stage == "gradient" else observation.outputs[item]
    assert variables["got_dtype"] == want.dtype, source
    np.testing.assert_allclose(variables["got"], want.values.astype(float), 1e-5, 1e-6, strict=True, err_msg=source)
    return variables


@pytest.mark.xdist_group("routes")
@pytest.mark.parametrize(("adapter", "op", "api"), ROUTES)
def test_every_route_has_a_script(target, plain, adapter, op, api):
    observed = (
        (filled, target(adapter).observe(filled.call(api)))
        for dtype in ("float32", "float8_e4m3fn")
        for filled in plain(op, dtype)
    )
    filled, observation = next((filled, seen) for filled, seen in observed if seen.outputs)
    call = forward_only(filled.call(api)) if find_route(adapter, op, api).forward_only else filled.call(api)
    # A faulty backward pass may not even repeat, as when it gives uninitialised memory, which can look right.
    mismatches = verdict_of(filled, observation, care="quick").mismatches
    excused = is_excused(target(adapter).driver.versions(), adapter, op, api, "float32")
    faulty = excused or any(m.stage == "gradient" and m.major for m in mismatches)
    gradients = [name for name, dx in observation.gradients.items() if dx and not faulty]
    assert_reproduces(target(adapter), call, observation, gradients[-1] if gradients else 0)


@pytest.mark.parametrize("adapter", ENGINES)
def test_outputs_without_a_cotangent_are_left_out(target, adapter):
    call = target(adapter).call("lstm", "float32", present=("h0", "c0"))
    call = replace(call, differentiate=("x", "c0"), cotangents=(call.cotangents[0], None, call.cotangents[2]))
    assert_reproduces(target(adapter), call, target(adapter).observe(call), "c0", "eager")
    assert_reproduces(target(adapter), call, target(adapter).observe(call), 2, "eager")


@pytest.mark.parametrize("adapter", ENGINES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bit_tensors(target, adapter, dtype):
    call = target(adapter).call("silu", dtype)
    assert_reproduces(target(adapter), call, target(adapter).observe(call), "x")


@pytest.mark.parametrize("shape", [(2, 3, 2), (2, 1, 3), (1, 3, 1, 1), (2, 0, 3), (3,)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_torch_script_has_the_drivers_memory(target, layout, shape):
    torch = target("torch")
    values = np.broadcast_to(np.random.default_rng(0).normal(size=shape[1:]), shape).astype("float32")
    x = Tensor(values, "float32", layout)
    call = replace(torch.call("softmax", "float32"), tensors={"x": x}, cotangents=(x,), options={"dim": -1})
    given = []
    torch.driver.observe(lambda x, dim: given.append(x) or x, call)
    imports, body = call_source("torch", call, Wanted("gradient", "x"))
    exec("\n".join([*imports, body]), variables := {"x": values.copy(), "dy0": values.copy()})
    assert len({(t.stride(), t.storage_offset()) for t in (variables["x"], variables["dy0"], *given)}) == 1
    assert variables["x"].tolist() == values.tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_mlx_script_keeps_the_values_in_every_layout(target, layout):
    call = target("mlx").call("softmax", "float32", shapes=[{"x": (2, 3, 2)}])
    x = replace(call.tensors["x"], values=np.repeat(call.tensors["x"].values[:1], 2, axis=0), layout=layout)
    call = replace(call, tensors={"x": x}, cotangents=(x,))
    assert_reproduces(target("mlx"), call, target("mlx").observe(call), "x")
    assert ("as_strided" in script("mlx", "eager", call, "gradient", "x")) == (layout != "contiguous")


SPELT = {
    "no_grad": "",
    "backward_twice": "retain_graph|pullback.*\n.*pullback.*\n.*pullback|persistent",
    "inplace_output": "add_",
    "out": "out=out",
    "inplace": "inplace=True",
}


DETAILED = [
    "vmap axis=1 slices=17",
    "vmap_all axis=-1 slices=1",
    "vmap_gradients axis=1 slices=9",
    "vmap_sums axis=-1 slices=65",
    "out layout=gapped",
    "inplace layout=sliced",
]


@pytest.mark.parametrize("way", [*WAYS, *DETAILED])
@pytest.mark.parametrize("adapter", [*ENGINES, "keras-tensorflow"])
def test_a_script_makes_the_call_in_its_way(target, adapter, way):
    kind = kind_of(way)
    call = target(adapter).call("silu" if kind == "inplace" else "linear", "float32", shapes=[{"x": (2, 3)}])
    call = replace(call, way=way, outputs=(call.cotangents[0].values.shape,))
    if (seen := target(adapter).observe(call)).status == "unsupported":
        pytest.skip(f"{adapter} makes no such call")
    for item in (0, *seen.gradients):
        variables = assert_reproduces(target(adapter), call, seen, item)
    stage = "gradient" if seen.gradients else "forward"
    assert re.search(SPELT.get(kind, "vmap|vectorized_map"), script(adapter, "eager", call, stage, item))
    if adapter == "torch" and kind != "vmap_gradients":
        assert variables["y"].requires_grad == (kind not in FORWARD_ONLY)


def test_a_float64_jax_script_stands_alone(target):
    call = target("jax").call("tanh", "float64", shapes=[{"x": (2, 3)}])
    source = script("jax", "compiled", call, "gradient", "x") + "print(got_dtype, float(got[0, 0]))"
    printed = subprocess.run([sys.executable, "-I", "-c", source], capture_output=True, text=True, check=True).stdout
    assert "layerdiff" not in source
    dtype, got = printed.split()
    want = target("jax").observe(call).gradients["x"].values[0, 0]
    assert (dtype, float(got)) == ("float64", pytest.approx(want, rel=1e-14))  # only the script's code is optimised


def test_options_are_filled_in(target):
    call = target("torch").call("leaky_relu", "float64", options={"negative_slope": [0.25]})
    assert "y = F.leaky_relu(x, negative_slope=0.25)\n" in call_source("torch", call, Wanted("forward", 0))[1]


@pytest.mark.parametrize("adapter", [name for name in ADAPTERS if ADAPTERS[name].language == "python"])
def test_every_binding_can_be_inlined(adapter):
    for op, apis in routes(adapter).items():
        for route in (find_route(adapter, op, api) for api in apis):
            module = ast.parse(route.path.read_text(encoding="utf-8"))
            (function,) = (node for node in module.body if getattr(node, "name", None) == route.function)
            assert [node for node in ast.walk(function) if isinstance(node, ast.Return)] == [function.body[-1]], route
            assert not stored_names(function.body) & {tensor.arg for tensor in function.args.args}, route
