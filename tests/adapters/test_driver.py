"""What all drivers promise, and then each framework's own."""

import bdb
from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.binding import require
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import ADAPTERS, load_driver
from layerdiff.adapters.drivers.driver import NotTensors

VALUES = np.array([[0.5, -1.5, 2.0]] * 2)
DRIVERS = [
    ("torch", "eager"),
    ("jax", "compiled"),
    ("jax", "eager"),
    ("jax", "auto"),
    ("tensorflow", "eager"),
    ("mlx", "eager"),
]


def tensor(dtype="float32", layout="contiguous", values=VALUES):
    return Tensor(np.array(values, "float32" if dtype == "bfloat16" else dtype), dtype, layout)


def call_on(x, **others):
    return Call("op", "api", {"x": x, **others}, {}, ("x", *others), (x,))


def load(adapter, mode="eager"):
    return pytest.importorskip(ADAPTERS[adapter].modules[0]), load_driver(adapter, mode)


@pytest.fixture(params=DRIVERS, ids=":".join)
def driver(request):
    return load(*request.param)[1]


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
@pytest.mark.parametrize("values", [VALUES, np.array(1.5), np.empty((0, 2))], ids=["matrix", "scalar", "empty"])
def test_values_and_dtypes_survive(driver, dtype, values):
    x = tensor(dtype, values=values)
    seen = driver.observe(lambda x: x * x, replace(call_on(x), cotangents=(tensor("float32", values=values),)))
    assert (seen.status, seen.changed, seen.outputs[0].dtype, seen.gradients["x"].dtype) == ("ok", (), dtype, dtype)
    np.testing.assert_array_equal(seen.outputs[0].values, x.values**2, strict=True)
    np.testing.assert_array_equal(seen.gradients["x"].values, 2 * x.values**2, strict=True)


def test_absent_and_integer_tensors_have_no_gradient(driver):
    call = replace(call_on(tensor(), index=tensor("int32"), bias=None), cotangents=(tensor(), tensor()))
    seen = driver.observe(lambda x, index, bias: (x, index), call)
    assert [y.dtype for y in seen.outputs] == ["float32", "int32"]
    assert [name for name, dx in seen.gradients.items() if dx is None] == ["index", "bias"]


def test_an_output_without_a_cotangent_cannot_spoil_the_gradient(driver):
    seen = driver.observe(lambda x: [x * 2, x**0.5], replace(call_on(tensor()), cotangents=(tensor(), None)))
    np.testing.assert_array_equal(seen.gradients["x"].values, 2 * VALUES)


@pytest.mark.parametrize("function", [lambda x: x[0], lambda x: (x, x)])
def test_outputs_that_do_not_fit_come_without_gradients(driver, function):
    seen = driver.observe(function, call_on(tensor()))
    assert (seen.status, bool(seen.outputs), seen.gradients) == ("ok", True, {})


@pytest.mark.parametrize(
    ("function", "returned"),
    [
        (lambda x: None, "None"),
        (lambda x: VALUES, "numpy.ndarray"),
        (lambda x: (x, 1.0), "float"),
        (lambda x: (), "tuple"),
    ],
)
def test_other_results_are_a_type_error(driver, function, returned):
    with pytest.raises(NotTensors, match=returned):
        driver.observe(function, call_on(tensor()))


def test_exceptions(driver):
    def observe(error):
        def function(x):
            raise error

        return driver.observe(function, call_on(tensor()))

    seen = observe(ValueError("no"))
    assert (seen.status, seen.stage, seen.message) == ("raised", "forward", "ValueError: no")
    seen = driver.observe(lambda x: require(False, "why"), call_on(tensor()))
    assert (seen.status, seen.message) == ("unsupported", "why")
    for error in (KeyboardInterrupt, bdb.BdbQuit):
        with pytest.raises(error):
            observe(error)


def doubling(adapter, backward):
    """x -> 2x, with a custom backward pass."""
    framework, _ = load(adapter)
    if adapter == "mlx":
        function = framework.custom_function(lambda x: 2 * x)
        function.vjp(lambda x, dy, y: backward(dy))
        return function
    if adapter == "tensorflow":
        return framework.custom_gradient(lambda x: (2 * x, backward))
    if adapter == "jax":
        function = framework.custom_vjp(lambda x: 2 * x)
        function.defvjp(lambda x: (2 * x, None), lambda _, dy: (backward(dy),))
        return function

    class Scale(framework.autograd.Function):
        @staticmethod
        def forward(ctx, factor, x):
            return factor * x

        @staticmethod
        def backward(ctx, dy):
            return None, backward(dy)

    return lambda x: Scale.apply(2, x)


@pytest.mark.parametrize(("adapter", "mode"), DRIVERS)
def test_a_failing_backward_pass_keeps_the_outputs(adapter, mode):
    seen = load(adapter, mode)[1].observe(doubling(adapter, lambda dy: 1 / 0), call_on(tensor()))
    assert (seen.status, seen.stage, seen.message) == ("raised", "gradient", "ZeroDivisionError: division by zero")
    np.testing.assert_array_equal(seen.outputs[0].values, 2 * VALUES)


