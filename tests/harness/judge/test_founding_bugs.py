"""The kind of each bug of Flux.jl that layerdiff was made for, planted in a real framework and found by fuzzing."""

import json
import os
import subprocess
import sys

import pytest

import layerdiff
from layerdiff.cases.model import ids

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("few_sizes")
jnp, F = jax.numpy, torch.nn.functional


def found(result, **fields):
    """The one finding with these fields, and its shrunk case."""
    (finding,) = (f for f in result.findings if all(getattr(f, name) == value for name, value in fields.items()))
    return finding, ids.decode(finding.case)


def test_a_pullback_widens_the_dtype_and_the_pool_before_it_fails(planted):
    @jax.custom_vjp
    def selu(x):
        return jax.nn.selu(x)

    selu.defvjp(lambda x: (selu(x), x), lambda x, dy: (jax.vjp(jax.nn.selu, x)[1](dy)[0].astype(jnp.float32),))
    run = planted("jax", "compiled", selu=lambda x, **options: selu(x))
    result = run("max_pool2d>selu", "bfloat16", cases=8)
    finding, case = found(result, severity="major")
    assert (finding.op, finding.kind, finding.stage) == ("selu", "dtype", "gradient")
    assert (finding.got, finding.want) == ("float32", "bfloat16")
    assert case.tensors["x"].size <= 4


def test_a_gradient_is_wrongly_inferred_though_the_result_is_not():
    @torch.library.custom_op("planted::huber_slope", mutates_args=())
    def slope(error: torch.Tensor) -> torch.Tensor:
        return error.clamp(-1, 1)

    slope.register_fake(lambda error: torch.empty_like(error, dtype=torch.float64))

    class Huber(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, target):
            ctx.save_for_backward(x, target)
            return F.huber_loss(x, target)

        @staticmethod
        def backward(ctx, dy):
            x, target = ctx.saved_tensors
            dx = slope(x - target) * dy / x.numel()
            return dx, -dx

    result = layerdiff.check(Huber.apply, "huber_loss", framework="torch", dtypes="float32", cases=20)
    finding, case = found(result, severity="major")
    assert (finding.kind, finding.stage, finding.cause) == ("stability", "gradient", "wrongly inferred")
    assert (finding.got[:7], finding.want[:7]) == ("float64", "float32")
    assert case.tensors["x"].size == 1


def test_a_gradient_that_cannot_be_inferred_is_major_only_if_inference_is_required():
    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.relu()

        @staticmethod
        def backward(ctx, dy):
            positive = ctx.saved_tensors[0] > 0
            return dy if positive.all() else dy.where(positive, 0)

    for require, severity in (((), "minor"), ("inference", "major")):
        result = layerdiff.check(Relu.apply, "relu", framework="torch", dtypes="float32", cases=12, require=require)
        assert found(result, cause="cannot be inferred", stage="gradient")[0].severity == severity


def test_a_gradient_does_not_compile_and_is_wrong_where_the_op_is_flat():
    @jax.custom_vjp
    def hard_sigmoid(x):
        return jax.nn.hard_sigmoid(x)

    def backward(x, dy):
        return (dy / 6 if (abs(x) < 3).all() else jnp.where(abs(x) < 3, dy / 6, dy),)

    hard_sigmoid.defvjp(lambda x: (hard_sigmoid(x), x), backward)
    given = {"op": "hard_sigmoid", "dtypes": "float32", "cases": 12, "shapes": [(2,), (5, 3)]}
    finding, _ = found(layerdiff.check(hard_sigmoid, framework="jax:compiled", **given), severity="major")
    assert (finding.kind, finding.stage, finding.mode) == ("error", "gradient", "compiled")
    assert "TracerBoolConversionError" in finding.message
    assert finding.cause == "mode"
    assert "works in eager mode" in finding.message

    finding, case = found(layerdiff.check(hard_sigmoid, framework="jax:eager", **given), severity="major")
    assert (finding.kind, finding.stage, finding.want) == ("value", "gradient", 0)
    assert abs(case.tensors["x"].values()).max() >= 3


ON_TWO_DEVICES = """
import dataclasses, json
import jax, jax.numpy as jnp, layerdiff

def batch_norm(x, running_mean, running_var):
    mean, variance = (s.reshape((-1,) + (1,) * (x.ndim - 2)) for s in (running_mean, running_var))
    if x.dtype != mean.dtype:
        mean = jax.device_put(mean, jax.devices()[0])
    return (x - mean) / jnp.sqrt(variance + 1e-5)

result = layerdiff.check(batch_norm, "batch_norm", framework="jax", dtypes=["float64", "float32"], cases=20)
print(json.dumps([dataclasses.asdict(finding) for finding in result.findings if finding.severity == "major"]))
"""


def test_mixed_dtypes_work_on_one_device_and_raise_on_another(tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], env=environment, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    findings = json.loads(done.stdout)
    assert {(finding["kind"], finding["cause"]) for finding in findings} == {("error", "placement")}
    assert "on the first device gives a float64 result" in findings[0]["message"]
    case = ids.decode(findings[0]["case"])
    assert case.floats == {"float32", "float64"}
    assert case.placement != "first"
    assert case.tensors["x"].size <= 4


def test_inference_is_wrong_at_one_rank_only():
    @torch.library.custom_op("planted::project", mutates_args=())
    def project(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return F.linear(x, weight)

    @project.register_fake
    def _(x, weight):
        return x.new_empty((*x.shape[:-1], *weight.shape[:-1]), dtype=torch.float64 if x.ndim == 3 else x.dtype)

    def linear(x, weight):
        return project(x, weight)

    result = layerdiff.check(linear, "linear", framework="torch", dtypes="float32", cases=60, gradients=False)
    finding, case = found(result, severity="major")
    assert (finding.kind, finding.stage, finding.cause) == ("stability", "forward", "wrongly inferred")
    assert case.tensors["x"].shape == (1, 1, 1)
