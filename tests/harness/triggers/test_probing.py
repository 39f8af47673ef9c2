"""The trigger, the id and the witness of faults that are planted in torch's own functions."""

import numpy as np
import pytest

from layerdiff import Unsupported
from layerdiff.cases.model import ids
from layerdiff.cases.model.ways import MAPS
from layerdiff.reports.analysis.defects import defects

torch = pytest.importorskip("torch")
F = torch.nn.functional
QUICK = {"skipped": ("jvp", "second_order", "long", "empty", "high_rank"), "heavy": False}


@pytest.fixture
def majors(planted):
    def find(op, function, dtype="float32", cases=40, **changes):
        found = planted("torch", "eager", **{op: function})(op, dtype, cases, **(QUICK | changes)).findings
        return [defect for defect in defects(found) if defect.severity == "major"]

    return find


def conditions(defect):
    return defect.members[0].trigger[0].by_fact


def test_a_threshold_is_found_with_its_dtype_and_stage_and_the_id_does_not_follow_the_seed(majors):
    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return torch.relu(x)

        @staticmethod
        def backward(context, dy):
            (x,) = context.saved_tensors
            return torch.where((x.abs() >= 148) & (x.dtype == torch.float16), torch.nan, dy * (x > 0))

    (one,), (other,) = (majors("relu", lambda x: Relu.apply(x), "float16", seed=seed) for seed in (0, 1))
    assert (one.id, one.cause) == (other.id, other.cause)
    assert one.trigger.words.startswith("float16, gradient, |x| ≥ 1")
    assert 148 <= conditions(one)["sizes of x"].least <= 150
    assert all(
        abs(ids.decode(case).tensors["x"].values()).max() < 148 or "float16" not in ids.decode(case).floats
        for case in one.members[0].witness.guards
    )
    assert one.members[0].witness.guards


def test_a_length_is_bisected(majors):
    def softmax(x, *, dim):
        return torch.softmax(x, dim) * (1.5 if x.ndim and x.shape[-1] > 40 else 1)

    (defect,) = majors("softmax", softmax)
    assert conditions(defect)["axis -1 of x"].least == 41
    assert set(defect.stages) == {"forward", "gradient"}


def test_two_causes_in_one_op_stay_two(majors):
    def layer_norm(x, weight, bias, *, normalized_shape, eps):
        y = F.layer_norm(x, normalized_shape or x.shape[-1:], weight, None, eps=eps * 4 if eps > 1e-4 else eps)
        return y if bias is None else y - bias

    found = majors("layer_norm", layer_norm, cases=80, partners=())
    needs = [{fact for fact in conditions(defect) if fact in ("option eps", "tensor bias")} for defect in found]
    assert sorted(map(sorted, needs)) == [["option eps"], ["tensor bias"]]


def test_a_layout_and_a_gradient_that_is_not_wanted(majors):
    def linear(x, weight, bias=None):
        if not x.requires_grad and weight.requires_grad and x.ndim > 1 and x.stride(-1) > 1:
            weight = weight * 2 - weight.detach()
        return F.linear(x, weight, bias)

    (defect,) = majors("linear", linear, cases=200, partners=(), skipped=(*QUICK["skipped"], *MAPS))
    own = conditions(defect)
    assert defect.cause == "memory layout"
    assert (own["gradient of x"].among, "sliced" in own["layout of x"].among) == (("not wanted",), True)


def test_a_long_sum_keeps_only_what_it_needs(majors):
    if not torch.__version__.startswith("2.13."):
        pytest.skip("torch 2.13 adds up embedding's gradient in bfloat16")
    found = majors("embedding", F.embedding, "bfloat16", 120, skipped=("jvp", "second_order"))
    (defect,) = (one for one in found if one.cause == "narrow accumulator")
    case = ids.decode(defect.case)
    assert 100 < conditions(defect)["repeats of x"].least < 1000
    assert (case.options, len(set(case.tensors["x"].values().flat))) == ({}, 1)
    assert case.tensors["x"].size <= 1100


