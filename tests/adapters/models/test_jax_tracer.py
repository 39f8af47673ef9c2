"""The tracer of jax models: names, values, gradients and dtypes, and that it leaves everything as it was."""

import dataclasses
import sys
import traceback
from functools import partial

import numpy as np
import pytest

from layerdiff.adapters.call import Call
from layerdiff.models.layers import layers_of
from layerdiff.models.opening import open_model

jax = pytest.importorskip("jax")
nnx, linen, jnp = pytest.importorskip("flax.nnx"), pytest.importorskip("flax.linen"), jax.numpy

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 3, 4)).astype("float32")
W = RANDOM.standard_normal((4, 4)).astype("float32")
DENSE = {"kernel": jnp.asarray(W), "bias": jnp.asarray(W[0])}
close = partial(np.testing.assert_allclose, rtol=2e-5, atol=2e-5)


def traced(model, inputs=X, dtype="float32", **options):
    return open_model(model, inputs).model.run(dtype, backward=True, **options)


def output(trace, name=""):
    return trace.values[trace.outputs[name]].read()


def gradients(trace, name=""):
    """Of half the output's squared norm, by the names of inputs and parameters."""
    trace.pull({trace.outputs[name]: output(trace, name)})
    return {trace.values[n].name: read() for n, read in trace.cotangents.items() if trace.values[n].name}


def roles(trace):
    return {value.name: value.role for value in trace.values if value.name}


def dtypes(trace):
    """Of each module's results."""
    found = {}
    for layer in layers_of(trace):
        found.setdefault(layer.name, set()).update(trace.values[n].dtype for n in layer.outputs)
    return found


def assert_as_jax(function, x=X):
    with traced(function, x) as trace:
        y, pullback = jax.vjp(function, jnp.asarray(x))
        close(output(trace), y)
        close(gradients(trace)["x"], pullback(y)[0])
        return [one.name for one in trace.operations]


def linear(**options):
    return nnx.Linear(4, 4, kernel_init=lambda *_: jnp.asarray(W), rngs=nnx.Rngs(0), **options)


class Net(nnx.Module):
    def __init__(self):
        self.first = linear()
        self.inner = nnx.Sequential(nnx.BatchNorm(4, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(1)))

    def __call__(self, x):
        return self.first(self.inner(self.first(x)))


class Stack(linen.Module):
    head: object = None

    @linen.compact
    def __call__(self, x):
        x = linen.BatchNorm(use_running_average=True)(linen.Dense(4)(x))
        return linen.Dense(4, dtype=self.head)(x)


STATISTICS = {"BatchNorm_0": {"mean": jnp.asarray(W[1]), "var": jnp.asarray(W[2] ** 2 + 1)}}
PARAMETERS = {"Dense_0": DENSE, "BatchNorm_0": {"scale": DENSE["bias"], "bias": DENSE["bias"]}, "Dense_1": DENSE}
VARIABLES = {"params": PARAMETERS, "batch_stats": STATISTICS}


def test_an_nnx_model_has_its_names_results_and_gradients_and_is_left_alone():
    net = Net()
    before = jax.tree.leaves(nnx.state(net))
    with traced(net) as trace:
        got, y = gradients(trace), output(trace)
        layers = layers_of(trace)
        visits = {one.scope[-1] for one in trace.operations}
        assert roles(trace)["inner.layers.0.mean"] == "state"
        assert (roles(trace)["first.kernel"], roles(trace)["x"]) == ("parameter", "input")
    assert [layer.name for layer in layers] == ["first", "inner.layers.0", "inner.layers.1", "first"]
    assert [visit.name for visit in visits].count("first") == 2
    assert all(a is b for a, b in zip(before, jax.tree.leaves(nnx.state(net)), strict=True))
    close(y, nnx.clone(net)(X))
    want, dx = nnx.jit(nnx.grad(lambda net, x: (net(x) ** 2).sum() / 2, argnums=(0, 1)))(net, X)
    close(got["first.kernel"], want["first"]["kernel"][...], atol=1e-3)
    close(got["x"], dx, atol=1e-3)


def test_every_layer_can_be_run_by_the_driver_and_recorded_even_a_dropout():
    opened = open_model(Net(), X)
    with opened.model.run("float32", backward=False) as trace:
        for layer in layers_of(trace):
            call = Call("op", "api", {f"x{n}": trace.values[n].tensor() for n in layer.inputs}, {})
            close(opened.driver.observe(layer.function, call).outputs[0].values, trace.values[layer.outputs[0]].read())
            assert opened.record(layer.function, call).steps
            assert not layer.random


