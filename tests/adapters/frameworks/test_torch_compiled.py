"""torch.compile in the driver. Inductor takes seconds a graph, so most tests stop short of it."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.binding import require
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable

torch = pytest.importorskip("torch")

INDUCTOR = "torch._inductor.compile_fx.compile_fx"


def call_of(size=3, layout="contiguous", **fields):
    x = Tensor(np.linspace(-1, 1, 2 * size, dtype="float32").reshape(2, size), "float32", layout)
    return replace(Call("op", "api", {"x": x}, {}, ("x",), (x,)), **fields)


@pytest.fixture
def driver():
    try:
        driver = load_driver("torch", "compiled")
    except Unavailable as error:
        pytest.skip(str(error))
    with driver.preserved():
        yield driver


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that would have gone to Inductor."""
    seen = []
    monkeypatch.setattr(INDUCTOR, lambda graph, *_, **__: seen.append(graph) or graph.forward)
    return seen


def broken(x):
    torch._dynamo.graph_break()
    return x.sin()


def test_inductor_compiles_both_passes(driver):
    # A product of matrices needs no generated C++, and Inductor hands it to mm's out= variant.
    call, counters = call_of(2), torch._dynamo.utils.counters
    seen = driver.observe(lambda x: x @ x, replace(call, differentiate=()))
    np.testing.assert_allclose(seen.outputs[0].values, call.tensors["x"].values @ call.tensors["x"].values, 1e-5)
    assert counters["inductor"]
    weight = torch.eye(2)
    np.testing.assert_allclose(
        driver.observe(lambda x: x @ weight, call).gradients["x"].values, call.cotangents[0].values
    )
    second = replace(call, derivative="reverse_over_reverse", tangents=call.tensors)
    assert "double backward" in driver.observe(lambda x: x @ weight, second).message


def test_each_signature_is_compiled_once(driver, graphs):
    calls = [call_of(), call_of(4), call_of(layout="transposed"), call_of(compute="bfloat16")]
    assert {driver.observe(torch.sin, call).status for call in calls * 2} == {"ok"}
    assert len(graphs) == len(calls)


def test_the_recompile_limit_is_neither_hit_nor_used_up(driver, graphs):
    with driver.preserved():
        assert {driver.observe(broken, call_of(size)).status for size in range(2, 12)} == {"ok"}
    assert len(graphs) == 10
    assert not torch._dynamo.eval_frame._debug_get_cache_entry_list(broken.__code__)


def test_a_signature_that_compiles_nothing_does_not_spoil_the_next(driver, graphs):
    def function(x):
        torch._dynamo.graph_break()
        return x if x.shape[1] == 2 else x.sin()

    assert [driver.observe(function, call_of(size)).status for size in (2, 3)] == ["unsupported", "ok"]


def test_a_failure_is_kept(driver, monkeypatch):
    tries = []
    monkeypatch.setattr(INDUCTOR, lambda graph, *_, **__: tries.append(graph) or 1 / 0)
    seen = [driver.observe(torch.sin, call_of(differentiate=())) for _ in range(2)]
    assert (seen[0].status, seen[0], len(tries)) == ("raised", seen[1], 1)


def test_a_failure_to_trace_starts_with_its_cause(driver, graphs):
    seen = driver.observe(lambda x: x @ x, call_of(differentiate=()))
    assert (seen.status, "FakeTensor" in seen.message, "Hint" in seen.message) == ("raised", False, False)


def test_a_binding_can_decline(driver, graphs):
    seen = driver.observe(lambda x: require(x.ndim == 1, "why") or x.sin(), call_of())
    assert (seen.status, seen.message) == ("unsupported", "why")


@pytest.mark.parametrize("op", ["lstm", "ctc_loss"])
def test_an_op_that_is_left_to_eager_mode_is_unsupported(driver, graphs, target, op):
    call = target("torch").call(op, "float32")
    seen = driver.observe(target("torch").bindings[op, call.api], call, refusals=True)
    assert (seen.status, "eager mode" in seen.message) == ("unsupported", True)


def test_a_parametrization_is_compiled_once(driver, graphs, target, plain):
    eager, api = target("torch"), "torch.nn.utils.parametrizations.weight_norm"
    calls = (filled.call(api) for filled in plain("weight_norm", "float32"))
    call = next(call for call in calls if eager.observe(call).status == "ok")
    seen = driver.observe(eager.bindings[call.op, api], replace(call, infer=True), refusals=True)
    assert (seen.status, seen.retraced, len(graphs)) == ("ok", "", 1)


def test_a_jvp_is_one_graph(driver, graphs):
    call = call_of(derivative="jvp", tangents=call_of().tensors, cotangents=())
    x = call.tensors["x"].values
    np.testing.assert_allclose(driver.observe(torch.sin, call).tangents[0].values, np.cos(x) * x, 1e-5)
    assert (len(graphs), driver.observe(broken, call).status) == (1, "unsupported")


def test_a_jvp_that_raises_does_not_spoil_the_next(driver, graphs):
    call, beyond = call_of(derivative="jvp", tangents=call_of().tensors, cotangents=()), torch.tensor([9])
    assert [driver.observe(f, call).status for f in (lambda x: x[beyond], torch.sin)] == ["raised", "ok"]


@pytest.mark.parametrize("mode", ["eager", "compiled"])
@pytest.mark.parametrize("step", [0, 1])
def test_a_second_compilation_shows(driver, graphs, mode, step):
    state = {"calls": 2}

    def function(x):
        state["calls"] += step
        return x * state["calls"]

    if mode == "eager":
        driver, function = load_driver("torch", mode), torch.compile(function, backend="eager", dynamic=False)
    seen = driver.observe(function, call_of(infer=True))
    assert (bool(seen.retraced), seen.inferences[0].status) == (bool(step), "ok")


def test_a_missing_compiler_is_the_machines_problem():
    from torch._inductor import config

    with (
        config.patch({"cpp.cxx": (None, "/nonexistent")}),
        pytest.raises(Unavailable, match=r"/nonexistent.*install g"),
    ):
        load_driver("torch", "compiled")
