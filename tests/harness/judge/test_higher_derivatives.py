"""Forward mode and second derivatives, from the draw to the finding."""

from dataclasses import replace

import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.recipes import literal
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")


def graded(result):
    return {(finding.stage, finding.severity) for finding in result.findings if finding.kind == "value"}


@pytest.fixture
def along(make_case):
    def filled(op, derivative, x, t, **options):
        case = make_case(op, "float64", x=x, options=options)
        tangents = {"x": TensorSpec(np.shape(t), "float64", literal(np.array(t, float)))}
        cotangents = () if derivative == "jvp" else case.cotangents
        return FilledCase(OPS[op], replace(case, derivative=derivative, tangents=tangents, cotangents=cotangents))

    return filled


@pytest.mark.parametrize(("tangent", "right"), [(0, True), (0.7, True), (2, True), (2.1, False), (-0.1, False)])
def test_the_jvp_at_a_kink_lies_between_its_sides(along, tangent, right):
    seen = Observation(tangents=(Tensor(np.array([tangent, 3.0]), "float64"),))
    assert (verdict_of(along("relu", "jvp", [0, 1], [2, 3]), seen).outcome == "agreed") == right


@pytest.mark.parametrize(("tangent", "right"), [(2, True), (2.5, True), (3, True), (5, False), (9, False)])
def test_the_jvp_at_a_tie_lies_among_the_tied_tangents(along, tangent, right):
    filled = along("max_pool1d", "jvp", [[1, 1, 0]], [[2, 3, 9]], kernel_size=3)
    seen = Observation(tangents=(Tensor(np.array([[tangent]]), "float64"),))
    assert (verdict_of(filled, seen).outcome == "agreed") == right


@pytest.mark.parametrize(("second", "right"), [(0.5, True), (0, False)])
def test_a_smooth_point_of_a_formula_with_kinks_has_one_second_derivative(along, second, right):
    seen = Observation(second={"x": Tensor(np.array([second]), "float64")})
    assert (verdict_of(along("softplus", "reverse_over_reverse", [0], [2]), seen).outcome == "agreed") == right


def test_a_case_id_holds_the_new_axes(along):
    case = replace(along("tanh", "forward_over_reverse", [1], [2]).case, placement="sharded", compute="float16")
    assert ids.decode(ids.encode(case)) == case
    with pytest.raises(ids.CaseIdError, match="later layerdiff"):
        ids.decode(ids.encode(replace(case, derivative="third")))


class WrongJvp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x.tanh()

    @staticmethod
    def backward(ctx, dy):
        return dy * (1 - ctx.saved_tensors[0].tanh() ** 2)

    @staticmethod
    def jvp(ctx, t):
        return t * (1 - ctx.saved_tensors[0].tanh())


class SavedSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(1 - x.tanh() ** 2)
        return x.tanh()

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0]


def check(function, **more):
    return layerdiff.check(function, "tanh", **{"framework": "torch", "dtypes": "float32", "cases": 60} | more)


def test_a_wrong_jvp_is_found_and_can_be_skipped():
    result = check(WrongJvp.apply)
    assert graded(result) == {("jvp", "major")}
    assert ids.decode(result.findings[0].case).tangents["x"].size == 1
    assert not check(WrongJvp.apply, case=result.findings[0].case)
    assert check(WrongJvp.apply, skip="jvp").axes == ("inference", "second_order")


def test_what_was_never_promised_is_major_only_if_it_is_required():
    assert graded(check(SavedSlope.apply)) == {("second_order", "minor")}
    assert graded(check(SavedSlope.apply, require="second_order")) == {("second_order", "major")}
    (missing,) = (f for f in check(SavedSlope.apply, require="jvp").findings if f.severity == "major")
    assert (missing.kind, missing.stage) == ("error", "jvp")


def test_a_wrong_second_derivative_is_found_in_jax():
    @jax.custom_jvp
    def tanh(x):
        return jax.numpy.tanh(x)

    tanh.defjvp(lambda x, t: (tanh(*x), t[0] * (1 - tanh(*x) * jax.lax.stop_gradient(tanh(*x)))))
    assert {stage for stage, grade in graded(check(tanh, framework="jax")) if grade == "major"} == {"second_order"}


def test_tensorflows_forward_mode_and_map_are_not_held_against_a_custom_gradient():
    tf = pytest.importorskip("tensorflow")

    @tf.custom_gradient
    def tanh(x):
        return tf.tanh(tf.stop_gradient(x)) + 0 * x, lambda dy: dy * (1 - tf.tanh(x) ** 2)

    assert graded(check(tanh, framework="tensorflow", cases=20, skip="second_order")) == {
        ("jvp", "minor"),
        ("gradient", "minor"),
    }


def test_a_wrong_gradient_is_not_reported_again_as_a_second_derivative():
    assert {stage for stage, _ in graded(check(lambda x: 2 * x.tanh()))} == {"forward", "gradient"}


@pytest.mark.parametrize("arguments", [{"require": "hessian"}, {"skip": ["jvp"], "require": ["jvp"]}])
def test_bad_axes_are_refused(arguments):
    with pytest.raises(ValueError, match=r"unknown axis|both required and skipped"):
        check(torch.tanh, **arguments)


def test_a_wrong_second_derivative_is_found_by_forward_mode_alone(along):
    def tanh(x):
        """Its slope is right, but is taken for a constant."""

        @jax.custom_jvp
        def slope(x, t):
            return t * (1 - jax.numpy.tanh(x) ** 2)

        slope.defjvp(lambda primals, tangents: (slope(*primals), 0 * tangents[0] + slope(primals[0], tangents[1])))
        own = jax.custom_jvp(jax.numpy.tanh)
        own.defjvp(lambda x, t: (own(*x), slope(*x, *t)))
        return own(x)

    filled = along("tanh", "forward_over_forward", [0.5, -1], [2, 3])
    driver, call = load_driver("jax", "eager"), filled.call("tanh")
    assert verdict_of(filled, driver.observe(jax.numpy.tanh, call)).outcome == "agreed"
    assert verdict_of(filled, driver.observe(tanh, call)).major


@pytest.mark.parametrize(
    ("in_forward_mode", "found"),
    [(0, []), (1, [("minor", "unlike reverse mode")]), (2, [("major", "wrong formula")])],
)
def test_forward_mode_is_held_to_a_gradient_that_is_not_the_derivative(in_forward_mode, found):
    class Padded(torch.autograd.Function):
        @staticmethod
        def forward(ctx, weight):
            return weight.clone()

        @staticmethod
        def backward(ctx, dy):
            return torch.cat([0 * dy[:1], dy[1:]])

        @staticmethod
        def jvp(ctx, t):
            return torch.cat([in_forward_mode * t[:1], t[1:]])

    def embedding(x, weight, padding_idx):
        return Padded.apply(weight)[x]

    more = {"options": {"padding_idx": 0}, "shapes": {"x": (6,), "weight": (2, 3)}, "require": "jvp"}
    result = layerdiff.check(embedding, "embedding", framework="torch", dtypes="float32", cases=40, **more)
    worst = sorted((f.severity, f.cause) for f in result.findings if f.stage == "jvp")[:1]
    assert worst == found
