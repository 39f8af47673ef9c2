"""Faults that need a model's size, a kind of call or many elements to show. A default check must find each."""

import math
from dataclasses import replace

import pytest

import layerdiff
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.model_sizes import sizes_of
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.plan import Planner
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
F = torch.nn.functional


def majors(function, op, dtypes="float32", cases=100, **more):
    """One dtype's share of a default check."""
    more = {"skip": ("inference", "jvp", "second_order"), **more}
    result = layerdiff.check(function, op, framework="torch", dtypes=dtypes, cases=cases, **more)
    return [finding for finding in result.findings if finding.severity == "major"]


def first_shape(finding):
    return next(iter(ids.decode(finding.case).tensors.values())).shape


@pytest.mark.parametrize(
    ("wrong", "shown"),
    [
        (lambda x: x.shape[-1:] == (3072,), lambda shape: shape[-1] == math.prod(shape) == 3072),
        (lambda x: x.numel() > 2**20, lambda shape: 2**20 < math.prod(shape) <= 1040 * 1024),
        (lambda x: x.ndim > 1 and x[..., 0:1].numel() > 65535, lambda shape: math.prod(shape[:-1]) > 65535),
    ],
    ids=["width", "elements", "rows"],
)
def test_a_fault_of_one_size_is_found_and_shrunk_to_it(wrong, shown):
    (finding,) = majors(lambda x: x.tanh() * (2 if wrong(x) else 1), "tanh", gradients=False)
    assert finding.cause == "wrong at this size"
    assert shown(first_shape(finding))


def test_one_wrong_row_at_the_end_of_a_large_tensor_is_found():
    def tanh(x):
        y = x.tanh()
        if x.numel() > 2**20:
            y[-1] = y[-2]
        return y

    assert majors(tanh, "tanh", gradients=False)


@pytest.mark.parametrize("op", ["rms_norm", "softmax", "linear", "scaled_dot_product_attention", "conv2d"])
@pytest.mark.parametrize("seed", range(3))
def test_a_default_check_plans_every_size_whatever_its_seed(op, seed):
    subject = Subject(TargetRecord("torch", "torch", "cpu", "eager"), "api", print)
    for job in Planner([OPS[op]], ["float64", "float32", "bfloat16", "float16"], seed, 400).share():
        assert set(job.sizes(subject)) == set(sizes_of(OPS[op]))


@pytest.mark.parametrize("seed", range(2))
def test_masks_of_the_lowest_number_fill_whole_tiles_and_rows_at_a_models_head_size(seed):
    tiles, rows = set(), set()

    def attention(query, key, value, attn_mask):
        if attn_mask.is_floating_point() and attn_mask.shape[-1] >= 100 and query.shape[-1] % 16 == 0:
            lowest = attn_mask == torch.finfo(attn_mask.dtype).min
            tiles.add(bool((lowest[..., :64].all(-1) & ~lowest.all(-1)).any()))
            rows.add(bool(lowest.all(-1).any()))
        return F.scaled_dot_product_attention(query, key, value, attn_mask)

    majors(attention, "scaled_dot_product_attention", seed=seed, gradients=False)
    assert (True in tiles, True in rows) == (True, True)


def test_a_float16_softmax_of_zeros_over_a_vocabulary_is_major():
    def softmax(x):
        e = (x - x.amax(-1, keepdim=True)).exp() if x.numel() else x
        return e / e.float().sum(-1, keepdim=True).half()

    causes = {w.cause for finding in majors(softmax, "softmax", "float16", gradients=False) for w in finding.causes}
    assert "all zeros" in causes


@pytest.mark.parametrize(("factor", "causes"), [(1.01, {"steady bias"}), (1.0, set())])
def test_a_bias_of_one_percent_in_bfloat16_is_major(factor, causes):
    found = majors(lambda x: (F.silu(x.double()) * factor).to(x.dtype), "silu", "bfloat16", gradients=False)
    assert {finding.cause for finding in found} == causes


def test_digits_that_a_standard_formula_loses_on_tiny_input_are_no_bias():
    def elu(x):
        z = x.float()
        return torch.where(z > 0, z, z.exp() - 1).to(x.dtype)

    assert not majors(elu, "elu", "bfloat16", 400, gradients=False, shapes=[(64,)])


@pytest.mark.parametrize(
    ("function", "op", "more"),
    [
        (lambda x: x.logsumexp(-1), "logsumexp", {"shapes": [(2, 20000)], "options": {"dim": -1}}),
        (F.triplet_margin_loss, "triplet_margin_loss", {"shapes": [(32, 224)], "options": {"margin": 0.3}}),
    ],
    ids=["a sum that hardly varies", "a constant beside large terms"],
)
def test_a_rounding_that_all_cases_of_a_size_share_is_no_bias(function, op, more):
    causes = {w.cause for finding in majors(function, op, "bfloat16", 24, **more) for w in finding.causes}
    assert "steady bias" not in causes


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (lambda x: not torch.is_grad_enabled(), "without gradients"),
        (lambda x: torch._C._functorch.is_batchedtensor(x), "vmap"),
        (lambda x: x.is_contiguous() and x.storage_offset() % 4, "memory layout"),
        (lambda x: x.ndim == 2 and x.stride(1) == 1 and x.stride(0) > x.shape[1] > 1, "memory layout"),
    ],
    ids=["no_grad", "vmap", "unaligned", "gaps"],
)
def test_a_fault_of_one_kind_of_call_is_found_and_named(wrong, cause):
    causes = {f.cause for f in majors(lambda x: x.tanh() * (2 if wrong(x) else 1), "tanh")}
    # The slices of a map along an inner axis are rows with gaps too.
    assert causes - ({"vmap"} if cause == "memory layout" else set()) == {cause}


def test_a_cotangent_with_masked_rows_keeps_its_values_in_another_call():
    x = TensorSpec((2, 2, 2), "float32", Recipe("normal", (0, 1)))
    mask = TensorSpec((2, 2, 2), "bool", Recipe("literal", (1, 1, 1, 1, 0, 0, 1, 1)))
    tensors = {"query": x, "key": x, "value": x, "attn_mask": mask}
    case = Case("scaled_dot_product_attention", tensors, {}, ("value",), (replace(x, layout="broadcast"),))
    filled = FilledCase(OPS[case.op], case).of_call(replace(case, way="vmap"))
    assert filled.call("api").cotangents[0].layout == "contiguous"


@pytest.mark.parametrize("cases", [1, 3])
def test_every_dtype_gets_a_case_however_few_are_asked_for(cases):
    result = layerdiff.check(torch.relu, "relu", framework="torch", cases=cases)
    assert result.dtypes == ("float64", "float32", "bfloat16", "float16")
    assert "over 2^20 elements" in result.tried["Not tried this time"]
    assert "Never tried: " in str(result)


def test_no_case_counts_as_failed_under_no_findings():
    result = layerdiff.check(
        lambda x: torch.tensor(x.numpy().clip(0)),
        "relu",
        framework="torch",
        cases=40,
        dtypes="f32",
        gradients=False,
    )
    assert (result.findings, result.failed) == ([], 0)
