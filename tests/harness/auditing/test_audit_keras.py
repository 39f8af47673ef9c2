"""Whole audits of small Keras models on TensorFlow."""

import os

import numpy as np
import pytest

import layerdiff

os.environ["KERAS_BACKEND"] = "tensorflow"
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
L = keras.layers

X = np.random.default_rng(0).standard_normal((1, 4, 4), np.float32)


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def audit(model, inputs, dtypes=None, **more):
    return layerdiff.audit(model, inputs, dtypes=dtypes, progress=False, **more)


def test_a_sound_model_passes_on_a_batch_of_one_and_is_left_as_it_was():
    given, mix = keras.Input((4, 4)), L.Conv1D(4, 2, padding="causal", name="mix")
    x = mix(L.Dropout(0.25, name="drop")(L.BatchNormalization(name="norm")(mix(given))))
    model = keras.Model(given, {"hidden": x, "last": L.GRU(3, name="gru")(x)}, name="tagger")
    before = [variable.numpy() for variable in model.variables]
    result = audit(model, {"inputs": X, "training": True}, ["float16", "bfloat16", "float32"])
    assert str(result).startswith("tagger in float16, bfloat16 and float32: no findings; 100%")
    assert list(dict.fromkeys(result.layers.layer)) == ["mix", "norm", "drop", "gru"]
    assert 0 < result.layers.query("dtype == 'float32' and layer == 'gru'").accumulated_error.max() < 1e-5
    assert all(np.array_equal(v.numpy(), old) for v, old in zip(model.variables, before, strict=True))


def test_a_layer_that_overflows_is_named_replayed_and_mended():
    norm = L.Lambda(lambda x: x / keras.ops.sqrt(x * x + 1), name="norm")
    model, inputs = keras.Sequential([keras.Input((4, 4)), L.Dense(4), norm]), 300 * X
    result = audit(model, inputs, "float16")
    majors = [finding for finding in result.findings if finding.severity == "major"]
    assert {(finding.layer, finding.cause) for finding in majors} == {("norm", "overflow")}
    assert "Keep in float32: norm." in str(result)
    assert eval(majors[0].case, {"layerdiff": layerdiff, "model": model, "inputs": inputs}).findings


def test_a_step_without_a_gradient_matters_only_after_a_parameter():
    def rough():
        return L.Lambda(lambda x: tf.raw_ops.PreventGradient(input=x), name="rough")

    layers = audit(keras.Sequential([keras.Input((4, 4)), rough(), L.Dense(2, name="head")]), X).layers
    assert list(layers.query("layer == 'head'").status) == ["agreed", "agreed"]
    model = keras.Sequential([keras.Input((4, 4)), L.Dense(2), rough()])
    with pytest.raises(LookupError) as raised:
        audit(model, X)
    assert "in rough. backward=False" in raised.value.__notes__[0]
    assert audit(model, X, backward=False)
