"""The jax driver's higher derivatives, mixed precision and inference, and the scripts that show them."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor, Type
from layerdiff.adapters.chain import bound
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.scripts.wanted import RETRACE, Wanted

from .derivatives import DERIVATIVES, PRODUCT, along, assert_derives_the_product, program, shown

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = Tensor(np.array([[0.5, -1.5, 2.0]] * 2, "float32"), "float32")
FORWARD = Call("op", "api", {"x": X}, {}, infer=True)
BOTH = replace(FORWARD, differentiate=("x",), cotangents=(X,))


def observe(function, call, mode="compiled", **keywords):
    return load_driver("jax", mode).observe(function, call, **keywords)


def run(call, wanted):
    variables = {}
    exec(program("jax", call, wanted), variables)
    return variables


def with_backward(backward):
    function = jax.custom_vjp(lambda x: 2 * x)
    function.defvjp(lambda x: (2 * x, None), lambda _, dy: (backward(dy),))
    return function


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_higher_derivatives(mode):
    assert_derives_the_product(load_driver("jax", mode))


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_a_derivative_of_outputs_that_do_not_fit(derivative):
    seen = observe(lambda x, weight, index: (x[0], weight, index, x), along(PRODUCT, derivative))
    assert (seen.status, len(seen.outputs), seen.gradients, seen.second) == ("ok", 4, {}, None)


@pytest.mark.parametrize("function", [with_backward(lambda dy: 2 * dy), lambda x: jax.pure_callback(np.sin, x, x)])
def test_a_missing_forward_mode_is_unsupported(function):
    seen = observe(function, along(BOTH, "jvp"))
    assert (seen.status, seen.stage, seen.refused) == ("unsupported", "jvp", True)


def test_a_tangent_of_the_wrong_dtype_shows():
    function = jax.custom_jvp(lambda x: 2 * x)
    function.defjvp(lambda xs, ts: (2 * xs[0], 2 * ts[0].astype("float16")))
    seen = observe(function, along(BOTH, "jvp"))
    assert (seen.status, seen.stage) == ("raised", "jvp") or seen.tangents[0].dtype == "float16"


def test_optax_has_no_forward_mode_at_a_masked_logit():
    optax = pytest.importorskip("optax")
    if optax.__version__ != "0.2.9":
        pytest.skip("seen in optax 0.2.9")
    call = Call("op", "api", {"x": Tensor(np.array([0, 0, -np.inf], "float32"), "float32")}, {}, ("x",))
    seen = observe(lambda x: optax.losses.safe_softmax_cross_entropy(x, jnp.eye(3)[0]), along(call, "jvp"))
    assert np.isfinite(seen.outputs[0].values)
    assert np.isnan(seen.tangents[0].values)


def test_inference_reuses_the_trace_and_shows_weak_types():
    traces = []
    seen = observe(
        lambda x: traces.append(x) or (x, jnp.asarray(1.0)), replace(BOTH, cotangents=(X, None)), refusals=True
    )
    (inference,) = seen.inferences
    assert inference.outputs == (Type("float32", (2, 3)), Type("float32", (), weak=True))
    assert (inference.gradients, len(traces)) == ({"x": Type("float32", (2, 3))}, 1)


def test_inference_can_differ_from_an_eager_call():
    seen = observe(lambda x: x.astype("float16") if isinstance(x, jax.core.Tracer) else x, FORWARD, "eager")
    assert (seen.outputs[0].dtype, seen.inferences[0].outputs[0].dtype) == ("float32", "float16")


def test_inference_fails_at_its_own_stage():
    seen = observe(lambda x: x if x.sum() > 0 else -x, BOTH, "auto")
    assert (seen.status, seen.inferences[0].status, seen.inferences[0].stage) == ("ok", "raised", "forward")
    (inference,) = observe(with_backward(lambda dy: 1 / 0), BOTH).inferences
    assert (inference.status, inference.stage, len(inference.outputs)) == ("raised", "gradient", 1)


_sine = jax.jit(lambda x: jnp.sin(x))
_apply = jax.jit(lambda x, f: f(x), static_argnums=1)
STEADY = {
    "jit": _sine,
    "static argument": lambda x: _apply(x, jnp.sin),
    "scan": lambda x: jax.lax.scan(lambda carry, row: (carry + row, _sine(row)), x[0], x)[1],
    "cond": lambda x: jax.lax.cond(x.sum() > 0, lambda: _sine(x), lambda: x),
    "custom_vjp": lambda x: with_backward(_sine)(x),
    "transformed": lambda x: jax.vmap(jax.grad(jax.checkpoint(lambda row: _sine(row).sum())))(x),
}
RETRACING = {
    "new jit": lambda x: jax.jit(lambda y: 2 * y)(x),
    "new static argument": lambda x: _apply(x, lambda y: 2 * y),
    "in a branch": lambda x: jax.lax.cond(x.sum() > 0, lambda: jax.jit(lambda y: 2 * y)(x), lambda: x),
}


@pytest.mark.parametrize("name", STEADY | RETRACING)
def test_a_second_trace_of_a_users_jit_shows(name):
    assert bool(observe((STEADY | RETRACING)[name], FORWARD, "auto").retraced) == (name in RETRACING)


def test_a_binding_may_trace_again():
    assert not observe(RETRACING["new jit"], FORWARD, refusals=True).retraced


def test_mixed_precision_reaches_the_layer_its_script_and_its_inference(target):
    call = replace(target("jax").call("linear", "float32"), infer=True)
    assert target("jax").observe(call).outputs[0].dtype == "float32"
    call = replace(call, compute="bfloat16")
    seen = target("jax").observe(call)
    assert (seen.outputs[0].dtype, seen.inferences[0].outputs[0].dtype) == ("bfloat16", "bfloat16")
    assert {dx.dtype for dx in seen.gradients.values() if dx} == {"float32"}
    assert 'dtype="bfloat16"' in program("jax", call, Wanted("forward", 0))
    np.testing.assert_array_equal(run(call, Wanted("forward", 0, "compiled"))["got"], seen.outputs[0].values)
    for wanted, want in (
        (Wanted("forward", 0), seen.inferences[0].outputs[0]),
        (Wanted("gradient", "weight"), seen.inferences[0].gradients["weight"]),
    ):
        got = run(call, replace(wanted, probe="jax.eval_shape"))
        assert Type(got["got_dtype"], got["got_shape"], got["got_weak"]) == want
    assert run(call, Wanted("forward", 0, probe=RETRACE))["retraced"] is False


@pytest.mark.parametrize("function", [jnp.sin, lambda x: 1 / 0])
def test_mixed_precision_is_unsupported_where_nothing_reads_it(function):
    assert observe(function, replace(BOTH, compute="float16")).status == "unsupported"


def test_one_link_of_a_chain_may_read_the_compute_dtype(target):
    tensors = {"x": X, "weight_2": X, "bias_2": None}
    call = Call("relu>linear", "jax.nn.relu>flax.nnx.Linear", tensors, {}, compute="float16")
    assert observe(bound(target("jax").bindings, call), call).outputs[0].dtype == "float16"


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_scripts_of_higher_derivatives(target, derivative):
    call = target("jax").call("lstm_cell", "float32", present=("h0", "c0"))
    call = along(replace(call, differentiate=("x", "c0"), cotangents=(call.cotangents[0], None)), derivative)
    wanted, want = shown(call, target("jax").observe(call), "c0")
    np.testing.assert_allclose(run(call, replace(wanted, mode="compiled"))["got"], want.values, 1e-4, 1e-6)
