"""Modes, devices, mixed precision and inference: what must not depend on how a function is run."""

import json

import pytest

import layerdiff
from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.causes import Cause
from layerdiff.repro.attempts import try_on
from layerdiff.repro.script import bug_script
from layerdiff.targets.names import baselines, parse_target
from layerdiff.targets.subject import Subject, Twin

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def faults(case, here, there):
    """What is said of `here`, if `there` is its eager twin."""
    driver = load_driver("torch", "eager")
    eager = Twin(Cause.MODE, parse_target("torch"), lambda call: driver.observe(there, call, refusals=True), "all")
    subject = Subject(parse_target("torch:compiled"), "f", lambda call: driver.observe(here, call), (eager,))
    (attempt,) = try_on(FilledCase(OPS[case.op], case), [subject])
    return [(fault.kind, fault.mismatch.major, fault.message) for fault in attempt.faults if fault.kind != "stability"]


def promoting(x, target, *others, **options):
    return ((x - target) ** 2).mean()


def narrowing(x, target, *others, **options):
    return promoting(x, target).to(x.dtype)


def refusing(x, target, *others, **options):
    raise RuntimeError("no")


@pytest.mark.parametrize(
    ("here", "there", "kind", "words"),
    [
        (promoting, refusing, "error", "gives a float64 result, but in eager mode raises RuntimeError: no (mode)"),
        (refusing, promoting, "error", "raises RuntimeError: no, but in eager mode gives a float64 result (mode)"),
        (promoting, narrowing, "dtype", "got float64, but float32 in eager mode (mode)"),
    ],
)
def test_mixed_dtypes_must_be_treated_alike_in_both_modes(make_case, here, there, kind, words):
    case = make_case("mse_loss", x=[1, 2], target=[0, 4], dtypes={"target": "float64"})
    ((found, major, message),) = faults(case, here, there)
    assert (found, major) == (kind, True)
    assert words in message
    assert not faults(case, here, here)


def test_a_value_that_differs_between_modes_shows_both(make_case):
    case = make_case("relu", x=[3] * 8, gradients=False)
    ((_, major, message),) = faults(case, lambda x: 2 * x, torch.relu)
    assert major
    assert "got 6.0, want 3.0" in message
    assert "gives 3.0 in eager mode" in message
    ((_, major, message),) = faults(case, torch.relu, lambda x: 2 * x)
    assert major
    assert "got 3.0, but 6.0 in eager mode" in message
    ((_, major, _),) = faults(case, torch.relu, lambda x: 1.0001 * x.relu())
    assert not major


@pytest.mark.parametrize(
    ("target", "plainer"),
    [
        ("torch", {}),
        ("jax", {"mode": "jax:eager"}),
        ("torch:cuda:compiled", {"mode": "torch:cuda", "device": "torch:compiled"}),
        ("torch-no-simd", {"kernels": "torch"}),
    ],
)
def test_a_twin_is_plainer_in_one_respect(target, plainer):
    assert {cause: record.name for cause, record in baselines(parse_target(target)).items()} == plainer


def test_a_weak_type_that_leaks_out_is_found():
    jax = pytest.importorskip("jax")

    def hard_sigmoid(x):
        return jax.numpy.where(x > 0, 1.0, 0.0)

    result = layerdiff.check(hard_sigmoid, "hard_sigmoid", framework="jax", dtypes="float32", cases=4, gradients=False)
    assert ("stability", "major") in {(f.kind, f.severity) for f in result.findings if f.cause == "weak type"}


def test_state_that_changes_its_dtype_is_found():
    def batch_norm(x, running_mean, running_var):
        mean, variance = running_mean.to(x.dtype), running_var.to(x.dtype)
        return F.batch_norm(x, mean, variance), mean, variance

    result = layerdiff.check(
        batch_norm, "batch_norm", framework="torch", dtypes=["f64", "f32"], cases=120, gradients=False
    )
    (witness,) = (
        w for f in result.findings if f.dtype == "float64" for w in f.causes if w.cause == "state changes dtype"
    )
    assert "went in as float32 and came out as float64" in witness.message


def test_a_function_that_fails_under_autocast_is_told_so():
    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(weight)
            return F.linear(x, weight)

        @staticmethod
        def backward(ctx, dy):
            return dy @ ctx.saved_tensors[0], None

    given = {"framework": "torch", "dtypes": ["f32", "bf16"], "cases": 60, "gradients": "x", "shapes": (2, 3)}
    for require, severity in (((), "minor"), ("autocast", "major")):
        result = layerdiff.check(Linear.apply, "linear", require=require, **given)
        assert {(f.kind, f.severity) for f in result.findings if f.cause == "mixed precision"} == {("error", severity)}


def test_the_script_of_an_inference_finding_fails(make_case):
    """In torch 2.13.0, huber_loss runs in the dtype of x, and is inferred in the promoted one."""
    if not torch.__version__.startswith("2.13.0"):
        pytest.skip("the defect is known in torch 2.13.0")
    case = make_case("huber_loss", "bfloat16", x=[0.5], target=[1], dtypes={"target": "float32"}, gradients=False)
    api = "torch.nn.functional.huber_loss"
    binding, driver = load_bindings("torch")["huber_loss", api], load_driver("torch", "eager")
    subject = Subject(parse_target("torch"), api, lambda call: driver.observe(binding, call, refusals=True))
    filled = FilledCase(OPS[case.op], case)
    variables = {}
    with pytest.raises(AssertionError):
        exec(bug_script(filled, try_on(filled, [subject])), variables)
    assert (variables["inferred"], variables["want"]) == ("float32[]", "bfloat16[]")


@pytest.mark.parametrize("target", ["torch:mps", "jax:mps"])
def test_a_device_that_is_not_there_exits_3_and_lists_those_that_are(cli, target):
    if torch.backends.mps.is_available():
        pytest.skip("this machine has an mps device")
    done = cli("run", "--target", target, "--op", "relu")
    assert done.returncode == 3
    assert "cpu" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr


def test_a_missing_device_is_bad_input_to_a_check():
    with pytest.raises(ValueError, match="cpu"):
        layerdiff.check(abs, "relu", framework="jax:mps")


def test_a_reference_on_a_missing_gpu_exits_3(cli):
    done = cli("run", "--target", "torch", "--op", "relu", "--reference-device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3
    assert "a GPU reference needs" in done.stderr


def test_another_set_of_kernels_is_a_target(cli, tmp_path):
    done = cli("run", "--target", "torch-no-simd", "--op", "relu", "--cases", 8, "--dtype", "f32", "--out", "run")
    assert done.returncode == 0, done.stdout + done.stderr
    (target,) = json.loads((tmp_path / "run" / "findings.json").read_text())["run"]["targets"]
    assert (target["name"], target["adapter"]) == ("torch-no-simd", "torch")
    assert target["env"] == {"ATEN_CPU_CAPABILITY": "default"}
