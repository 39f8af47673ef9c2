"""Bug-report scripts, run for real."""

import ast
import itertools
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import ADAPTERS, installed, load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.source import tensor_source
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.run import TargetRecord
from layerdiff.repro.attempts import try_on
from layerdiff.repro.script import bug_script
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")


def script(case, function=None):
    """The script for torch's own route, about what `function` does in its place."""
    api, binding = next((api, f) for (op, api), f in load_bindings("torch").items() if op == case.op)
    driver = load_driver("torch", "eager")
    record = TargetRecord("torch", "torch", "cpu", ADAPTERS["torch"].modes[0])
    subject = Subject(record, api, lambda call: driver.observe(function or binding, call))
    filled = FilledCase(OPS[case.op], case)
    return bug_script(filled, try_on(filled, [subject]))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
@pytest.mark.parametrize("op", ["softmax", "embedding", "scaled_dot_product_attention"])
def test_the_source_of_a_tensor_gives_its_very_values(op, dtype):
    signatures = (s for s in stream(Request(OPS[op], dtype, "simd"), 0) if isinstance(s, Signature))
    for turn, signature in enumerate(itertools.islice(signatures, 22)):
        for spec in dress(signature, turn, turn).specs:
            scope, source = {"np": np}, "\n".join(tensor_source("x", spec, spec.values()))
            with np.errstate(over="ignore"):
                exec(source, scope)
            np.testing.assert_array_equal(scope["x"], spec.values(), strict=True)
            assert len(source) < 2500


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        ("2 * x.relu()", AssertionError),
        ("x.relu() + (x - x.detach())", AssertionError),
        ("x.relu() / (x > 0)", AssertionError),
        ("x.relu().double()", AssertionError),
        ("x.relu()[None]", AssertionError),
        ("x.relu() + 0 * x.detach().clone() + 0 * x.data.add_(1)", AssertionError),
        ("x.relu() * (1 + 1e-7 * torch.rand(x.shape)) + 1e-36 * torch.rand(x.shape)", AssertionError),
        ("x[9]", IndexError),
    ],
)
def test_a_script_fails_while_the_fault_is_there_and_passes_once_it_is_mended(make_case, wrong, fault):
    def faulty(x, **options):
        return eval(wrong)

    source = script(make_case("relu", x=[-1.5, 2]), faulty)
    exec(source, {})
    assert "F.relu(x)" in source
    with pytest.raises(fault):
        exec(source.replace("F.relu(x)", wrong), {})


def test_a_script_is_about_the_pass_that_its_case_was_kept_for(make_case):
    both, forward = (script(make_case("relu", x=[2], gradients=g), lambda x: 2 * x.relu()) for g in (True, False))
    assert 'print("dx[0]: got"' in both
    assert 'print("y[0]: got"' in forward


def test_a_script_sums_over_ties(make_case):
    def every_maximum(x, **options):
        return (x * (x == x.max())).sum().reshape(1, 1, 1) - 2

    source = script(make_case("max_pool2d", x=[[[2, 2], [1, 0]]], options={"kernel_size": 2}), every_maximum)
    scope = {}
    exec(source, scope)
    assert "summed over tied elements" in source
    assert scope["got"] == scope["want"] == 1


def test_the_script_of_a_mask_that_never_changes_fails_until_it_does(make_case):
    def fixed(x, p, **options):
        return x * (torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) > p) / (1 - p)

    x = TensorSpec((400,), "float32", Recipe("uniform", (1, 2)))
    case = Case("dropout", {"x": x}, {"p": 0.5, "seed": 3}, (), ())
    source = script(case, fixed)
    assert "same draw" in source
    exec(source, {})
    with pytest.raises(AssertionError):
        exec(source.replace("manual_seed(4)", "manual_seed(3)"), {})


def test_the_script_of_a_fault_that_needs_its_strides_fails(cli):
    if torch.__version__.partition("+")[0] != "2.13.0":
        pytest.skip("the defect is known in torch 2.13.0")
    case = "ld1-batch_norm-Q1GkY4RqJNgXcPOilVAiVCeaSNWgCCeoGBYA-NTpIMVCLMJDOjDNSD7Daxs4JkBEbC0Adh2HTA"
    done = cli("repro", case, "--target", "torch", "--script")
    assert done.returncode == 1
    with pytest.raises(AssertionError):
        exec(done.stdout, {})


def test_a_frameworks_text_stays_a_comment(make_case):
    def hostile(x):
        raise RuntimeError("coding: rot13\rimport evil\n'''\x00")

    tree = ast.parse(script(make_case("relu", x=[1]), hostile).encode())
    assert "evil" not in ast.dump(tree)


def test_a_case_without_cotangents_has_a_script(make_case):
    scope = {}
    exec(script(replace(make_case("tanh", x=[0.5]), differentiate=(), cotangents=())), scope)
    assert scope["want"] == pytest.approx(np.tanh(0.5))


@pytest.mark.parametrize(
    ("target", "known_in", "op", "dtype", "x", "shown"),
    [
        ("torch", "2.13.0", "hard_sigmoid", "float64", 1, "got 0.1666666716337204 want 0.16666666666666666"),
        ("jax", "0.10.2", "gelu_tanh", "float16", 300, "got nan want 1.0"),
        ("tensorflow", "2.22.0", "leaky_relu", "float64", -1, "got 0.009999999776482582 want 0.01"),
    ],
)
def test_scripts_of_live_defects_run_without_layerdiff(cli, make_case, target, known_in, op, dtype, x, shown):
    if pytest.importorskip(target).__version__.partition("+")[0] != known_in:
        pytest.skip(f"the defect is known in {target} {known_in}")
    done = cli("repro", ids.encode(make_case(op, dtype, x=[x])), "--target", target, "--script")
    assert (done.returncode, done.stderr) == (1, "")
    assert len(done.stdout.splitlines()) <= 32
    alone = "import sys; sys.modules['layerdiff'] = None\n" + done.stdout
    ran = subprocess.run([sys.executable, "-c", alone], capture_output=True, text=True, check=False)
    assert shown in ran.stdout
    assert "AssertionError" in ran.stderr


def test_float64_that_keras_loses_by_default_is_found_and_its_script_shows_it(cli, make_case, tmp_path):
    if not installed(ADAPTERS["keras-torch"]) or not version("keras").startswith("3.16."):
        pytest.skip("needs Keras 3.16 and torch")
    case = ids.encode(make_case("linear", "float64", x=[[0.1, 0.2]], weight=[[1.0, 3.0]], bias=[0.3], gradients=False))
    script = cli("repro", case, "--target", "keras-torch", "--script").stdout
    assert "got float32, want float64 (default settings" in script
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=False)
    assert "got float32 want float64" in done.stdout
