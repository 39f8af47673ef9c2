"""What the judge allows at inner kinks and ties, for indices and for composites, and what it still refuses."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.discovery.registry import load_bindings, load_driver, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import literal
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.repro.load import load_case

SOUND = {
    "flash attention with large logits": (
        "ld1-multi_head_attention-lVPbCsIwDP2XPcfRJm03_ZUiRVAQQafinsb-3S5t1W1SNuhjz0nOJelT8BssAhGgGVOPh25rWQU1Vmnwb6P"
        "0HkRJfqblxCIN5Vi0FBmWEPkiHl2b_zzwE9rA-XD3Z3NxyWqLJidUlOh5qKYoaw6mDNZDlRJBymokyapiaNO-Vu08hIMaGfu9JbCDh-wHl86"
        "GdnIplCQZ3RPR_dSU2IgQaApkauLUl6namYRP-xYUzSeLvE9T7Lri1l7d-XQ4-nPFvn8Dnx78bw"
    ),
    "a subnormal step in the backward pass": (
        "ld1-weight_norm-Q1ZkqmMUi2QtspHGBgZ6BjpGYNIQg0QWR1YJJkFOiVZKB4Y60Bxc5hvomZvFglTCXKkD0QF3LIbbwCEM8ytQKl_JqhoS"
        "jaCArq0FAAz-vho"
    ),
    "a guard constant in float32": (
        "ld1-cosine_embedding_loss-Q1eEZBXYDzrRuuapugbmIAOjga4vKC0xwqkUanE0LKp0ovEog7oI6pzYWgCsS_bX"
    ),
}


def symptoms(case, **gradients):
    filled = FilledCase(OPS[case.op], case)
    want = filled.expectation.want | gradients
    tensors = {item: Tensor(np.array(values, np.float32), "float32") for item, values in want.items()}
    return {m.symptom for m in verdict_of(filled, Observation(outputs=(tensors.pop(0),), gradients=tensors)).mismatches}


def test_any_subgradient_is_right_at_a_kink_inside_a_formula(make_case):
    case = make_case("l1_loss", x=[0.0, 1.0], target=[0.0, 0.5], options={"reduction": "sum"})
    assert not any(symptoms(case, x=[slope, 1]) for slope in (-1, 0, 0.3, 1))
    assert symptoms(case, x=[1.1, 1]) == symptoms(case, x=[0, 0.9]) == {"number"}


def test_each_tied_maximum_inside_a_formula_may_take_the_gradient_and_no_other_element(make_case):
    case = make_case("maxout", x=[0.0, 0.0, 0.0, -1.0], options={"pieces": 4})
    assert not any(symptoms(case, x=split) for split in ([1, 0, 0, 0], [0, 1, 0, 0], [0, 0.5, 0.5, 0]))
    assert symptoms(case, x=[0, 0, 0, 1]) == {"number"}


@pytest.mark.parametrize(
    ("index", "dtype", "want"), [(300, "int32", set()), (299, "int64", {"number"}), (300, "float32", {"dtype"})]
)
def test_an_index_is_exact_whatever_the_precision(index, dtype, want):
    x = TensorSpec((301,), "bfloat16", literal(np.arange(301) == 300))
    filled = FilledCase(OPS["top_k"], Case("top_k", {"x": x}, {"k": 1}, (), ()))
    outputs = (Tensor(np.ones(1, np.float32), "bfloat16"), Tensor(np.array([index], dtype), dtype))
    assert {m.symptom for m in verdict_of(filled, Observation(outputs=outputs)).mismatches} == want


def test_a_composite_whose_inner_layer_overflows_is_not_ordinary(make_case):
    def ordinary(size):
        tensors = {"x": [size], "weight": [[1.0]], "lora_a": [[100.0]], "lora_b": [[0.001]]}
        case = make_case("lora_linear", "float16", gradients=False, **tensors)
        return FilledCase(OPS[case.op], case).expectation.ordinary

    assert (ordinary(600.0), ordinary(700.0)) == (True, False)


def test_a_position_that_rounding_loses_has_no_answer(make_case):
    def free(dtype):
        options = {"padding_mode": "reflection"}
        case = make_case("grid_sample", dtype, x=np.ones((1, 1, 2, 50)), grid=[[[[30.0, 0.0]]]], options=options)
        return FilledCase(OPS[case.op], case).expectation.answers[0].free.all()

    assert (free("float32"), free("bfloat16")) == (False, True)


def test_shrinking_may_not_leave_a_domain(make_case):
    case = make_case("binary_cross_entropy", x=[0.5], target=[1.0])
    outside = replace(case, tensors={**case.tensors, "x": replace(case.tensors["x"], recipe=literal(np.array([1.5])))})
    assert (OPS[case.op].admits(case), OPS[case.op].admits(outside)) == (True, False)


def test_subnormals_may_be_flushed_into_a_tie_with_the_base_of_a_scatter(make_case):
    def wrong(size):
        tensors = {"x": [-size], "index": TensorSpec((1,), "int64", literal(np.zeros(1))), "base": [size]}
        case = make_case("scatter", options={"size": 1, "reduce": "max"}, **tensors)
        return symptoms(case, x=[0.5], base=[0.5])

    assert (wrong(9e-39), wrong(1.0)) == (set(), {"number"})


def test_a_subnormal_result_that_is_off_is_never_major(make_case):
    def majors(got):
        filled = FilledCase(OPS["leaky_relu"], make_case("leaky_relu", "float16", x=[-1e-4], gradients=False))
        verdict = verdict_of(filled, Observation(outputs=(Tensor(np.array([got], np.float16), "float16"),)))
        return [m.major for m in verdict.mismatches]

    assert (majors(-2e-5), majors(-2e-4)) == ([False], [True])


def test_the_slope_of_a_cross_entropy_may_have_a_floor_only_next_to_certainty(make_case):
    def wrong(x, slope):
        return symptoms(make_case("binary_cross_entropy", x=[x], target=[1.0]), x=[slope])

    assert (wrong(1e-14, -1e12), wrong(1e-10, -1e9)) == (set(), {"number"})


@pytest.mark.parametrize("case_id", SOUND.values(), ids=SOUND)
def test_a_sound_kernel_of_torch_that_loses_what_its_algorithm_does(case_id):
    pytest.importorskip("torch")
    filled = load_case(case_id)
    api = routes("torch")[filled.op.name][0]
    seen = load_driver("torch", "eager").observe(load_bindings("torch")[filled.op.name, api], filled.call(api))
    assert seen.status == "ok"
    assert [m for m in verdict_of(filled, seen).mismatches if m.major] == []
