"""What `check` passes to a function, how it is narrowed, and what it refuses."""

import functools

import pytest
from hypothesis import strategies as st

import layerdiff
from layerdiff import defaults

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def check(function, op, **more):
    return layerdiff.check(function, op, **{"framework": "torch", "dtypes": "float32", "cases": 40} | more)


def test_only_what_the_function_names_is_drawn():
    calls = []

    def needs_weight(x, weight, eps):
        calls.append((weight is None, eps))
        return F.rms_norm(x, x.shape[-1:], weight, eps)

    result = check(needs_weight, "rms_norm")
    assert result
    assert (result.drawn, result.defaults) == (("weight", "eps"), dict.fromkeys(("mask", "normalized_shape", "axes")))
    assert not any(absent for absent, _ in calls)
    assert len({eps for _, eps in calls}) > 2
    assert "Left at the default: mask=None, normalized_shape=None" in str(result)


def test_a_tensor_is_absent_only_if_its_default_is_none():
    absent = set()
    assert check(lambda x, weight, bias=None: absent.add(bias is None) or F.linear(x, weight, bias), "linear")
    assert absent == {True, False}


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (F.rms_norm, "rms_norm"),  # normalized_shape has no default, so it cannot be None
        (F.gelu, "gelu"),
        (F.softmax, "softmax"),
        # It is documented to write to the weight. Under vmap it would count frequencies over the whole batch.
        (functools.partial(F.embedding, scale_grad_by_freq=False), "embedding"),
        (F.relu, "relu"),
        (torch.nn.SiLU(), "silu"),
        (lambda *args, **kwargs: F.avg_pool2d(*args, **kwargs), "avg_pool2d"),
        (lambda x, weight, /, *, eps: F.rms_norm(x, x.shape[-1:], weight, eps), "rms_norm"),
        (functools.partial(F.leaky_relu, negative_slope=0.25), "leaky_relu"),
        (lambda q, k, v, scale: (q @ k.mT * scale).softmax(-1) @ v, "scaled_dot_product_attention"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_usual_callables_fit(function, op):
    result = check(function, op)
    assert result, result
    assert result.agreed > 25


def test_options_pin_for_the_reference_or_are_drawn():
    fixed = check(lambda x: F.leaky_relu(x, 0.25), "leaky_relu", options={"negative_slope": 0.25})
    assert fixed
    assert fixed.pinned == {"negative_slope": 0.25}
    assert check(F.gelu, "gelu", options={"approximate": "tanh"})
    seen = set()
    assert check(F.rms_norm, "rms_norm", options={"normalized_shape": [4, 8]})
    for source in ([0.25, 0.75], st.sampled_from([0.25, 0.75])):
        seen.clear()
        check(lambda x, alpha: seen.add(alpha) or F.elu(x, alpha), "elu", options={"alpha": source})
        assert seen == {0.25, 0.75}


@pytest.mark.parametrize(
    "shapes", [[(2, 8), (3, 8)], [{"x": (2, 8)}, {"x": [3, 8]}], st.tuples(st.integers(2, 3), st.just(8))]
)
def test_shapes_hold_while_shrinking_too(shapes):
    seen = set()
    assert not check(lambda x: seen.add(tuple(x.shape)) or x.tanh(), "sigmoid", shapes=shapes, cases=12)
    assert seen <= {(2, 8), (3, 8)}


def test_the_shape_of_a_later_tensor_can_be_given():
    seen = set()
    assert check(lambda x, w: seen.add(tuple(w.shape)) or F.linear(x, w), "linear", shapes={"weight": (3, 7)})
    assert seen == {(3, 7)}


def test_gradients_can_be_left_out():
    assert check(lambda x, target: F.mse_loss(x, target.detach()), "mse_loss", gradients="x")
    assert check(lambda x: x.detach().relu(), "relu", gradients=False)


def test_state_that_is_not_returned_is_judged_in_place():
    def in_place(x, running_mean, running_var, training):
        return F.batch_norm(x, running_mean, running_var, training=training, momentum=0.5)

    result = check(in_place, "batch_norm", shapes=(4, 3), options={"training": True})
    assert any("new running_" in finding.message for finding in result.findings)
    evaluated = check(lambda x, mean, var: (x - mean) / (var + 1e-5).sqrt(), "batch_norm", shapes=(4, 3))
    assert evaluated
    assert not evaluated.notes


def test_a_parameter_that_the_op_lacks_is_pointed_out():
    with pytest.warns(UserWarning, match="rms_norm has no 'epsilon'.*did you mean 'eps'"):
        result = check(lambda x, epsilon=1e-6: F.rms_norm(x, x.shape[-1:], eps=epsilon), "rms_norm")
    assert "epsilon" in str(result)


@pytest.mark.parametrize(
    ("function", "op", "problem"),
    [
        (lambda x, epsilon: x, "rms_norm", "did you mean 'eps'"),
        (lambda x: x, "linear", "must take x, weight by position"),
        (lambda x, bias, weight: x, "linear", "has 'bias' where 'weight' is passed"),
        (lambda x: x, "max_pool2d", "does not take 'kernel_size'"),
        (lambda x: None, "relu", "returned None"),
        (lambda x: x.detach().numpy(), "relu", "returned numpy.ndarray"),
        (lambda x: (x, x), "relu", "returned 2 tensors"),
        (lambda x, a, b: x, "lstm", "returned 1 tensor, and must return torch tensors: y, h, c"),
        (torch.softmax, "softmax", "refused its arguments"),
        (3, "relu", "is not callable"),
    ],
)
def test_a_function_that_does_not_fit_is_shown_the_signature(function, op, problem):
    with pytest.raises(TypeError, match=rf"(?s){problem}.*expected signature is {op}\(x"):
        check(function, op)


@pytest.mark.parametrize(
    ("arguments", "error", "problem"),
    [
        ({"op": "rms_nrom"}, ValueError, "did you mean 'rms_norm'"),
        ({"framework": "toch"}, ValueError, "did you mean 'torch'"),
        ({"dtypes": ["flaot32"]}, ValueError, "did you mean 'float32'"),
        ({"options": {"esp": 1}}, ValueError, "did you mean 'eps'"),
        ({"options": {"eps": [1e-3, 1e-5]}}, TypeError, "does not take"),
        ({"options": {"eps": object()}}, TypeError, "must be a number"),
        ({"shapes": (2, -1)}, ValueError, "a shape is a tuple of sizes"),
        ({"shapes": {"weight": (2,)}}, ValueError, "unknown tensor 'weight'"),
        ({"case": "ld1-rms_norm-abc"}, ValueError, "damaged"),
        ({"options": {"eps": None}}, TypeError, "cannot take the options"),
        ({"options": {"weight": 1}}, ValueError, "is a tensor, not an option"),
        ({"gradients": None}, TypeError, "gradients must be"),
        ({"gradients": "weight"}, ValueError, "unknown tensor with a gradient"),
        ({"case": 3}, TypeError, "must be a case id"),
        ({"seed": 1.5}, TypeError, "seed must be an integer"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, error, problem):
    with pytest.raises(error, match=problem):
        check(lambda x: x, **{"op": "rms_norm"} | arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"dtypes": []},
        {"cases": 0},
        {"shapes": []},
        {"shapes": (0, 8)},
        {"shapes": [(2, 3), (3,)], "options": {"dim": 1}},
        {"dtypes": "int32"},
    ],
)
def test_a_check_in_which_no_case_can_run_fails(arguments):
    with pytest.raises(AssertionError, match="case"):
        check(lambda x, dim: x.softmax(dim), "softmax", **arguments)


def test_a_kernel_that_always_raises_fails():
    result = check(lambda x: 1 / 0, "relu")
    assert not result
    assert result.findings[0].got == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("cases", "effort", "cause"),
    [
        (10**11, 1.0, "cases may"),
        (10**400, 0.5, "cases may"),
        (None, 1e308, "effort 1e.308"),
        (10**6, 11.0, "effort 11"),
    ],
    ids=["many", "beyond a float", "effort", "both"],
)
def test_more_cases_than_could_finish_are_refused_at_once(cases, effort, cause, monkeypatch):
    monkeypatch.setattr(defaults, "check_settings", defaults.CheckSettings(effort=effort))
    with pytest.raises(ValueError, match=f"{cause}.* at most 10,000,000"):
        layerdiff.check(pytest.fail, "relu", framework="torch", cases=cases)
