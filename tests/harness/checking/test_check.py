"""`check` on real torch, jax and TensorFlow functions: what it finds, and what it leaves alone."""

import functools
import random
import re

import numpy as np
import pytest

import layerdiff
from layerdiff.cases.model import ids

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def check(function, op, **more):
    return layerdiff.check(function, op, **{"framework": "torch", "dtypes": "float32", "cases": 60} | more)


def majors(result):
    return [finding for finding in result.findings if finding.severity == "major"]


def rms_norm_with_wrong_eps(x):
    return F.rms_norm(x, x.shape[-1:], eps=1e-3)


def test_a_sound_kernel_passes_in_every_dtype():
    result = layerdiff.assert_matches(torch.relu, "ReLU", framework="PyTorch", cases=80)
    assert (result.findings, result.agreed) == ([], result.cases)
    assert 80 < result.cases < 160  # the models' sizes come on top
    assert result.dtypes == ("float64", "float32", "bfloat16", "float16")


def test_a_failure_names_the_convention_and_its_last_line_replays_it():
    with pytest.raises(AssertionError) as failure:
        layerdiff.assert_matches(rms_norm_with_wrong_eps, "rms_norm", framework="torch", dtypes=["fp32"], cases=60)
    text = str(failure.value)
    assert "value  major  torch  rms_norm  float32  forward" in text
    assert "matches with eps = 0.001" in text
    replayed = eval(re.search(r"layerdiff\.check\(.*\)", text)[0])
    assert replayed.cases == 1
    assert not replayed


def test_the_other_form_of_gelu_is_named():
    result = check(lambda x: F.gelu(x, approximate="tanh"), "gelu")
    assert {w.convention for f in majors(result) for w in f.causes} == {"matches the tanh form"}


def test_a_case_shrinks_to_what_the_fault_needs():
    def bad_tail(x):
        y = x.relu()
        return y if not x.ndim or x.shape[-1] < 17 else torch.cat([y[..., :16], 2 * y[..., 16:]], -1)

    sizes = [ids.decode(f.case).tensors["x"].size for f in majors(check(bad_tail, "relu", cases=150))]
    assert sizes
    assert all(17 <= size <= 32 for size in sizes)
    assert {ids.decode(f.case).tensors["x"].size for f in majors(check(torch.tanh, "sigmoid"))} == {1}


def test_the_dtype_that_a_custom_backward_returns_is_seen():
    class Elu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, alpha):
            ctx.slope = torch.where(x > 0, 1, alpha * x.double().exp())
            return F.elu(x, alpha)

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.slope, None

    result = check(Elu.apply, "elu")
    assert [(f.kind, f.stage, f.got, f.want) for f in majors(result)] == [("dtype", "gradient", "float64", "float32")]
    assert result.drawn == ("alpha",)


@pytest.mark.parametrize(
    ("function", "kind", "cause"),
    [
        (lambda x: x.relu() if x.is_contiguous() else x.abs(), "stability", "memory layout"),
        (lambda x: x.detach().relu(), "value", "missing gradient"),
        (lambda x: x.relu() * (1 + torch.rand(()) / 8), "stability", "not repeatable"),
        (lambda x: x.relu() + 0 * x.exp(), "stability", "overflow"),
        (lambda x: x.relu() if x.ndim != 3 else x[9], "error", "exception"),
    ],
)
def test_each_fault_gets_its_cause(function, kind, cause):
    assert (kind, cause) in {(f.kind, w.cause) for f in majors(check(function, "relu")) for w in f.causes}


def test_a_kernel_that_writes_to_its_input_is_found():
    result = check(lambda x: x.contiguous().relu_(), "relu", gradients=False)
    assert [f.cause for f in majors(result)] == ["input changed"]


def test_a_seed_repeats():
    first, again, other = (check(torch.tanh, "sigmoid", seed=seed) for seed in (3, 3, 4))
    assert first == again
    assert first.findings != other.findings


def test_global_state_is_left_as_it_was():
    def noisy(x):
        random.random(), np.random.rand(), torch.rand(1)
        return x.relu()

    def state():
        generators = random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]
        return generators, torch.get_rng_state().tolist(), torch.get_default_dtype(), torch.get_num_threads()

    before = state()
    with torch.no_grad():
        assert check(noisy, "relu", dtypes=None)
        assert not torch.is_grad_enabled()
    assert state() == before


def test_jax_custom_vjp_in_float64_leaves_x64_off():
    jax = pytest.importorskip("jax")

    @jax.custom_vjp
    def tanh(x):
        return jax.numpy.tanh(x)

    tanh.defvjp(lambda x: (tanh(x), tanh(x)), lambda y, dy: (dy * (1 - y),))
    result = check(tanh, "tanh", framework="jax", dtypes="float64")
    assert [(f.kind, f.stage) for f in majors(result)] == [("value", "gradient")]
    assert not jax.config.jax_enable_x64


def test_a_caller_with_x64_on_is_told_of_a_stray_float64():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        result = check(lambda x: jax.nn.relu(x) * np.float64(1), "relu", framework="jax", cases=4, gradients=False)
    assert [(f.kind, f.got) for f in majors(result)] == [("dtype", "float64")]


def test_jax_gelu_with_its_flag_bound():
    jax = pytest.importorskip("jax")
    assert check(functools.partial(jax.nn.gelu, approximate=False), "gelu", framework="jax", cases=8)


def test_a_pinned_option_changes_a_replayed_case():
    case = majors(check(rms_norm_with_wrong_eps, "rms_norm"))[0].case
    assert check(rms_norm_with_wrong_eps, "rms_norm", case=case, options={"eps": 1e-3})


def test_jax_disable_jit_gives_a_debugger_real_arrays():
    jax = pytest.importorskip("jax")
    seen = []
    with jax.disable_jit():
        check(lambda x: seen.append(x) or jax.nn.relu(x), "relu", framework="jax", cases=2, gradients=False)
    assert seen
    assert not any(isinstance(x, jax.core.Tracer) for x in seen)


@pytest.mark.parametrize(("factor", "wrong"), [(1, []), (2, ["gradient"])])
def test_tensorflow_custom_gradient_with_an_optional_tensor(factor, wrong):
    tf = pytest.importorskip("tensorflow")

    @tf.custom_gradient
    def linear(x, weight, bias):
        def backward(dy):
            return dy @ weight, tf.transpose(dy) @ x, factor * tf.reduce_sum(dy, 0)

        return x @ tf.transpose(weight) + bias, backward

    result = check(linear, "linear", framework="tensorflow", shapes=[(3, 4), (1, 9)])
    assert [f.stage for f in majors(result)] == wrong
