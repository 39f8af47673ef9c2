"""Each call that the jax tracer takes for an op gives what the op's reference gives, forward and backward."""

from functools import partial

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import load_bindings
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.models.cotangents import starting_cotangents
from layerdiff.models.opening import open_model

jax = pytest.importorskip("jax")
nnx, linen, jnp = pytest.importorskip("flax.nnx"), pytest.importorskip("flax.linen"), jax.numpy

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def drawn(key, shape, dtype=None):
    return jnp.asarray(normal(*shape))


X, IMAGE, W, B = 3 * normal(2, 3, 4), normal(2, 6, 5, 4), normal(4, 4), normal(4)
QKV = (normal(2, 3, 2, 4), normal(2, 5, 2, 4), normal(2, 5, 2, 4))
MASK = np.tri(3, 5, dtype=bool)
RNGS = nnx.Rngs(0)
DENSE, NORM = {"kernel_init": drawn, "bias_init": drawn}, {"scale_init": drawn, "bias_init": drawn, "epsilon": 0.1}


def calls_of(model, inputs, tolerance=1e-10):
    """The calls, each of which has been held to its reference."""
    with open_model(model, inputs).model.run("float64", backward=True) as trace:
        trace.pull(starting_cotangents(trace))
        for call in trace.calls.values():
            tensors = {name: x.arrange(trace.values[x.value].read()) for name, x in call.tensors.items()}
            definition = OPS[call.op].definition
            wanted, pullback = definition.function(**tensors, **call.options)
            several = isinstance(wanted, tuple)
            for y, want in zip(call.outputs, wanted if several else [wanted], strict=True):
                if y:
                    got = y.arrange(trace.values[y.value].read())
                    np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
            dy = call.outputs[0].arrange(trace.cotangents[call.outputs[0].value]())
            found = pullback((dy, *map(np.zeros_like, wanted[1:])) if several else dy)
            for name, want in zip(definition.tensors, found, strict=True):
                if (x := call.tensors.get(name)) and trace.values[x.value].is_float and "running" not in name:
                    np.testing.assert_allclose(x.arrange(trace.cotangents[x.value]()), want, tolerance, tolerance)
        return [call for _, call in sorted(trace.calls.items(), key=lambda item: item[0].start)]


def ops_of(model, inputs, **options):
    return [call.op for call in calls_of(model, inputs, **options)]


def test_activations_are_recognised_with_the_apis_of_their_bindings():
    names = "relu relu6 selu silu softplus hard_sigmoid mish log_sigmoid hard_tanh hard_swish soft_sign gelu sigmoid"
    functions = [getattr(jax.nn, name) for name in f"{names} tanh sparse_plus sparse_sigmoid softmax glu".split()]
    functions += [jnp.exp, partial(jax.nn.gelu, approximate=False), partial(jax.nn.log_softmax, axis=1)]
    functions += [lambda x, f=f: f(x, 0.3) for f in (jax.nn.leaky_relu, jax.nn.elu, jax.nn.celu, jax.nn.squareplus)]
    calls = calls_of(lambda *xs: [f(x) for f, x in zip(functions, xs, strict=True)], (jnp.asarray(X),) * len(functions))
    assert len({call.op for call in calls}) == len(calls) == len(functions)
    assert {(call.op, call.api) for call in calls} <= set(load_bindings("jax"))


CASES = {
    "linear": (lambda: nnx.Linear(4, 5, rngs=RNGS, **DENSE), X, "linear"),
    "heads": (lambda: linen.DenseGeneral((2, 3), axis=(0, 2), **DENSE), X, "linear"),
    "weight first": (lambda: jax.vmap(lambda x: W @ x + B, 1, 1), X[0].T, "linear"),
    "einsum": (lambda: partial(jnp.einsum, "bqhd,bkhd->bhqk"), QKV[:2], "batched_matmul"),
    "same": (lambda: linen.Conv(2, (3, 2), 2, feature_group_count=2, **DENSE), IMAGE, "conv2d"),
    "causal": (lambda: nnx.Conv(4, 2, 2, padding="CAUSAL", kernel_dilation=2, rngs=RNGS, **DENSE), X, "conv1d"),
    "layer norm": (lambda: linen.LayerNorm(reduction_axes=(1, 2), feature_axes=(1, 2), **NORM), X, "layer_norm"),
    "mapped norm": (lambda: jax.vmap(jax.vmap(nnx.LayerNorm(2, rngs=RNGS, **NORM), 1), 1, 2), X, "layer_norm"),
    "rms norm": (lambda: nnx.RMSNorm(4, scale_init=drawn, epsilon=0.1, rngs=RNGS), X, "rms_norm"),
    "training": (lambda: nnx.BatchNorm(3, axis=1, momentum=0.8, rngs=RNGS, **NORM), X, "batch_norm"),
    "evaluation": (lambda: linen.BatchNorm(True, **NORM), X, "batch_norm"),
    "groups": (lambda: linen.GroupNorm(None, 2, **NORM), X, "group_norm"),
    "embed": (lambda: linen.Embed(3, 4, embedding_init=drawn), np.array([[0, 2, 2]]), "embedding"),
    "max pool": (lambda: lambda x: nnx.max_pool(x, (3, 3), (2, 2), "SAME"), IMAGE, "max_pool2d"),
    "avg pool": (lambda: lambda x: nnx.avg_pool(x, (3,), padding="SAME", count_include_pad=False), X, "avg_pool1d"),
    "attention": (lambda: partial(linen.dot_product_attention, mask=MASK), QKV, "scaled_dot_product_attention"),
}