def test_every_dtype_draws_the_numbers_of_the_models_own():
    def noisy(x):
        return x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)

    model = open_model(noisy, jnp.asarray(X)).model
    for dtype in ("float64", "float32"):
        with model.run(dtype, backward=False) as trace:
            assert not jax.config.jax_enable_x64
            assert trace.values[trace.outputs[""]].dtype == dtype
            close(output(trace), noisy(X))


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (Stack().bind(VARIABLES), X),
        (lambda x: Stack().apply(VARIABLES, x), X),
        (partial(Stack().apply, VARIABLES), X),
        (jax.jit(lambda x, v=VARIABLES: Stack().apply(v, x)), X),
        (Stack().apply, (VARIABLES, X)),
    ],
)
def test_linen_variables_are_found_and_cast_wherever_they_are(model, inputs):
    with traced(model, inputs, "bfloat16") as trace:
        assert dtypes(trace) == {name: {"bfloat16"} for name in PARAMETERS}
        assert (roles(trace)["Dense_0.kernel"], roles(trace)["BatchNorm_0.var"]) == ("parameter", "state")
        close(output(trace), Stack().apply(VARIABLES, X), rtol=0.05, atol=0.2)


def test_an_unbound_linen_module_gets_the_variables_of_a_fixed_seed():
    layer = linen.Dense(4)
    with traced(layer) as trace:
        close(output(trace), layer.apply(layer.init(jax.random.key(0), X), X))


def test_weights_that_functions_and_objects_hold_are_parameters():
    class Holder:
        def __init__(self):
            self.weights = [jnp.asarray(W)]

        def apply(self, x):
            return x @ self.weights[0]

    holder, layer = Holder(), linear()
    with traced(lambda x: layer(holder.apply(jnp.tanh(x @ W))), dtype="float16") as trace:
        assert {value.dtype for value in trace.values} == {"float16"}
        assert set(gradients(trace)) == {"x", "W", "holder.weights.0", "layer.kernel", "layer.bias"}
        assert "layer" in dtypes(trace)
    assert holder.weights[0].dtype == layer.kernel.dtype == "float32"


def test_a_layer_that_two_variables_reach_has_one_set_of_parameters():
    layer = linear()
    twice = nnx.Sequential(layer, layer)
    with traced(lambda x: twice(layer(x))) as trace:
        assert [value.role for value in trace.values].count("parameter") == 2


def test_the_dtype_that_most_layers_state_is_changed_and_an_exception_is_kept():
    with traced(Stack(head=jnp.float32).bind(VARIABLES), dtype="bfloat16") as trace:
        assert (dtypes(trace)["Dense_0"], dtypes(trace)["Dense_1"]) == ({"bfloat16"}, {"float32"})
    with traced(nnx.Sequential(linear(dtype=jnp.float32), linear(dtype=jnp.float32)), dtype="bfloat16") as trace:
        assert {value.dtype for value in trace.values} == {"bfloat16"}
    with traced(nnx.Embed(3, 4, rngs=nnx.Rngs(0)), np.array([0, 2]), "float16") as trace:
        assert dtypes(trace) == {"": {"float16"}}


@pytest.mark.parametrize(
    ("model", "kept"), [(Stack().bind(VARIABLES), "Dense_0"), (nnx.Sequential(linear(), linear()), "layers.0")]
)
def test_a_module_can_be_kept_in_float32(model, kept):
    with traced(model, dtype="bfloat16", in_float32=[kept]) as trace:
        first, *_, last = (layer for layer in layers_of(trace) if layer.op == "linear")
        assert {trace.values[n].dtype for n in first.inputs} == {"float32"}
        assert {trace.values[n].dtype for n in last.inputs} == {"bfloat16"}
        np.testing.assert_array_equal(trace.values[first.call.tensors["weight"].value].read(), W)


def recurrence(x, reverse=False):
    def step(h, row):
        h = jnp.tanh(h @ W + row)
        return h, h

    last, every = jax.lax.scan(step, jnp.zeros((3, 4)), x, reverse=reverse)
    return every + last


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_a_carry_has_the_dtype_of_the_run(dtype):
    cell = nnx.SimpleCell(4, 4, kernel_init=lambda *_: W, recurrent_kernel_init=lambda *_: W, rngs=nnx.Rngs(0))
    for model in (recurrence, nnx.RNN(cell)):
        with traced(model, dtype=dtype) as trace:
            assert {value.dtype for value in trace.values} == {dtype}
    assert len({visit for one in trace.operations for visit in one.scope if visit.name == "cell"}) == X.shape[1]


