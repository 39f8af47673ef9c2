"""Each call that is taken for an op of the catalogue gives that op's outputs and gradients, in float64."""

import os

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.models.cotangents import starting_cotangents
from layerdiff.models.layers import layers_of
from layerdiff.models.opening import open_model

os.environ["KERAS_BACKEND"] = "tensorflow"
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
L, ops = keras.layers, keras.ops
ROWS, LINE, IMAGE, VOLUME = (3, 6), (2, 7, 4), (2, 7, 6, 4), (1, 4, 5, 4, 2)
ACTIVATIONS = "relu relu6 selu silu sigmoid softplus softsign tanh hard_sigmoid log_sigmoid softmax log_softmax"
ACTIVATIONS += " hard_swish leaky_relu celu elu gelu"


class Scaled(L.Dense):
    def call(self, x):
        return 2 * super().call(x)


def lora():
    (layer := L.Dense(3)).build(ROWS)
    layer.enable_lora(2)
    return layer


CASES = [
    *((name, lambda name=name: L.Activation(name), LINE) for name in ACTIVATIONS.split()),
    ("gelu_tanh", lambda: L.Lambda(ops.gelu), ROWS),
    ("elu", lambda: L.ELU(0.5), ROWS),
    ("leaky_relu", lambda: L.LeakyReLU(0.25), ROWS),
    ("softmax", lambda: L.Softmax(1), IMAGE),
    ("linear", lambda: L.Dense(3), LINE),
    ("linear relu", lambda: L.Dense(3, "relu", use_bias=False), ROWS),
    ("batched_matmul", lambda: Scaled(3), ROWS),
    ("batched_matmul batched_matmul", lora, ROWS),
    ("einsum_dense", lambda: L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de"), LINE),
    ("einsum_dense", lambda: L.EinsumDense("abc,cde->abde", (7, 2, 3), bias_axes="db"), LINE),
    ("einsum_dense", lambda: L.EinsumDense("...c,cd->...d", 3, bias_axes="d"), IMAGE),
    ("einsum_dense", lambda: L.Lambda(lambda x: ops.einsum("abc,adc->abd", x, x * x)), LINE),
    ("", lambda: L.Lambda(lambda x: ops.einsum("abc,adc->abd", x, x)), LINE),
    ("", lambda: L.Lambda(lambda x: ops.einsum("abc,adc->ab", x, x * x)), LINE),
    ("conv1d", lambda: L.Conv1D(3, 2, strides=2, padding="same"), LINE),
    ("conv1d", lambda: L.Conv1D(3, 2, dilation_rate=2, padding="causal"), LINE),
    ("conv2d", lambda: L.Conv2D(3, (2, 3), strides=2, padding="same"), IMAGE),
    ("conv2d", lambda: L.Conv2D(6, 2, groups=2, dilation_rate=(2, 1), use_bias=False), IMAGE),
    ("conv2d", lambda: L.Conv2D(3, 2, data_format="channels_first"), IMAGE),
    ("conv3d", lambda: L.Conv3D(3, 2, padding="same"), VOLUME),
    ("depthwise_conv", lambda: L.DepthwiseConv1D(3, depth_multiplier=2), LINE),
    ("depthwise_conv", lambda: L.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2), IMAGE),
    ("separable_conv", lambda: L.SeparableConv2D(3, 2, padding="same", depth_multiplier=2), IMAGE),
    ("max_pool1d", lambda: L.MaxPooling1D(2, padding="same"), LINE),
    ("max_pool2d", lambda: L.MaxPooling2D(3, 2, padding="same"), IMAGE),
    ("", lambda: L.MaxPooling2D(2, 1, padding="same"), IMAGE),
    ("avg_pool2d", lambda: L.AveragePooling2D(3, 2, padding="same"), IMAGE),
    ("avg_pool2d", lambda: L.AveragePooling2D((2, 3)), IMAGE),
    ("global_avg_pool", lambda: L.GlobalAveragePooling2D(keepdims=True), IMAGE),
    ("global_avg_pool", L.GlobalAveragePooling1D, LINE),
    ("layer_norm", lambda: L.LayerNormalization(axis=(1, 2), center=False), LINE),
    ("layer_norm", lambda: L.Lambda(ops.layer_normalization), LINE),
    ("", lambda: L.LayerNormalization(axis=1), LINE),
    ("rms_norm", L.RMSNormalization, LINE),
    ("group_norm", lambda: L.GroupNormalization(2), IMAGE),
    ("group_norm", lambda: L.GroupNormalization(-1, axis=1, scale=False), IMAGE),
    ("batch_norm", L.BatchNormalization, IMAGE),
    ("batch_norm", lambda: L.BatchNormalization(1, scale=False, trainable=False), IMAGE),
    ("softmax", lambda: L.Lambda(lambda x: tf.nn.softmax(x, 1)), LINE),
    ("gelu_tanh silu", lambda: L.Lambda(lambda x: tf.nn.silu(tf.nn.gelu(x, approximate=True))), ROWS),
    ("", lambda: L.Lambda(lambda x: tf.nn.silu(x, 2.0)), ROWS),
    ("leaky_relu elu", lambda: L.Lambda(lambda x: tf.nn.elu(tf.nn.leaky_relu(x, 0.25))), ROWS),
    ("batched_matmul", lambda: L.Lambda(lambda x: tf.matmul(-x, x * x, transpose_b=True)), LINE),
    ("einsum_dense", lambda: L.Lambda(lambda x: tf.einsum("abc,abd->adc", -x, x * x)), LINE),
    ("conv2d", lambda: L.Lambda(lambda x: tf.nn.conv2d(x, tf.transpose(-x, [0, 2, 3, 1]), [1, 2], "SAME")), IMAGE),
    ("embedding", lambda: L.Embedding(5, 3), None),
]