@pytest.mark.parametrize(("make", "inputs", "op"), CASES.values(), ids=CASES)
def test_a_layer_is_its_op(make, inputs, op):
    (call,) = calls_of(make(), jax.tree.map(jnp.asarray, inputs))
    assert call.op == op
    assert ("bias" in call.tensors) == (op.startswith(("linear", "conv", "layer", "batch_", "group")))
    assert bool(call.trade) == (op in ("layer_norm", "batch_norm", "group_norm"))


def test_jaxs_attention_is_its_op_except_in_float64_where_it_narrows():
    attend = partial(jax.nn.dot_product_attention, is_causal=True, scale=0.3, mask=MASK)
    inputs = (QKV[0], QKV[1][:, :, :1], QKV[2][:, :, :1])
    model = open_model(attend, tuple(map(jnp.asarray, inputs))).model
    with model.run("float32", backward=False) as trace:
        (call,) = trace.calls.values()
        tensors = {name: x.arrange(trace.values[x.value].read()) for name, x in call.tensors.items()}
        got = call.outputs[0].arrange(trace.values[call.outputs[0].value].read())
        np.testing.assert_allclose(got, OPS[call.op].definition.function(**tensors, **call.options)[0], atol=1e-5)
    with model.run("float64", backward=False) as trace:
        assert call.op not in {one.op for one in trace.calls.values()}


def test_what_only_looks_like_an_op_is_not_one():
    class Shifted(nnx.LayerNorm):
        def __call__(self, x):
            return x + self.scale[...]

    straight = jax.custom_jvp(jax.nn.silu)
    straight.defjvp(lambda primals, tangents: (jax.nn.silu(*primals), *tangents))
    x = jnp.asarray(X)
    assert ops_of(Shifted(4, rngs=RNGS), x) == ops_of(straight, x) == []
    assert ops_of(lambda x: jax.nn.leaky_relu(x, B[0] * W[0, 0]), x) == []
    assert ops_of(linen.LayerNorm(reduction_axes=1), x) == []
    assert ops_of(linen.Embed(3, 4, embedding_init=drawn), np.array([[0, -1, 2]])) == []
    blind = ops_of(partial(linen.dot_product_attention, mask=np.tri(3, 5, -1, bool)), tuple(map(jnp.asarray, QKV)))
    assert blind == ["batched_matmul", "softmax", "batched_matmul"]
    (by_rows,) = calls_of(lambda x: x @ W + B[:, None], jnp.asarray(W + 1))
    assert "bias" not in by_rows.tensors


def test_equinoxs_layers_are_their_ops():
    nn, key = pytest.importorskip("equinox").nn, jax.random.key(0)
    layers = [nn.Conv1d(3, 4, 3, padding=1, key=key), nn.GroupNorm(2, 4, 0.1), nn.LayerNorm((4, 4), 0.1)]
    layers += [nn.RMSNorm((4, 4), 0.1, use_bias=False), nn.Lambda(jnp.ravel), nn.Linear(16, 2, key=key)]
    model = jax.tree.map(lambda w: drawn(None, w.shape) if isinstance(w, jax.Array) else w, nn.Sequential(layers))
    calls = calls_of(jax.vmap(model), X)
    assert [call.op for call in calls] == ["conv1d", "group_norm", "layer_norm", "rms_norm", "linear"]
    assert ["bias" in call.tensors for call in calls] == [True, True, True, False, True]
    assert ops_of(jax.vmap(nn.Embedding(3, 4, key=key)), np.array([2, 0, 2])) == ["embedding"]
