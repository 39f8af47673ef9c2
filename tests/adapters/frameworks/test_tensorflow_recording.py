"""A recorded TensorFlow function gives TensorFlow's own results, and serves as a reference."""

import os

import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver, load_named
from layerdiff.adapters.program import NotModelled
from layerdiff.numerics.replay import Interpreter

os.environ["KERAS_BACKEND"] = "tensorflow"
tf = pytest.importorskip("tensorflow")
nn = tf.nn
ROWS, IMAGE, VOLUME = (3, 5), (2, 7, 6, 4), (1, 4, 5, 4, 2)
UNARY = [nn.relu, nn.relu6, nn.elu, nn.selu, nn.leaky_relu, nn.gelu, nn.silu, nn.softplus, nn.softsign, nn.softmax]
UNARY += [nn.log_softmax, nn.l2_loss, tf.sigmoid, tf.tanh, tf.reduce_logsumexp, tf.cumsum, tf.math.reciprocal, tf.sort]


def batch_norm(training):
    def fused(x, scale, offset):
        statistics = tf.stop_gradient(offset), tf.stop_gradient(scale * scale)
        return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, *statistics, is_training=training)[0]

    return fused


FUNCTIONS = {
    **{function.__name__: (function, [ROWS]) for function in UNARY},
    "roots": (lambda x: tf.sqrt(x * x + 1) + tf.math.rsqrt(tf.abs(x)) + tf.abs(x) ** 1.5, [ROWS]),
    "moments": (lambda x: tf.stack(nn.moments(x, [0, 2])), [IMAGE]),
    "choices": (lambda x: tf.reduce_max(tf.clip_by_value(x, -1, 9), 0) * tf.reduce_prod(x, 0), [ROWS]),
    "moves": (
        lambda x: tf.pad(tf.concat(tf.split(x, 2, -1)[::-1], 1)[:, ::2, 0], [[0, 0], [1, 2], [0, 1]], "REFLECT"),
        [IMAGE],
    ),
    "squeeze": (lambda x: 2 * tf.squeeze(x, 1), [(1, 1, 3)]),
    "gather": (lambda x: tf.gather(x, [2, 0, 2]) + tf.tile(x[:1], [3, 1]), [ROWS]),
    "mask": (lambda x: tf.reduce_sum(tf.boolean_mask(x, x > 0)), [ROWS]),
    "branch": (lambda x: 2 * x if tf.reduce_sum(x) > 0 else -x, [ROWS]),
    "dense": (lambda x, w, b: nn.bias_add(tf.matmul(x, w, transpose_b=True), b), [ROWS, (4, 5), (4,)]),
    "batched": (lambda x, y: tf.matmul(x, y, adjoint_a=True), [(2, 1, 3, 4), (5, 3, 2)]),
    "einsum": (lambda x, y: tf.einsum("...ab,...cbd->...ca", x, y), [(2, 1, 3, 4), (5, 2, 4, 3)]),
    "cross entropy": (lambda x, p: nn.softmax_cross_entropy_with_logits(nn.softmax(p), x), [ROWS, ROWS]),
    "sparse cross entropy": (lambda x: nn.sparse_softmax_cross_entropy_with_logits([4, 0, 1], x), [ROWS]),
    "conv": (lambda x, w: nn.conv2d(x, w, 2, "SAME"), [IMAGE, (3, 2, 4, 3)]),
    "explicit": (lambda x, w: nn.conv2d(x, w, [1, 2], [[0, 0], [1, 2], [0, 1], [0, 0]]), [IMAGE, (3, 2, 4, 3)]),
    "dilated": (lambda x, w: nn.convolution(x, w, padding="SAME", dilations=2), [IMAGE, (2, 2, 4, 3)]),
    "conv3d": (lambda x, w: nn.conv3d(x, w, [1, 1, 2, 1, 1], "VALID"), [VOLUME, (2, 2, 3, 2, 3)]),
    "transposed": (lambda x, w: nn.conv2d_transpose(x, w, (2, 14, 12, 3), 2, "SAME"), [IMAGE, (3, 3, 3, 4)]),
    "depthwise": (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), [IMAGE, (3, 3, 4, 2)]),
    "grouped": (tf.function(lambda x, w: nn.conv2d(x, w, 1, "VALID"), jit_compile=True), [IMAGE, (2, 2, 2, 6)]),
    "max pool": (lambda x: nn.max_pool2d(x, 3, 2, "SAME"), [IMAGE]),
    "max pool3d": (lambda x: nn.max_pool3d(x, 2, 1, "VALID"), [VOLUME]),
    "average pool": (lambda x: nn.avg_pool2d(x, 3, 2, "SAME"), [IMAGE]),
    "bilinear": (lambda x: tf.image.resize(x, (10, 4)), [IMAGE]),
    "nearest": (lambda x: tf.image.resize(x, (14, 12), "nearest"), [IMAGE]),
    "training norm": (batch_norm(True), [IMAGE, (4,), (4,)]),
    "resting norm": (batch_norm(False), [IMAGE, (4,), (4,)]),
}


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def recorded(function, shapes):
    tensors = {f"x{i}": Tensor(2 * normal(shape, i), "float32") for i, shape in enumerate(shapes)}
    call = Call("f", "", tensors, {}, tuple(tensors))
    return load_named("tensorflow.recording:record")(lambda *xs: [function(*xs)], call, "cpu", ()), call


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_program_gives_tensorflows_results_and_gradients(name):
    program, call = recorded(*FUNCTIONS[name])
    dy = normal(program.shape(program.outputs[0]), 9)
    given = {program.inputs[key]: x.values.astype(np.float64) for key, x in call.tensors.items()}
    got = Interpreter(program).plain({**given, program.cotangents[0]: np.asarray(dy, np.float64)})
    call = Call("f", "", call.tensors, {}, call.differentiate, (Tensor(np.asarray(dy), "float32"),))
    seen = load_driver("tensorflow", "eager").observe(FUNCTIONS[name][0], call)
    assert seen.status == "ok", seen.message
    assert program.by_values == (name in ("mask", "branch"))
    for item, want in {0: seen.outputs[0], **seen.gradients}.items():
        assert got[item].dtype == np.float64
        np.testing.assert_allclose(got[item], want.values, rtol=1e-4, atol=1e-5 * np.abs(want.values).max())