@pytest.mark.parametrize(("names", "make", "shape"), CASES, ids=[names for names, _, _ in CASES])
def test_a_recognised_call_is_the_references(names, make, shape):
    random = np.random.default_rng(0)
    x = 3 * random.standard_normal(shape, np.float32) if shape else np.array([[0, 4, 4], [1, 2, 4]], np.int32)
    (model := keras.Sequential([make()])).build(x.shape)
    model = model if shape else model.layers[0]
    model.set_weights([random.uniform(0.5, 1.5, w.shape) for w in model.weights])
    for training in (False, True) if names == "batch_norm" else (False,):
        with open_model(model, {"inputs": x, "training": training}).model.run("float64", backward=True) as trace:
            trace.pull(starting_cotangents(trace))
            assert " ".join(call.op for call in trace.calls.values()) == names
            for call in trace.calls.values():
                assert_is_the_reference(trace, call)


def assert_is_the_reference(trace, call):
    """Not more closely, since TensorFlow's gelu has constants in float32."""
    definition, output = OPS[call.op].definition, call.outputs[0]
    tensors = {name: one.arrange(trace.values[one.value].read()) for name, one in call.tensors.items()}
    want, pullback = definition.function(**tensors, **call.options)
    first, *rest = want if isinstance(want, tuple) else (want,)
    assert len(call.outputs) == 1 + len(rest)
    np.testing.assert_allclose(output.arrange(trace.values[output.value].read()), first, rtol=1e-6, atol=1e-12)
    dy = output.arrange(trace.cotangents[output.value]())
    gradients = dict(zip(definition.tensors, pullback((dy, *map(np.zeros_like, rest)) if rest else dy), strict=True))
    for name, one in call.tensors.items():
        if (value := trace.values[one.value]).is_float and value.role != "state" and one.value in trace.cotangents:
            readers = [step for step in trace.operations if one.value in step.operands]
            span = next(span for span, own in trace.calls.items() if own is call)
            if all(step in trace.operations[span.start : span.stop] for step in readers):
                np.testing.assert_allclose(one.arrange(trace.cotangents[one.value]()), gradients[name], 1e-6, 1e-9)


def test_a_mixed_policy_is_recognised_after_its_casts():
    model = keras.Sequential([keras.Input((6,)), L.Dense(3, dtype="mixed_bfloat16")])
    with open_model(model, np.ones(ROWS)).model.run("float32", backward=False) as trace:
        (call,) = (layer.call for layer in layers_of(trace) if layer.call)
        assert (call.op, {trace.values[one.value].dtype for one in call.tensors.values()}) == (
            "batched_matmul",
            {"bfloat16"},
        )
