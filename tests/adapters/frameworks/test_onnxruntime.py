"""What sets ONNX Runtime's adapter apart: models in place of calls, two kinds of route, and the optimiser as a mode."""

from dataclasses import replace

import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.chain import JOIN, bound
from layerdiff.adapters.discovery.registry import load_driver, routes
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.wanted import Wanted
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.targets.choice import apis
from layerdiff.targets.names import parse_target
from layerdiff.targets.workers import started

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
torch = pytest.importorskip("torch")

X = Tensor(np.array([[-1.5, 0.25, 2.0]], "float32"), "float32")
NODES, EXPORT = 0, -1


@pytest.fixture
def ort(target):
    return target("onnxruntime")


def typed(x, dtype):
    return Tensor(x.values.astype("float32" if dtype == "bfloat16" else dtype), dtype)


def scripted(call, mode="compiled"):
    imports, body = call_source("onnxruntime", call, Wanted("forward", 0, mode))
    variables = {name: x.values for name, x in call.tensors.items() if x}
    exec("\n".join([*imports, body]), variables)
    return variables


@pytest.mark.parametrize("route", [NODES, EXPORT])
def test_a_chain_is_one_model_that_only_the_compiled_mode_fuses(ort, route, monkeypatch, tmp_path):
    weight, bias = (
        Tensor(np.arange(6, dtype="float32").reshape(2, 3) - 2, "float32"),
        replace(X, values=X.values[0, :2]),
    )
    call = Call("linear>relu", apis(ort.name, "linear>relu")[route], {"x": X, "weight_1": weight, "bias_1": bias}, {})
    real, ran = onnxruntime.InferenceSession, []

    def watched(model, settings, providers):
        settings.optimized_model_filepath = str(tmp_path / "model.onnx")
        session = real(model, settings, providers)
        graph = onnx.load(tmp_path / "model.onnx").graph
        ran.append((len(graph.input), [node.op_type for node in graph.node]))
        return session

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    want = np.maximum(X.values @ weight.values.T + bias.values, 0).tolist()
    for mode in ("compiled", "eager"):
        (y,) = load_driver(ort.name, mode).observe(bound(ort.bindings, call), call).outputs
        assert y.values.tolist() == scripted(call, mode)["got"].tolist() == want
    assert ran[0] == ran[1] == (1, ["FusedGemm"])
    assert ran[2] == ran[3]
    assert ran[2][1][-1] == "Relu"


def test_a_chain_is_all_nodes_or_all_exported():
    def kinds(chain):
        return {frozenset(link.startswith("torch.") for link in api.split(JOIN)) for api in apis("onnxruntime", chain)}

    assert kinds("linear>relu") == {frozenset([False]), frozenset([True])}
    assert kinds("linear>tanh_shrink") == {frozenset([True])}
    assert kinds("gelu_sigmoid>tanh_shrink") == set()


def test_every_op_of_torch_is_exported_and_only_that_route_counts_as_dear():
    assert all(any("torch.onnx.export(" in api for api in routes("onnxruntime")[op]) for op in routes("torch"))
    with started([parse_target("onnxruntime")], [], builds=False) as (one,):
        costs = [(subject.compiles, subject.baselines[0].compared) for subject in one.subjects("relu")]
        assert costs == [(False, "all"), (True, "refused")]
        assert not any("export" in note for note in one.notes())


def test_without_torch_there_are_only_nodes_and_a_note(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    record, problems = replace(parse_target("onnxruntime"), env={"PYTHONPATH": str(tmp_path)}), []
    with started([record], problems, builds=False) as (one,):
        (subject,) = one.subjects("relu")
        assert subject.run(Call("relu", subject.api, {"x": X}, {})).outputs[0].values.tolist() == [[0, 0.25, 2]]
        assert "Not tried on onnxruntime: exported models. To try them, install torch." in one.notes()
    assert problems == []


def test_a_missing_kernel_and_a_failed_export_are_limits(ort):
    seen = ort.observe(Call("softsign", "ai.onnx.Softsign", {"x": typed(X, "int32")}, {}))
    assert (seen.status, seen.refused) == ("unsupported", True)
    seen = ort.driver.observe(lambda x: torch.special.airy_ai(x), Call("relu", "own", {"x": X}, {}))
    assert seen.status == "unsupported"
    assert seen.message.startswith("torch cannot export it: ")
    assert "airy_ai" in seen.message


def test_the_limits_of_a_torch_binding_keep_their_words(ort):
    call = Call("pad_replicate", routes(ort.name)["pad_replicate"][EXPORT], {"x": X}, {"pad": (1, 1, 1, 1)})
    assert ort.observe(call).message == "it pads up to three axes, after one or two others"


def test_an_error_gives_the_reason_without_the_c_function(ort):
    options = {"size": 1, "alpha": -1.0, "beta": 1.0, "k": 1.0}
    seen = ort.observe(Call("local_response_norm", "ai.onnx.LRN", {"x": X}, options))
    assert seen.status == "raised"
    assert "alpha" in seen.message
    assert "onnxruntime::" not in seen.message


def test_an_option_that_float32_rounds_changes_the_answer_and_not_the_precision(ort):
    x, variance = (TensorSpec(shape, "float64", Recipe("pick", (0.1,))) for shape in ((1, 1), (1,)))
    tensors = {"x": x, "running_mean": replace(variance, recipe=Recipe("pick", (0.0,))), "running_var": variance}
    filled = FilledCase(OPS["batch_norm"], Case("batch_norm", tensors, {"eps": 0.1}, (), (None,) * 3))
    seen = ort.observe(filled.call("ai.onnx.BatchNormalization"))
    assert seen.outputs[0].values.item() == pytest.approx(0.1 / (0.1 + float(np.float32(0.1))) ** 0.5, rel=1e-14)
    assert verdict_of(filled, seen).outcome == "agreed"
    in_single = Tensor(seen.outputs[0].values.astype("float32").astype("float64"), "float64")
    assert verdict_of(filled, replace(seen, outputs=(in_single, *seen.outputs[1:]))).major


def test_an_exported_node_with_float32_steps_has_that_precision(ort):
    call = Call("gelu_tanh", routes(ort.name)["gelu_tanh"][EXPORT], {"x": typed(X, "float64")}, {})
    assert ort.observe(call).precision == "float32"


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int32"])
def test_a_dtype_survives_the_driver_and_the_script(ort, dtype):
    call = Call("transpose", "ai.onnx.Transpose", {"x": typed(X, dtype)}, {"dim0": 0, "dim1": 1})
    (y,), variables = ort.observe(call).outputs, scripted(call)
    assert y.dtype == variables["got_dtype"] == dtype
    assert y.values.tolist() == variables["got"].tolist() == call.tensors["x"].values.T.tolist()


def test_each_seed_has_its_own_draw(ort):
    ones = {"x": Tensor(np.ones(200, "float32"), "float32")}
    calls = [Call("dropout", "ai.onnx.Dropout", ones, {"p": 0.5, "training": True, "seed": n}) for n in (0, 1, 2, 0)]
    assert len({ort.observe(call).outputs[0].values.tobytes() for call in calls}) == 3


def test_check_exports_a_function_of_ones_own():
    given = {"op": "relu", "framework": "onnxruntime", "dtypes": "float32", "cases": 4, "shapes": [{"x": (2, 3)}]}
    assert layerdiff.check(lambda x: x.clamp(min=0), **given).agreed
    assert not layerdiff.check(lambda x: x.abs(), **given)
