"""XLA, higher derivatives and inference in TensorFlow."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor, Type
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable

from .derivatives import DERIVATIVES, along, assert_derives_the_product

tf = pytest.importorskip("tensorflow")

X = Tensor(np.array([0.5, -1.5, 2.0], "float32"), "float32")
CALL = Call("op", "api", {"x": X}, {}, ("x",), (X,))
INFER = replace(CALL, infer=True)
FLOATS = Type("float32", (3,))


def observe(function, call=CALL, mode="eager", **options):
    return load_driver("tensorflow", mode).observe(function, call, **options)


def sine(backward):
    """With a custom gradient, which `backward(x)` gives."""
    return tf.custom_gradient(lambda x: (tf.sin(x), backward(x)))


def test_both_passes_run_under_xla_once_for_each_signature():
    driver, traces = load_driver("tensorflow", "compiled"), []

    def note(x):
        traces.append(tf.__internal__.get_enclosing_xla_context() is not None)
        return x

    def function(x, size):
        return sine(lambda x: lambda dy: note(dy * tf.cos(x)))(tf.reshape(note(x), [size]))

    for _ in range(2):
        seen = driver.observe(function, replace(INFER, options={"size": 3}))
        np.testing.assert_allclose(seen.gradients["x"].values, X.values * np.cos(X.values), 1e-6)
        assert seen.inferences[0].gradients == {"x": FLOATS}
        assert driver.observe(function, Call("op", "api", {"x": X}, {"size": 4})).status == "raised"
    assert traces == [True] * 3


def test_what_cannot_be_compiled_does_not_run_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        assert observe(lambda x: x * x.numpy(), mode="compiled").status == "raised"
    finally:
        tf.config.run_functions_eagerly(False)


def test_autograph_converts_a_users_branch():
    def function(x):
        return x if tf.reduce_sum(x) > 0 else -x

    np.testing.assert_array_equal(observe(function, mode="compiled").outputs[0].values, X.values)


@pytest.mark.parametrize("stage", ["forward", "gradient"])
def test_only_a_binding_may_lack_an_xla_kernel(stage):
    def through_text(x):
        return tf.strings.to_number(tf.strings.as_string(x))

    function = through_text if stage == "forward" else sine(lambda x: through_text)
    seen = observe(function, mode="compiled", refusals=True)
    assert (seen.status, seen.stage, seen.refused) == ("unsupported", stage, True)
    assert seen.message == "InvalidArgumentError: XLA has no kernel for this call of AsString"
    assert observe(function, mode="compiled").status == "raised"


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_higher_derivatives(mode):
    assert_derives_the_product(load_driver("tensorflow", mode))


def test_forward_mode_does_not_depend_on_the_calls_before_it(monkeypatch):
    from tensorflow.python.eager import forwardprop

    monkeypatch.setattr(forwardprop, "_TRACE_COUNT", {"Sinh": 1000})
    monkeypatch.setattr(forwardprop, "_jvp_relaxed_config", None)
    assert observe(tf.sinh, along(CALL, "jvp")).status == "ok"


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_a_missing_rule_is_unsupported(derivative):
    """TensorFlow 2.22 has no gradient for LRNGrad."""
    seen = observe(lambda x: tf.nn.lrn(x[None, None, None])[0, 0, 0], along(CALL, derivative))
    assert (seen.status, seen.refused) == ("unsupported", True)


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_a_gradient_in_numpy_has_no_higher_derivative(derivative):
    opaque = sine(lambda x: lambda dy: tf.constant(dy.numpy() * np.cos(x.numpy())))
    seen = observe(lambda x: x + opaque(x), along(CALL, derivative))
    assert (seen.status, seen.message) == ("unsupported", "a tape cannot see through its custom gradient")


def keeping(slope):
    return lambda dy: dy * slope


@pytest.mark.parametrize(
    ("backward", "doubted"),
    [
        (lambda x: lambda dy: dy * tf.cos(x), False),
        (lambda x: lambda dy: dy * tf.stop_gradient(tf.cos(x)), False),
        (lambda x: keeping(tf.cos(x)), False),
        (lambda x: keeping(tf.cos(tf.stop_gradient(x))), True),
        (lambda x: keeping(np.cos(x.numpy())), True),
        (lambda x: lambda dy: dy * np.cos(x.numpy()), True),
        (lambda x: lambda dy: dy * tf.numpy_function(np.cos, [x], x.dtype), True),
    ],
)
def test_constants_in_a_custom_gradient_are_a_caveat(backward, doubted):
    seen = observe(sine(backward), along(CALL, "reverse_over_reverse"))
    assert (seen.status, bool(seen.caveat)) == ("ok", doubted)


def test_the_probe_reports_the_trace():
    def function(x):
        return x if tf.executing_eagerly() else tf.cast(x, "float64")

    seen = observe(function, INFER)
    (inference,) = seen.inferences
    assert (seen.outputs[0].dtype, inference.outputs) == ("float32", (Type("float64", (3,)),))
    assert inference.gradients == {"x": FLOATS}
    assert observe(function).inferences == ()


def test_the_probe_keeps_the_outputs_of_a_failing_backward_pass():
    function = sine(lambda x: lambda dy: dy if tf.executing_eagerly() else 1 / 0)
    (inference,) = observe(function, INFER).inferences
    assert (inference.status, inference.stage, inference.outputs) == ("raised", "gradient", (FLOATS,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.numpy(),
        lambda x: x * np.asarray(x),
        lambda x: x * float(np.max(x)),
        lambda x: x / x[x > 0].shape[0],
        lambda x: x * tf.Variable(2.0),
    ],
)
def test_a_users_function_need_not_be_traceable(function):
    seen = observe(function, INFER)
    assert (seen.status, seen.inferences[0].status) == ("ok", "unsupported")


def test_an_unknown_length_is_not_a_failure():
    (inference,) = observe(lambda x: x[x > -9], INFER).inferences
    assert (inference.outputs, list(inference.gradients)) == ((Type("float32", (None,)),), ["x"])


def test_a_second_trace_shows():
    @tf.function(autograph=False)
    def scaled(x, factor):
        return x * factor

    factors = iter(range(9))
    assert observe(lambda x: scaled(x, 2.0), INFER).retraced == ""
    assert observe(lambda x: scaled(x, next(factors)), INFER).retraced == "the tf.function scaled"


def test_mixed_precision_needs_a_keras_layer():
    assert observe(tf.sin, replace(CALL, compute="bfloat16"), refusals=True).status == "unsupported"


def test_an_absent_device_is_named():
    with pytest.raises(Unavailable, match=r"mps.*CPU:0"):
        load_driver("tensorflow", "eager", "mps")


def test_a_gpu_multiplies_in_full_precision():
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("needs a GPU that TensorFlow can use")
    x = Tensor(np.random.default_rng(0).uniform(1, 2, (64, 64)).astype("float32"), "float32")
    seen = load_driver("tensorflow", "eager", "cuda").observe(lambda x: x @ x, Call("op", "api", {"x": x}, {}))
    np.testing.assert_allclose(seen.outputs[0].values, x.values @ x.values, 2e-6)
    assert tf.config.experimental.tensor_float_32_execution_enabled()