def test_loops_and_branches_are_unrolled_on_the_real_values():
    assert assert_as_jax(partial(recurrence, reverse=True)).count("tanh") == len(X)
    names = assert_as_jax(lambda x: jax.lax.cond(x.max() > 0, jax.checkpoint(jnp.tanh), jnp.exp, x))
    assert "tanh" in names
    assert "exp" not in names
    with traced(lambda x: jax.lax.while_loop(lambda y: y.max() < 6 * X.max().item(), lambda y: y * 2, x)) as trace:
        close(gradients(trace)["x"], 64 * X)


def test_gradients_pass_through_moves_and_follow_custom_rules():
    @jax.custom_vjp
    def reversing(x):
        return x * 2

    reversing.defvjp(lambda x: (x * 2, None), lambda _, dy: (-dy,))

    def moves(x):
        a, b = jnp.split(reversing(x).transpose(0, 2, 1)[:, ::-1], 2, axis=1)
        return jnp.concatenate([jnp.where(a > 0, a, b), a[:, 1:], jax.lax.stop_gradient(b)], 1).reshape(2, -1)

    assert "reversing" in assert_as_jax(moves)


def test_a_function_may_read_its_values_in_python():
    def halving(x):
        while x.max() > 0.5:
            x = x * 0.5
        return x * x.max().item() + jnp.asarray(np.abs(W))[0]

    with traced(halving) as trace:
        close(output(trace), halving(jnp.asarray(X)))
    with pytest.raises(ValueError, match="pure_callback"), traced(lambda x: jnp.asarray(np.sin(x))):
        pass


def test_a_callback_is_opaque_and_the_rest_still_has_gradients():
    def model(x):
        return x + jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    with traced(model) as trace:
        assert [bool(layer.opaque) for layer in layers_of(trace)] == [True, False]
        close(gradients(trace)["x"], X + np.sin(X))


def test_each_reader_of_a_value_has_its_share_of_the_gradient():
    with traced(lambda x: jnp.add(x * x, x)) as trace:
        y = output(trace)
        close(gradients(trace)["x"], y * (2 * X + 1))
        close(trace.shares[0, 0](), y * 2 * X)
        close(trace.shares[1, 0](), y)


def test_outputs_are_named_by_their_paths():
    @dataclasses.dataclass
    class Result:
        logits: object
        more: object

    with traced(lambda x: Result(jnp.tanh(x), {"pair": (x, None, x > 0), "label": "text"})) as trace:
        assert list(trace.outputs) == ["logits", "more.pair.0", "more.pair.2"]
    with pytest.raises(ValueError, match="must return jax arrays"), traced(lambda x: None, jnp.asarray(X)):
        pass


def test_an_exception_has_the_models_traceback_and_everything_is_put_back():
    class Broken(Net):
        def __call__(self, x):
            if self.first(x).dtype != "float32":
                raise KeyError("mine")
            return x

    def settings():
        return nnx.Linear.__call__, Broken.__call__, jnp.zeros, jax.lax.scan, sys.getprofile(), jax.config.x64_enabled

    before, model = settings(), Broken()
    with pytest.raises(KeyError, match="mine") as raised, traced(model, dtype="float64"):
        pass
    assert any(frame.line == 'raise KeyError("mine")' for frame in traceback.extract_tb(raised.tb))
    assert settings() == before
    assert model.first.dtype is None


def test_a_jitted_part_that_ran_before_still_shows_its_modules():
    inner = nnx.jit(lambda layer, x: layer(x))

    class Jitting(Net):
        def __call__(self, x):
            return inner(self.first, inner(self.first, x))

    model = Jitting()
    want = model(X)
    with traced(model) as trace:
        assert [(layer.name, layer.turn) for layer in layers_of(trace)] == [("first", 0), ("first", 1)]
        close(output(trace), want)


def test_an_equinox_model_is_named_by_its_attributes_under_transforms():
    equinox = pytest.importorskip("equinox")
    mlp = equinox.nn.MLP(4, 4, 4, 1, key=jax.random.key(0))
    for model in (jax.vmap(mlp), equinox.filter_jit(equinox.filter_vmap(mlp))):
        assert open_model(model, X[0]).model.label == "MLP"
        with traced(model, X[0]) as trace:
            assert [layer.name for layer in layers_of(trace)] == ["layers.0", "", "layers.1"]
            assert "layers.1.weight" in gradients(trace)
            close(output(trace), model(X[0]))