def test_an_api_that_says_so_has_a_limit_and_the_rest_of_it_is_still_judged(planted):
    def softmax(x, *, dim):
        if x.ndim != 2:
            raise RuntimeError("softmax only supports matrices")
        return torch.softmax(x, dim)

    result = planted("torch", "eager", softmax=softmax)("softmax", "float32", 40, **QUICK)
    assert [defect.impact for defect in defects(result.findings) if "supports" in defect.message] == ["limit"]
    assert not any(finding.severity == "major" for finding in result.findings)
    assert sum(tally.agreed for tally in result.tallies) >= 30


def test_a_derivative_that_is_lacking_is_said_and_not_counted(planted):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return torch.tanh(x)

        @staticmethod
        def backward(context, dy):
            return dy / torch.cosh(*context.saved_tensors) ** 2

    result = planted("torch", "eager", tanh=lambda x: Tanh.apply(x))("tanh", "float32", 60, integers=False, heavy=False)
    (tally,) = result.tallies
    assert tally.underived == ("jvp",)
    assert tally.unsupported < 5


@pytest.mark.parametrize(("wrong_from", "major"), [(15, False), (0, True)])
def test_a_higher_derivative_is_major_only_where_the_element_counts(planted, wrong_from, major):
    class Exact(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_forward(x)
            context.save_for_backward(x)
            return torch.sigmoid(x)

        @staticmethod
        def backward(context, dy):
            (x,) = context.saved_tensors
            return dy * torch.sigmoid(x) * torch.sigmoid(-x)

        @staticmethod
        def jvp(context, dx):
            (x,) = context.saved_tensors
            return dx * torch.sigmoid(x) * torch.sigmoid(-x) * torch.where(x < -2 * wrong_from, 1.01, 1)

    skipped = ("second_order", "long", "empty", "high_rank")
    run = planted("torch", "eager", sigmoid=lambda x: Exact.apply(x))
    found = [f for f in run("sigmoid", "float32", 600, skipped=skipped, heavy=False).findings if f.stage == "jvp"]
    assert found
    assert any(finding.severity == "major" for finding in found) == major


def test_a_near_tie_and_a_padded_gradient_are_two_defects_on_any_seed(majors):
    def max_pool1d(x, kernel_size, **options):
        """The gradient goes to the first element that is near the maximum, and twice if there is padding."""
        if np.min(options["padding"]) < 0:
            raise Unsupported("padding cannot be negative")
        coarse = x.detach().bfloat16().to(x.dtype)
        _, first = F.max_pool1d(coarse, kernel_size, return_indices=True, **options)
        routed = x.gather(-1, first.clamp(0, x.shape[-1] - 1)) * (2 if options.get("padding") not in (0, (0,)) else 1)
        return F.max_pool1d(x.detach(), kernel_size, **options) + (routed - routed.detach()).nan_to_num(0, 0, 0)

    skipped = (*QUICK["skipped"], *MAPS)
    one, other = (
        {
            (defect.id, defect.cause)
            for defect in majors("max_pool1d", max_pool1d, cases=60, seed=seed, skipped=skipped, integers=False)
        }
        for seed in (0, 1)
    )
    assert one == other
    assert sorted(cause for _, cause in one) == ["tie or kink", "wrong formula"]


def test_a_wrong_formula_is_no_second_defect_on_input_that_holds_nan(planted):
    def linear(x, weight, bias=None):
        return F.linear(x, weight, None if bias is None else bias.where(bias.isinf(), 2 * bias - bias.detach()))

    run = planted("torch", "eager", linear=linear)
    found = defects(run("linear", "float32", 150, integers=False, partners=(), **QUICK).findings)
    assert {defect.cause for defect in found} & {"wrong formula", "NaN spreads", "infinite input"} == {"wrong formula"}


def test_an_activation_that_is_wrong_on_integers_is_probed(planted):
    run = planted("torch", "eager", relu=lambda x: torch.relu(x) + (0 if x.is_floating_point() else 1.5))
    found = defects(run("relu", "int32", 4).findings)
    assert [defect.cause for defect in found if defect.severity == "major"] == ["integer truncation"]
