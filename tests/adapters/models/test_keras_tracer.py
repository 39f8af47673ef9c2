"""A Keras model's trace on TensorFlow, against the model's own results and a plain GradientTape."""

import os
import random
import traceback

import numpy as np
import pytest

from layerdiff.models.cotangents import starting_cotangents
from layerdiff.models.layers import layers_of
from layerdiff.models.opening import open_model

os.environ["KERAS_BACKEND"] = "tensorflow"
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
L = keras.layers


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def convnet():
    layers = [
        L.Conv2D(4, 3, padding="same", activation="silu", name="conv"),
        L.BatchNormalization(name="norm"),
        L.MaxPooling2D(name="pool"),
        L.Dropout(0.3, name="drop"),
        L.Flatten(name="flat"),
        L.Dense(3, name="head"),
    ]
    return keras.Sequential([keras.Input((6, 6, 2)), *layers]), normal(2, 6, 6, 2)


def tagger():
    ids = keras.Input((5,), name="ids")  # which Keras holds as floats
    x = L.Embedding(2000, 8, mask_zero=True, name="embed")(ids)
    x = L.LayerNormalization(name="norm")(x + L.MultiHeadAttention(2, 4, name="attention")(x, x))
    x = L.Bidirectional(L.LSTM(4, return_sequences=True), name="rnn")(x)
    return keras.Model(ids, L.Dense(3, name="head")(x)), np.array(
        [[1999, 1001, 3, 0, 0], [5, 4, 3, 2, 777]], np.float32
    )


class Block(keras.Model):
    """It has no get_config."""

    def __init__(self, width, inner=lambda x: x):
        super().__init__()
        self.inner = inner
        self.mix = L.Dense(width, activation="gelu", name="mix")
        self.tail = keras.Sequential([L.Dense(2, name="last")], name="tail")

    def call(self, x):
        self.seen = x
        return {"logits": self.tail(self.mix(self.inner(self.mix(x))))}


def block(inner=lambda x: x):
    (model := Block(4, inner))(x := normal(3, 4))
    return model, x


def read(trace):
    return [trace.values[number].read() for number in trace.outputs.values()]


def assert_gradients_are_the_tapes(model, x):
    with open_model(model, x).model.run("float32", backward=True) as trace:
        trace.pull(start := starting_cotangents(trace))
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(tf.constant(x)))
        want = tape.gradient(outputs, model.trainable_variables, [tf.constant(dy) for dy in start.values()])
        np.testing.assert_array_equal(read(trace), outputs)
        parameters = [(value.read(), n) for n, value in enumerate(trace.values) if value.role == "parameter"]
        assert len(parameters) == len(want)
        got = [trace.cotangents[n]() for _, n in parameters]
        for dx, wanted in zip(got, want, strict=True):
            np.testing.assert_allclose(dx, tf.convert_to_tensor(wanted), rtol=1e-4, atol=1e-6)
        return layers_of(trace)


@pytest.mark.parametrize("make", [convnet, tagger, block])
def test_outputs_and_gradients_are_the_models_own(make):
    assert_gradients_are_the_tapes(*make())


@pytest.mark.parametrize("make", [convnet, tagger, block])
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16"])
def test_each_layer_computes_in_the_dtype_and_can_be_replayed(make, dtype):
    model, x = make()
    opened = open_model(model, x).model
    with opened.run(dtype, backward=True) as trace:
        assert {value.dtype for value in trace.values if value.role == "parameter"} == {dtype}
        for layer in layers_of(trace):
            results = layer.function(*(opened.tensor(trace.values[n].tensor()) for n in layer.inputs))
            for number, y in zip(layer.outputs, results, strict=True):
                value = trace.values[number]
                assert y.dtype.name == value.dtype
                assert not value.is_float or value.dtype in (dtype, "float32" * (layer.name == "attention"))
                np.testing.assert_array_equal(y.numpy().astype(value.read().dtype), value.read())
        np.testing.assert_allclose(read(trace), tf.nest.flatten(model(x)), atol=1e-5 if dtype == "float64" else 0.06)
        trace.pull(starting_cotangents(trace))
        assert all(n in trace.cotangents for n, value in enumerate(trace.values) if value.role == "parameter")


def test_names_are_keras_own():
    with open_model(*block()).model.run("float32", backward=False) as trace:
        found = [(layer.name, layer.op, layer.turn) for layer in layers_of(trace)]
        mixes = [("mix", op, turn) for turn, op in enumerate(["linear", "gelu"] * 2)]
        assert found == [*mixes, ("tail.last", "linear", 0)]
        assert len({one.scope[-1] for one in trace.operations if one.scope[-1].name == "mix"}) == 2
        assert [value.name for value in trace.values if value.name] == [
            *("x", "mix.kernel", "mix.bias", "tail.last.kernel", "tail.last.bias")
        ]
        assert list(trace.outputs) == ["logits"]


def test_a_resting_dropout_counts_and_a_recurrent_layer_is_one():
    with open_model(*convnet()).model.run("float32", backward=False) as trace:
        assert "drop" in [layer.name for layer in layers_of(trace)]
    with open_model(*tagger()).model.run("float32", backward=False) as trace:
        assert [layer.op for layer in layers_of(trace)].count("LSTM") == 2


