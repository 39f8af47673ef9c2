"""A function that follows another definition is told which."""

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def named(function, op, dtypes="float32", **more):
    """The convention of each major finding's witnesses, or else their cause."""
    result = layerdiff.check(function, op, framework="torch", dtypes=dtypes, cases=20, **more)
    return {w.convention or w.cause for f in result.findings if f.severity == "major" for w in f.causes}


def rms_norm(x, weight, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_one_plus_weight_with_float32_inside(dtype):
    def gemma(x, weight):
        return rms_norm(x.float(), 1 + weight.float()).to(x.dtype)

    assert named(gemma, "rms_norm", dtype) - {"float32 precision"} == {"matches with 1 + weight"}


def test_one_plus_weight_in_another_norm_and_with_another_eps():
    def norm(x, weight, bias):
        return F.layer_norm(x, x.shape[-1:], 1 + weight, bias, 1e-3)

    assert named(norm, "layer_norm") == {"matches with 1 + weight, and with eps = 0.001"}


def test_another_offset_is_a_wrong_formula():
    assert named(lambda x, weight: rms_norm(x, 1.25 + weight), "rms_norm") == {"wrong formula"}


def test_one_plus_weight_against_the_users_own_reference():
    found = named(lambda x, gamma: x.sin() * (1 + gamma), "wave", reference=lambda x, gamma: np.sin(x) * gamma)
    assert found == {"matches with 1 + gamma"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_one_plus_weight_against_a_function_of_the_framework(dtype):
    def gemma(x, weight):
        return rms_norm(x.float(), 1 + weight.float()).to(x.dtype)

    x = torch.randn(5, 16, generator=torch.Generator().manual_seed(0)).to(dtype)
    result = layerdiff.check(gemma, against=rms_norm, inputs=(x[1:], x[0]), cases=20)
    majors = (f for f in result.findings if f.severity == "major")
    assert {w.convention or w.cause for f in majors for w in f.causes} == {"matches with 1 + weight"}


def tanh_form(x):
    return F.gelu(x, approximate="tanh")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, weight_1: F.gelu(rms_norm(x, 1 + weight_1)), "link 1, rms_norm, matches with 1 + weight"),
        (lambda x, weight_1: F.gelu(rms_norm(x, weight_1, 1e-3)), "link 1, rms_norm, matches with eps = 0.001"),
        (lambda x, weight_1: tanh_form(rms_norm(x, weight_1)), "link 2, gelu, matches the tanh form"),
        (
            lambda x, weight_1: tanh_form(rms_norm(x, 1 + weight_1)),
            "link 1, rms_norm, matches with 1 + weight, and link 2, gelu, matches the tanh form",
        ),
    ],
)
def test_a_chain_names_the_link(function, words):
    assert named(function, "rms_norm>gelu") == {words}