@pytest.mark.parametrize(("adapter", "mode"), DRIVERS)
@pytest.mark.parametrize("inside", [False, True])
def test_a_backward_pass_of_the_wrong_dtype_shows(adapter, mode, inside):
    framework, driver = load(adapter, mode)
    widen = {
        "torch": lambda dy: 2 * dy.float(),
        "jax": lambda dy: 2 * dy.astype("float32"),
        "mlx": lambda dy: 2 * dy.astype(framework.float32),
        "tensorflow": lambda dy: 2 * framework.cast(dy, "float32"),
    }
    custom = doubling(adapter, widen[adapter])
    seen = driver.observe((lambda x: custom(x * x) * 3) if inside else custom, call_on(tensor("float16")))
    assert (seen.status, seen.stage) == ("raised", "gradient") or seen.gradients["x"].dtype == "float32"


@pytest.mark.parametrize("adapter", ["torch", "tensorflow"])
def test_an_unused_input_has_no_gradient(adapter):
    seen = load(adapter)[1].observe(lambda x, weight: x * 2, call_on(tensor(), weight=tensor()))
    assert seen.gradients["weight"] is None


@pytest.mark.parametrize(("adapter", "name"), [("torch", "gelu"), ("tensorflow", "softplus")])
def test_only_a_binding_may_refuse_a_dtype(adapter, name):
    framework, driver = load(adapter)
    function = getattr(getattr(framework.nn, "functional", framework.nn), name)
    assert driver.observe(function, call_on(tensor("int32")), refusals=True).status == "unsupported"
    assert driver.observe(function, call_on(tensor("int32"))).status == "raised"


def test_torch_blames_only_the_leaves_behind_a_wrong_dtype():
    custom = doubling("torch", lambda dy: 2 * dy.double())
    seen = load("torch")[1].observe(lambda x, weight: custom(x + 1) * weight, call_on(tensor(), weight=tensor()))
    assert {name: dx.dtype for name, dx in seen.gradients.items()} == {"x": "float64", "weight": "float32"}


@pytest.mark.parametrize(
    ("layout", "strides"),
    [("transposed", (1, 2, 6)), ("sliced", (27, 9, 2)), ("channels_last", (12, 1, 3)), ("broadcast", (0, 4, 1))],
)
def test_torch_layouts(layout, strides):
    seen_strides = []
    custom = doubling("torch", lambda dy: seen_strides.append(dy.stride()) or 2 * dy)
    x = tensor("bfloat16", layout, np.stack([np.arange(12).reshape(3, 4)] * 2))
    seen = load("torch")[1].observe(lambda x: seen_strides.append(x.stride()) or custom(x), call_on(x))
    assert seen_strides == [strides, strides]
    np.testing.assert_array_equal(seen.outputs[0].values, 2 * x.values)
    np.testing.assert_array_equal(seen.gradients["x"].values, 2 * x.values)


def test_torch_reports_what_was_written_to():
    custom, call = doubling("torch", lambda dy: dy.mul_(2)), call_on(tensor())
    seen = load("torch")[1].observe(lambda x: (x.data.add_(1), custom(x))[1], call)
    assert seen.changed == ("x", "cotangent")
    np.testing.assert_array_equal(call.tensors["x"].values, VALUES)


def test_torch_differentiates_under_the_callers_grad_mode():
    torch, driver = load("torch")
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert driver.observe(torch.sin, call_on(tensor())).gradients["x"] is not None
            assert not torch.is_grad_enabled()
    assert driver.observe(torch.detach, call_on(tensor())).gradients == {"x": None}


def test_torch_keeps_its_generator():
    torch, driver = load("torch")
    before = torch.get_rng_state()
    with driver.preserved():
        driver.observe(torch.rand_like, call_on(tensor()))
    assert torch.equal(torch.get_rng_state(), before)


def test_tensorflow_keeps_its_generator():
    tf, driver = load("tensorflow")
    generator = tf.random.get_global_generator()
    before = generator.state.numpy()
    with driver.preserved():
        driver.observe(lambda x: x + generator.normal(x.shape), call_on(tensor()))
    assert tf.random.get_global_generator() is generator
    np.testing.assert_array_equal(generator.state.numpy(), before)


def test_jax_turns_x64_on_only_for_float64():
    jax, driver = load("jax", "compiled")
    flags = []
    for dtype in ("int64", "float64"):
        driver.observe(lambda x: flags.append(jax.config.jax_enable_x64) or x, call_on(tensor(dtype)))
    assert [*flags, jax.config.jax_enable_x64] == [False, True, False]


def test_jax_traces_each_signature_once_even_if_it_fails():
    driver, traces = load("jax", "compiled")[1], []

    def function(x, size):
        traces.append(size)
        return x.reshape(size, 3)

    for size, status in [(2, "ok"), (4, "raised")] * 3:
        assert driver.observe(function, Call("op", "api", {"x": tensor()}, {"size": size})).status == status
    assert traces == [2, 4]


def test_jax_auto_runs_what_cannot_be_traced():
    def function(x):
        return x if x.sum() > 0 else -x

    assert load("jax", "compiled")[1].observe(function, call_on(tensor())).status == "raised"
    seen = load("jax", "auto")[1].observe(function, call_on(tensor()))
    np.testing.assert_array_equal(seen.gradients["x"].values, VALUES)
