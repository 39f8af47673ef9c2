"""The judge on observations whose rightness is known by construction."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import FLOATS, PRECISIONS, round_to
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.expectation import HAS_LONG_DOUBLE
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of

NAN, INF = np.nan, np.inf


def answer(case, dtype=None, **changed):
    """The true results rounded once, with `y` or `dx` replaced."""
    filled = FilledCase(OPS[case.op], case)
    dtype = dtype or case.precision.name
    tensors = {}
    for item, want in filled.expectation.want.items():
        values = np.array(changed.get("y" if item == 0 else f"d{item}", want), np.float64)
        tensors[item] = Tensor(round_to(values, dtype), dtype)
    return filled, Observation(outputs=(tensors.pop(0),), gradients=tensors)


def symptoms(case, dtype=None, **changed):
    filled, seen = answer(case, dtype, **changed)
    return {(m.symptom, m.stage, "major" if m.major else "minor") for m in verdict_of(filled, seen).mismatches}


@pytest.mark.parametrize("dtype", FLOATS)
def test_one_rounding_agrees_and_forty_do_not(make_case, dtype):
    case = make_case("sigmoid", dtype, x=[0.5])
    filled, seen = answer(case)
    assert verdict_of(filled, seen).outcome == "agreed"
    off = float(filled.expectation.want[0][0]) * (1 + 40 * PRECISIONS[dtype].eps)
    assert symptoms(case, y=[off]) == {("number", "forward", "major")}


def test_float32_accuracy_in_float64_is_major(make_case):
    case = make_case("leaky_relu", "float64", x=[-1.0])
    assert symptoms(case, y=[np.float32(-0.01)]) == {("number", "forward", "major")}


def test_the_bound_follows_the_problem_and_not_the_result(make_case):
    cancelling = make_case("linear", x=[1000.0, -1000.0], weight=[[1.0, 1.0]], gradients=False)
    assert not symptoms(cancelling, y=[1e-4])
    tiny = make_case("linear", x=[1e-3, -1e-3], weight=[[1.0, 1.0]], gradients=False)
    assert symptoms(tiny, y=[1e-4]) == {("number", "forward", "major")}


def test_what_the_textbook_formula_loses_is_minor(make_case):
    assert symptoms(make_case("sigmoid", x=[30.0]), dx=[0]) == {("digits", "gradient", "minor")}


def test_a_fault_that_needs_extraordinary_input_is_minor(make_case):
    assert symptoms(make_case("relu", x=[1e4]), y=[INF]) == {("non-finite", "forward", "major")}
    assert symptoms(make_case("relu", x=[2e4]), y=[INF]) == {("non-finite", "forward", "minor")}


@pytest.mark.parametrize("mask", [-INF, -1e9])
def test_a_masked_logit_is_ordinary(make_case, mask):
    case = make_case("softmax", x=[1.0, mask], gradients=False)
    assert symptoms(case, y=[NAN, 0]) == {("non-finite", "forward", "major")}


@pytest.mark.parametrize(("x", "severity"), [(1.0, "major"), (100.0, "minor"), (800.0, "minor")])
def test_a_result_beyond_the_dtype_is_not_ordinary_even_beyond_float64(make_case, x, severity):
    if x > 700 and not HAS_LONG_DOUBLE:
        pytest.skip("needs long double")
    with np.errstate(all="ignore"):
        case = make_case("log_poisson_loss", x=[x, 1.0], target=[1.0, 1.0])
        assert symptoms(case, dtarget=[NAN, NAN]) == {("non-finite", "gradient", severity)}


def test_a_huge_negative_logit_is_no_mask(make_case):
    case = make_case("softmax", x=[1.0, -2e38], gradients=False)
    assert symptoms(case, y=[NAN, 0]) == {("non-finite", "forward", "minor")}


@pytest.mark.parametrize(
    ("first_frame", "faults"), [([0, -INF], set()), ([0, -1e9], set()), ([0, 0], {("non-finite", "gradient", "major")})]
)
def test_a_ctc_loss_whose_paths_are_all_masked_has_no_gradient(make_case, first_frame, faults):
    indices = {"targets": [1], "input_lengths": 1, "target_lengths": 1}
    with np.errstate(all="ignore"):
        case = make_case("ctc_loss", x=[first_frame, [0, -INF]], **indices, dtypes=dict.fromkeys(indices, "int64"))
    assert symptoms(case, dx=np.full((2, 2), NAN)) == faults


def test_no_logits_are_large_enough_to_excuse_wild_weights_in_attention(make_case):
    def graded(size):
        ones = np.ones((1, 8, 1))
        case = make_case("scaled_dot_product_attention", query=size * ones, key=size * ones, value=ones)
        case = replace(case, differentiate=("value",), options={"scale": 10.0})
        return symptoms(case, dvalue=np.exp(64) * ones)  # float32 rounds a logit of 1e9 by this much

    assert graded(1e4) == {("gross", "gradient", "major")}
    assert graded(100) == {("number", "gradient", "major")}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "x", "slopes"), [("relu", 0, (0, 0.5, 1)), ("hard_sigmoid", -3, (0, 0.1, 1 / 6))])
def test_any_subgradient_is_right_at_a_kink(make_case, dtype, op, x, slopes):
    case = make_case(op, dtype, x=[x])
    assert not any(symptoms(case, dx=[slope]) for slope in slopes)
    assert symptoms(case, dx=[slopes[-1] * 1.5]) == {("number", "gradient", "major")}


def test_a_rounding_may_cross_a_kink_but_no_more(make_case):
    assert not symptoms(make_case("hard_sigmoid", x=[3.0000005]), dx=[1 / 6])
    assert symptoms(make_case("hard_sigmoid", x=[3.00001]), dx=[1 / 6]) == {("number", "gradient", "major")}


def test_a_smooth_point_gets_no_such_freedom(make_case):
    assert symptoms(make_case("elu", x=[0.0]), dx=[0]) == {("number", "gradient", "major")}


def test_a_tie_may_be_split_but_keeps_its_total(make_case):
    case = make_case("max_pool2d", x=[[[2, 2], [1, 0]]], options={"kernel_size": 2})
    assert not any(symptoms(case, dx=[[split, [0, 0]]]) for split in ([1, 0], [0, 1], [0.25, 0.75]))
    assert symptoms(case, dx=[[[1, 1], [0, 0]]]) == {("total", "gradient", "major")}


def test_a_near_tie_is_no_tie(make_case):
    case = make_case("max_pool2d", x=[[[2, 2 + 2**-22], [1, 0]]], options={"kernel_size": 2})
    assert symptoms(case, dx=[[[1, 0], [0, 0]]]) == {("number", "gradient", "major")}


def test_a_row_with_no_answer_is_free_but_must_not_spoil_others(make_case):
    case = make_case("softmax", x=[[-INF, -INF], [0, 0]], gradients=False)
    assert not any(symptoms(case, y=[row, [0.5, 0.5]]) for row in ([NAN, NAN], [0, 0], [0.5, 0.5]))
    assert symptoms(case, y=np.full((2, 2), NAN)) == {("non-finite", "forward", "major")}


def test_a_nan_must_not_vanish(make_case):
    assert symptoms(make_case("relu", x=[NAN], gradients=False), y=[0]) == {("special", "forward", "minor")}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_terms_and_results_may_be_flushed(make_case, dtype):
    assert not symptoms(make_case("linear", dtype, x=[1e-38] * 4, weight=[[1] * 4], gradients=False), y=[0])
    assert not symptoms(make_case("leaky_relu", dtype, x=[-2e-39], gradients=False), y=[-2e-39])


def test_any_order_of_summation_is_sound_in_float32_but_only_a_tree_in_16_bits(make_case):
    def summed(dtype, count):
        x = TensorSpec((count,), dtype, Recipe("pick", (0.1,)))
        case = make_case("linear", dtype, x=x, weight=TensorSpec((1, count), dtype, Recipe("pick", (1,))))
        return symptoms(case, y=np.cumsum(x.values())[-1:])

    assert not summed("float32", 70_000)
    assert summed("float16", 5000) == {("number", "forward", "major")}


@pytest.mark.parametrize(
    ("op", "x_shape", "weight_shape"),
    [("linear", (800,), (1, 800)), ("conv1d", (8, 100), (1, 8, 100)), ("conv_transpose1d", (800, 1), (800, 1, 1))],
)
def test_an_accumulator_may_start_from_the_bias(make_case, op, x_shape, weight_shape):
    x, weight = np.full(x_shape, 2.0**-13), np.full(weight_shape, 2.0**-12)  # each product is absorbed by the bias
    case = make_case(op, x=x, weight=weight, bias=[1.0], gradients=False)
    shape = FilledCase(OPS[op], case).expectation.want[0].shape
    assert not symptoms(case, y=np.ones(shape))
    assert symptoms(case, y=np.full(shape, 0.999)) == {("number", "forward", "major")}


def test_a_case_that_zeros_would_pass_is_inconclusive(make_case):
    case = make_case("linear", "bfloat16", x=[256.0, -255.0], weight=[[1.0, 1.0]], gradients=False)
    filled, seen = answer(case, y=[0.5])
    assert verdict_of(filled, seen).outcome == "inconclusive"


def test_dtype_and_shape(make_case):
    case = make_case("relu", x=[1.0, 2.0])
    assert symptoms(case, "float64") == {("dtype", "forward", "major"), ("dtype", "gradient", "major")}
    assert symptoms(case, y=[[1, 2]]) == {("shape", "forward", "major")}


def test_mixed_dtypes_may_be_refused_but_not_by_the_backward_pass_alone(make_case):
    filled, seen = answer(make_case("linear", x=[1.0], weight=[[2.0]], dtypes={"weight": "float64"}, gradients=False))
    assert verdict_of(filled, Observation("raised", message="no")).outcome == "unsupported"
    (mismatch,) = verdict_of(filled, replace(seen, status="raised", stage="gradient")).mismatches
    assert mismatch.key == ("raised", "gradient", True)


def test_integer_input_must_not_truncate_the_result(make_case):
    case = make_case("sigmoid", "int32", x=[1], gradients=False)
    assert not symptoms(case, "float32")
    assert symptoms(case, "int32") == {("truncated", "forward", "major")}


def test_changed_inputs_missing_gradients_and_repeats(make_case):
    filled, seen = answer(make_case("tanh", x=[0.5]))
    nudged = replace(seen, outputs=(Tensor(np.nextafter(seen.outputs[0].values, np.float32(1)), "float32"),))
    for observations, key in [
        ([replace(seen, changed=("x",))], ("changed", "forward", True)),
        ([replace(seen, gradients={"x": None})], ("missing", "gradient", True)),
        ([seen, nudged], ("unrepeatable", "forward", False)),
    ]:
        assert [mismatch.key for mismatch in verdict_of(filled, *observations).mismatches] == [key]


@pytest.mark.parametrize(("length", "found"), [(70_000, {("vanished", "forward", "major")}), (100, set())])
def test_subnormals_may_be_flushed_unless_they_add_up(make_case, length, found):
    x = TensorSpec((length,), "float16", Recipe("pick", (1.4e-5,)))
    assert symptoms(make_case("relu", "float16", x=x, gradients=False), y=np.zeros(length)) == found