@pytest.mark.parametrize("name", ["conv", "depthwise", "max pool", "average pool"])
def test_a_window_takes_other_sizes(name):
    function, shapes = FUNCTIONS[name]
    others = [normal((1, 10, 9, 4)), *(normal(shape) for shape in shapes[1:])]
    (got,) = recorded(function, shapes)[0].steps[0].run(*(x.astype(np.float64) for x in others))
    np.testing.assert_allclose(got, function(*others), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: nn.dropout(x, 0.5), "random"),
        (lambda x: tf.linalg.inv(x[:, :3]), "MatrixInverse"),
        (lambda x: tf.py_function(tf.sin, [x], x.dtype), "EagerPyFunc"),
    ],
)
def test_a_step_without_a_model_is_named(function, words):
    with pytest.raises(NotModelled, match=words):
        recorded(function, [ROWS])


def plain_norm(x, weight, eps=1e-3):
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + eps) * weight


def wide_norm(x, weight):
    wide = tf.cast(x, tf.float32)
    return tf.cast(wide / tf.sqrt(tf.reduce_mean(tf.square(wide), -1, keepdims=True) + 1e-3), x.dtype) * weight


def detached_norm(x, weight):
    return x * tf.stop_gradient(tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-3)) * weight


def checked(kernel, dtype):
    inputs = tuple(tf.constant(normal(shape, len(shape))) for shape in ((4, 16), (16,)))
    return layerdiff.check(kernel, against=plain_norm, inputs=inputs, dtypes=[dtype], cases=12)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sound_kernel_passes_against_a_reference(dtype):
    result = checked(wide_norm, dtype)
    assert result, str(result)


@pytest.mark.parametrize(
    ("kernel", "stage"), [(lambda x, weight: plain_norm(x, weight, 1e-5), "forward"), (detached_norm, "gradient")]
)
def test_a_faulty_kernel_fails_against_a_reference(kernel, stage):
    assert stage in {finding.stage for finding in checked(kernel, "float32").findings if finding.severity == "major"}


def test_a_reference_that_works_in_numpy_is_refused():
    with pytest.raises(ValueError, match="outside its framework"):
        layerdiff.check(tf.sin, against=lambda x: tf.constant(np.sin(x.numpy())), inputs=(tf.ones(ROWS),))
