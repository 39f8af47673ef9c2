"""Errors that are plain to see, though a standard algorithm could make them."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import round_to
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.gross import _gain
from layerdiff.judge.judging import verdict_of


def graded(case, name, change):
    """With one gradient changed."""
    filled, dtype = FilledCase(OPS[case.op], replace(case, differentiate=(name,))), case.precision.name
    want = filled.expectation.want
    y, dx = (Tensor(round_to(np.asarray(x, float), dtype), dtype) for x in (want[0], change(want[name])))
    verdict = verdict_of(filled, Observation(outputs=(y,), gradients={name: dx}))
    return [(str(mismatch.symptom), mismatch.major) for mismatch in verdict.mismatches]


@pytest.mark.parametrize(("factor", "found"), [(1, []), (1.15, [("digits", False)]), (4, [("gross", True)])])
def test_a_saved_logsumexp_does_not_excuse_a_gradient_that_is_several_times_too_large(make_case, factor, found):
    tensors = {"query": [[[3000.0]]], "key": [[[3000.0], [-3000.0]]], "value": [[[1.0], [2.0]]]}
    case = make_case("scaled_dot_product_attention", **tensors)
    assert graded(case, "value", lambda want: want * factor) == found


def test_a_gross_error_that_rounded_input_explains_is_minor(make_case):
    case = make_case("logsumexp", "bfloat16", x=[[1024.0] * 4])
    assert graded(case, "x", lambda want: want) == []
    assert graded(case, "x", np.ones_like) == [("gross", False)]  # as exp(x - y) gives


def test_a_total_loss_that_nobody_could_see_is_only_lost_digits(make_case):
    assert graded(make_case("tanh", x=[12.0]), "x", np.zeros_like) == [("digits", False)]


def test_a_rounding_of_large_terms_is_not_major(make_case):
    """Fused attention takes Σpg from its rounded output, which a large query then scales up."""
    tensors = {"query": [[[3000.0]]], "key": [[[1.0], [-1.0]]], "value": [[[3000.0], [1.0]]]}
    case = make_case("scaled_dot_product_attention", **tensors)
    assert graded(case, "key", lambda want: want + np.array([[1.0], [0.0]])) == [("gross", False)]


@pytest.mark.parametrize(("error", "major"), [(1.0, False), (1e5, True)])
def test_terms_whose_total_is_zero_for_any_input_may_keep_one_rounding(error, major, make_case):
    """A bias of the keys moves all logits alike. Its gradient's terms are 10⁸ here, so float32 keeps about 10."""
    weights = {f"{name}_proj_weight": [[1.0]] for name in ("q", "k", "v", "out")}
    tensors = {"query": [[[1e4]]], "key": [[[1.0], [-1.0]]], "value": [[[1e4], [1.0]]], "in_proj_bias": [1.0] * 3}
    case = make_case("multi_head_attention", options={"num_heads": 1}, **tensors, **weights)
    found = graded(case, "in_proj_bias", lambda want: want + np.array([0, error, 0]))
    assert [is_major for _, is_major in found] == [major]


def test_a_saturated_state_that_many_rows_share_is_minor(make_case):
    """float16 stores tanh(-4.9) as -1, so each row loses a slope of 2e-4, and 512 rows lose the whole gradient."""
    x, dy = (TensorSpec((512, 1), "float16", Recipe("pick", (value,))) for value in (-4.9, 1))
    h = TensorSpec((512, 1), "float16", Recipe("pick", (0,)))
    case = make_case("rnn_cell", "float16", x=x, h0=h, weight_ih=[[1.0]], weight_hh=[[1.0]])
    assert graded(replace(case, cotangents=(dy,)), "weight_ih", np.zeros_like) == [("gross", False)]


def test_it_is_minor_however_many_elements_are_tied(make_case):
    case = make_case("logsumexp", "bfloat16", x=TensorSpec((2, 5000), "bfloat16", Recipe("uniform", (3000, 9020), 1)))
    assert graded(case, "x", lambda want: want > 0.01) == [("gross", False)]


def test_an_input_counts_as_often_as_an_element_grows_with_it(make_case):
    case = make_case("mse_loss", x=[3000.0], target=[0.0])
    e = FilledCase(OPS[case.op], case).expectation
    assert (_gain(e, 0).item(), _gain(e, "x").item()) == (3000.0**2, 3000.0)