def test_training_draws_the_same_mask_in_every_dtype_and_changes_nothing():
    model, _ = convnet()
    x, before, state = normal(64, 6, 6, 2), [v.numpy() for v in model.variables], random.getstate()
    opened, masks = open_model(model, {"x": x, "training": True}).model, []
    for dtype in ("float32", "bfloat16", "float64"):
        with opened.run(dtype, backward=False) as trace:
            (drop,) = (layer for layer in layers_of(trace) if layer.name == "drop")
            assert not drop.random
            masks += [trace.values[n].read() for n in drop.inputs if trace.values[n].role == "constant"]
            first = read(trace) if dtype == "float32" else first  # noqa: F821
    assert 0.25 < 1 - masks[0].mean() < 0.35
    np.testing.assert_array_equal(masks, [masks[0]] * 3)
    assert all(
        np.array_equal(v.numpy(), old) and v.dtype == old.dtype for v, old in zip(model.variables, before, strict=True)
    )
    assert random.getstate() == state
    np.testing.assert_array_equal(first[0], model(x, training=True))


def test_an_exception_has_the_models_traceback_and_leaves_all_as_it_was():
    count = tf.Variable(0)

    def fails_in_float64(x):
        if x.dtype == tf.float64:
            count.assign_add(1)
            raise KeyError("mine")
        return x

    model, x = block(fails_in_float64)
    want, call = model(x)["logits"], keras.Layer.__call__
    seen = model.seen
    with pytest.raises(KeyError, match="mine") as caught, open_model(model, x).model.run("float64", backward=True):
        pass
    assert "fails_in_float64" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert (model.seen is seen, int(count), keras.Layer.__call__) == (True, 0, call)
    assert (keras.config.floatx(), keras.config.dtype_policy().name, model.mix.compute_dtype) == ("float32",) * 3
    assert not tf.config.functions_run_eagerly()
    np.testing.assert_array_equal(model(x)["logits"], want)


@pytest.mark.parametrize("make", [lambda: Block(4), lambda: keras.Sequential([L.Dense(4), L.BatchNormalization()])])
def test_an_unbuilt_model_stays_so(make):
    model, x = make(), normal(3, 4)
    opened = open_model(model, x).model
    with opened.run("float32", backward=False) as one, opened.run("float64", backward=False) as other:
        np.testing.assert_allclose(read(one), read(other), atol=1e-5)
    assert not model.variables
    assert not any(layer.built for layer in model._flatten_layers())
    model(x)
    assert len(model.trainable_variables) == 4


def test_custom_gradients_and_stop_gradient_are_respected():
    @tf.custom_gradient
    def tripled(x):
        return tf.identity(x), lambda dy: 3 * dy

    layers = assert_gradients_are_the_tapes(*block(lambda x: tripled(x) + tf.stop_gradient(x * x)))
    assert not any(layer.opaque for layer in layers)


def test_a_custom_gradient_that_reads_weights_is_opaque_and_passes_gradients():
    dense = L.Dense(4, name="again")
    dense.build((None, 4))
    model = Block(4, tf.recompute_grad(lambda x: dense(x)))
    model.again = dense
    model(x := normal(3, 4))
    assert sum(bool(layer.opaque) for layer in assert_gradients_are_the_tapes(model, x)) == 1


@pytest.mark.parametrize(
    "inner",
    [
        lambda x: tf.py_function(tf.sin, [x], x.dtype),
        lambda x: x + tf.numpy_function(np.sin, [x], x.dtype),
        lambda x: x + tf.constant(np.sin(x.numpy())),
    ],
)
def test_python_is_opaque(inner):
    model, x = Block(4, inner), normal(3, 4)
    model.mix.build(x.shape)
    model.tail.build(x.shape)
    model.built = True
    assert sum(bool(layer.opaque) for layer in assert_gradients_are_the_tapes(model, x)) == 1


def test_a_layer_in_float32_gives_its_result_back_in_the_runs_dtype():
    model, x = block()
    with open_model(model, x).model.run("float16", backward=False, in_float32=["tail"]) as trace:
        weights = {value.name: value for value in trace.values if value.name}
        assert (weights["mix.kernel"].dtype, weights["tail.last.kernel"].dtype) == ("float16", "float32")
        np.testing.assert_array_equal(weights["tail.last.kernel"].read(), model.tail.layers[0].kernel)
        assert [trace.values[layer.outputs[0]].dtype for layer in layers_of(trace) if layer.name == "tail.last"] == [
            "float32"
        ]
        assert trace.values[trace.outputs["logits"]].dtype == "float16"


def test_every_way_to_give_several_inputs():
    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    y = L.Dense(2)(L.Subtract()([a, b]))
    listed, named = keras.Model([a, b], y), keras.Model({"a": a, "b": b}, y)
    x = normal(2, 2, 3).astype(np.float64)
    for model, inputs in (
        (listed, (x[0], x[1])),
        (listed, ([x[0], x[1]],)),
        (listed, {"inputs": [x[0], x[1]], "training": False}),
        (named, {"b": x[1], "a": x[0], "training": False}),
        (lambda first, second: listed([first, second]), (x[0], x[1])),
    ):
        with open_model(model, inputs).model.run("float32", backward=False) as trace:
            np.testing.assert_array_equal(read(trace)[0], listed([x[0], x[1]]))
            assert [value.role for value in trace.values[:4]] == ["input", "input", "parameter", "parameter"]


def test_a_wrapped_layer_has_its_own_weights():
    model = keras.Sequential([keras.Input((4, 4)), L.SpectralNormalization(L.Dense(2, name="inner"), name="outer")])
    with open_model(model, normal(1, 4, 4)).model.run("float16", backward=False, in_float32=["outer.inner"]) as trace:
        assert {value.name: value.dtype for value in trace.values}["outer.inner.kernel"] == "float32"
