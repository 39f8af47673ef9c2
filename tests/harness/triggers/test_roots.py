"""Chosen witnesses of faults that are planted in torch: which get one root, and what their triggers cover."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.examine.examination import Examination
from layerdiff.explain.diagnosis import diagnose
from layerdiff.explain.findings import Reporter, _Confirmed
from layerdiff.explain.triggering import probe
from layerdiff.judge.expectation import Expectation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.analysis.defects import defects
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.measure import Measure
from layerdiff.reports.model.trigger import ALWAYS, Clause, Condition, joined, placed
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject
from layerdiff.triggers import edits, roots
from layerdiff.triggers.facts import Facts
from layerdiff.triggers.prober import Prober

torch = pytest.importorskip("torch")
F = torch.nn.functional


def tensor(shape, value=None, dtype="float32", layout="contiguous", seed=1):
    recipe = Recipe("normal", (0, 1), seed) if value is None else Recipe("pick", (value,))
    return TensorSpec(shape, dtype, recipe, layout)


def faults(function, case):
    driver = load_driver("torch", "eager")
    subject = Subject(parse_target("torch"), "planted", lambda call: driver.observe(function, call))
    filled = FilledCase(OPS[case.op], case)
    return subject, filled, [one for one in Examination(subject, filled).verdict(filled).mismatches if one.weighty]


def probed(function, case):
    """Its root and its clause."""
    subject, filled, (mismatch, *_) = faults(function, case)
    diagnosis = diagnose(subject, filled, mismatch)
    found = probe(subject, filled, mismatch, diagnosis)
    return roots.of_probed(filled.op, mismatch, diagnosis.cause, found, follows=False), found.clause


def meets(case, clause):
    return Facts(case, OPS[case.op].dtype(case)).meet(clause)


def narrow_pool(x, kernel_size, **options):
    total = F.avg_pool1d(x.double(), kernel_size, **options) * kernel_size
    return (total.to(x.dtype).double() / kernel_size).to(x.dtype)


def pool(length, value, **options):
    return Case(
        "avg_pool1d", {"x": tensor((1, 1, length), value, "float16")}, {"kernel_size": length, **options}, (), ()
    )


def test_a_sum_that_overflows_has_one_root_with_or_without_options_that_fit_no_short_case():
    cases = pool(512, 300), pool(32, 6000, padding=16, stride=1)
    assert {probed(narrow_pool, case)[0] for case in cases} == {"narrow accumulator; avg_pool; output"}


def test_the_trigger_of_a_long_sum_tells_which_values_fail():
    _, clause = probed(narrow_pool, pool(512, 300))
    cases = [pool(length, value) for length in (512, 4000) for value in (0.5, 20, -200, 3000)]
    failing = [bool(faults(narrow_pool, case)[2]) for case in cases]
    assert [meets(case, clause) for case in cases] == failing
    assert set(failing) == {True, False}


def test_squares_that_overflow_have_one_root_whether_they_are_few_and_large_or_many():
    def rms_norm(x, weight, mask, eps, **_):
        total = (x.double() ** 2).sum(-1, keepdim=True).to(x.dtype).double()
        return (x / torch.sqrt(total / x.shape[-1] + eps)).to(x.dtype)

    cases = (
        Case("rms_norm", {"x": tensor((n,), v, "float16")}, {"eps": 1e-5}, (), ()) for n, v in ((1, 5000), (200, 30))
    )
    assert {probed(rms_norm, case)[0] for case in cases} == {"overflow; rms_norm"}


def test_gaps_in_a_parameter_and_the_order_of_axes_are_two_roots():
    def linear(x, weight, bias=None):
        wrong = x.stride(0) < x.stride(-1) or (bias is not None and bias.stride(0) != 1)
        return F.linear(x, weight, bias) + wrong

    def case(x, bias):
        tensors = {"x": tensor((3, 4), layout=x), "weight": tensor((2, 4)), "bias": tensor((2,), layout=bias)}
        return Case("linear", tensors, {}, (), ())

    assert [probed(linear, one)[0] for one in (case("transposed", "contiguous"), case("contiguous", "sliced"))] == [
        "memory layout; linear; output",
        "memory layout; linear; output, gaps in a parameter",
    ]


def raising(message):
    def softmax(x, where, dim=-1):
        if dim != -1:
            raise RuntimeError(message)
        return torch.softmax(x, dim)

    return softmax


@pytest.mark.parametrize(
    "messages",
    [
        ("The axis is out of place.", "Exception encountered when calling Softmax.call(). The axis is out of place."),
        ("Unequal shapes: [2] vs. [3] [Op:Mul]", "Unequal shapes: [2] vs. [3] [Op:Mul] name: "),
        ("Only supports the last axis", "Other axes are not supported in two dimensions"),
    ],
)
def test_a_wrapped_exception_or_a_reworded_limit_keeps_its_root(messages):
    case = Case("softmax", {"x": tensor((2, 3))}, {"dim": 0}, (), ())
    one, other = (probed(raising(message), case)[0] for message in messages)
    assert one == other
    assert one != probed(raising("Something else went wrong."), case)[0]


def test_a_mask_that_takes_no_gradient_is_probed_for_its_number_and_for_whole_lines():
    def attention(query, key, value, attn_mask, sinks, **defaults):
        y = F.scaled_dot_product_attention(query, key, value, attn_mask)
        lowest = attn_mask is not None and (attn_mask == torch.finfo(query.dtype).min).all(-1).any()
        return y * torch.nan if lowest else y

    def case(*mask):
        tensors = {name: tensor((1, len(mask), 2), seed=seed) for seed, name in enumerate(("query", "key", "value"))}
        spec = TensorSpec((1, len(mask)), "float32", Recipe("literal", mask))
        return Case("scaled_dot_product_attention", {**tensors, "attn_mask": spec}, {}, (), ())

    lowest = torch.finfo(torch.float32).min
    root, clause = probed(attention, case(lowest))
    assert root == "masking; scaled_dot_product_attention"
    assert [meets(case(*mask), clause) for mask in ((lowest, lowest), (lowest, 0), (0, 0))] == [True, False, False]
    assert not meets(case(-1e9, -1e9), clause)


def test_a_probe_that_keeps_the_shapes_of_its_outputs_runs_the_reference_once(monkeypatch):
    case = Case("softmax", {"x": tensor((40,))}, {}, ("x",), (tensor((40,)),))
    subject, filled, (mismatch, *_) = faults(lambda x, where, dim: 2 * torch.softmax(x, dim), case)
    prober, made, make = Prober(subject, filled, mismatch, erratic=False), [], Expectation.__init__
    monkeypatch.setattr(Expectation, "__init__", lambda *arguments: made.append(make(*arguments)))
    assert prober.shows(edits.shortened(filled.op, case, 40, 3))
    assert len(made) == 1


def test_a_nan_that_bfloat16_has_and_float32_has_not_is_no_overflow():
    def softplus(x, **options):
        return F.softplus(x, **options) / ((x + 1) - x)

    cases = (Case("softplus", {"x": tensor((1,), 8192, dtype)}, {}, (), ()) for dtype in ("float16", "bfloat16"))
    assert {probed(softplus, case)[0] for case in cases} == {"cancellation; softplus"}


def test_a_fault_in_an_option_needs_a_case_in_which_the_option_counts():
    def max_pool1d(x, kernel_size, **options):
        y = F.max_pool1d(x, kernel_size, **options)
        return y + (y.shape[-1] != F.max_pool1d(x, kernel_size, **{**options, "ceil_mode": False}).shape[-1])

    def case(length, stride):
        options = {"kernel_size": 3, "stride": stride, "ceil_mode": True}
        return Case("max_pool1d", {"x": tensor((1, 1, length))}, options, (), ())

    root, clause = probed(max_pool1d, case(4, 3))
    cases = [case(length, stride) for length in (5, 6, 8) for stride in (2, 3)]
    failing = [bool(faults(max_pool1d, one)[2]) for one in cases]
    assert root == "wrong formula; max_pool; ceil_mode"
    assert [meets(one, clause) for one in cases] == failing
    assert set(failing) == {True, False}


@pytest.mark.parametrize(
    ("shape", "layout", "words"),
    [
        ((2, 3, 4), "channels_last_strict", {"channels_last", "channels_last_strict"}),
        ((2, 1, 4), "channels_last_strict", {"channels_last_strict"}),
        ((2, 1, 4), "channels_last", {"contiguous"}),
        ((1, 4), "transposed", {"contiguous"}),
        ((1, 4), "broadcast", {"contiguous"}),
        ((2, 4), "broadcast", {"broadcast"}),
    ],
)
def test_a_layout_is_named_by_what_it_does_to_the_shape(shape, layout, words):
    case = Case("relu", {"x": tensor(shape, layout=layout)}, {}, (), ())
    assert Facts(case, "float32")["layout of x"].words == words


def finding(dtype, severity, root, cause="", got=1.0, symptom="wrong number", stage="forward", needs=()):
    cause, case = cause or root.partition(";")[0], f"{root}, {dtype}"
    trigger = (Clause((*placed(dtype, stage, True, symptom), *needs), ALWAYS),) if needs else ()
    witness = Witness(cause, case, got, 2.0, "", root=root, measure=Measure(symptom), trigger=trigger)
    where = "torch", "torch", "cpu", "eager", "pool", "avg_pool1d", dtype, stage, "stability", severity
    return Finding(case, *where, cause, case, got, 2.0, "", 1, (witness,))


def test_huge_values_that_overflow_a_float16_sum_belong_to_its_defect():
    major = finding("float16", "major", "narrow accumulator; avg_pool; output")
    half, single = (finding(dtype, "minor", "overflow; avg_pool") for dtype in ("float16", "float32"))
    assert [one.findings for one in defects([major, half, single])] == [(major.id, half.id), (single.id,)]
    assert len(defects([half, single])) == 1


def test_a_fault_that_was_also_met_on_empty_input_or_beside_eager_mode_is_one_defect():
    cause = "shape not inferred"
    plain = finding("float32", "minor", f"{cause}; avg_pool", symptom=cause)
    empty = finding("float64", "minor", "empty input; avg_pool", cause, symptom=cause)
    raising = finding("float32", "major", "exception; avg_pool; raises KeyError", got="KeyError: x")
    same, other = (finding("float64", "major", "mode; avg_pool", got=got) for got in ("KeyError: x", "TypeError: y"))
    pairs = (plain, empty), (raising, empty), (raising, same), (raising, other)
    assert [len(defects(pair)) for pair in pairs] == [1, 2, 1, 2]


def test_a_tie_whose_output_is_wrong_too_belongs_to_the_wrong_formula():
    formula = finding("float32", "major", "wrong formula; avg_pool; ceil_mode")
    overflow = finding("float32", "major", "overflow; avg_pool")
    tie = finding("float32", "major", "tie or kink; avg_pool; output", stage="gradient")
    follower = replace(tie, causes=(replace(tie.causes[0], follows=True),))
    pairs = (formula, follower), (formula, tie), (overflow, follower)
    assert [len(defects(pair)) for pair in pairs] == [1, 2, 2]


def with_witness(one, **changes):
    return replace(one, causes=(replace(one.causes[0], **changes),))


def test_a_defect_is_shown_by_a_witness_with_its_own_cause_even_if_another_is_shorter():
    shorter = with_witness(finding("float16", "major", "overflow; sum", "breakdown"), case="a")
    telling = with_witness(finding("float16", "major", "overflow; sum", "overflow"), case="longer")
    assert [defect.case for defect in defects([shorter, telling])] == ["longer"]


def test_an_unexplained_failure_joins_the_defect_with_its_symptom_in_any_rank_of_its_api():
    lost = finding("float32", "major", "cancellation; avg_pool")
    nan = finding("float64", "major", "overflow; avg_pool", symptom="NaN or inf")
    for home in (lost, nan):
        waiting = finding("float16", "major", "not diagnosed", symptom=home.causes[0].measure.symptom)
        waiting = replace(with_witness(waiting, root="", repeat=True), op="avg_pool3d")
        assert {home.id, waiting.id} in [set(one.findings) for one in defects([lost, nan, waiting])]
        assert len(defects([lost, nan, replace(waiting, api="another")])) == 3


def unprobed(one, **place):
    return replace(with_witness(one, root="", repeat=True), **place)


def test_an_unexplained_failure_joins_a_defect_of_another_target_only_with_the_same_diagnosis():
    home = finding("float16", "major", "wrong formula; avg_pool; output", "wrong for some values")
    same, other = (finding("float64", "major", cause) for cause in ("wrong for some values", "cancellation"))
    assert [len(defects([home, unprobed(one, target="torch:compiled")])) for one in (same, other)] == [1, 2]
    adapters = "keras-torch", "keras-jax"
    assert [len(defects([home, unprobed(same, target=name, adapter=name)])) for name in adapters] == [1, 2]


def test_an_unexplained_nan_joins_an_overflow_of_its_own_dtype():
    home = unprobed(finding("float16", "major", "overflow", symptom="NaN or inf"))
    kinds = ("float16", "NaN or inf"), ("bfloat16", "NaN or inf"), ("float16", "wrong number")
    strays = (finding(dtype, "major", "breakdown", symptom=symptom, stage="gradient") for dtype, symptom in kinds)
    assert [len(defects([home, unprobed(one)])) for one in strays] == [1, 2, 2]


def test_what_stops_both_tracing_and_a_compiled_call_is_one_defect_with_the_probed_id():
    traced = finding("float32", "major", "cannot be inferred; avg_pool", got="ValueError: no size 1")
    same, other = (
        unprobed(finding("float64", "major", "exception", got=got), target="torch:compiled")
        for got in ("ValueError: no size 2", "KeyError: no name")
    )
    assert [one.id for one in defects([traced, same])] == [defects([traced])[0].id]
    assert len(defects([traced, other])) == 2


def test_a_result_that_does_not_repeat_is_one_defect_with_another_diagnosis_of_its_case():
    junk = finding("float32", "major", "not repeatable; avg_pool")
    formula = finding("float64", "major", "wrong formula; avg_pool; output")
    same = with_witness(formula, case=junk.case)
    others = same, formula, with_witness(same, result="indices")
    assert [len(defects([junk, other])) for other in others] == [1, 2, 2]


def test_one_api_that_raises_the_same_in_two_ops_has_one_defect():
    one = finding("float32", "major", "exception; avg_pool; raises KeyError: no kernel", got="KeyError: no kernel 1")
    same, other = (
        replace(finding("float32", "major", f"exception; max_pool; {got}", got=got), op="max_pool1d")
        for got in ("KeyError: no kernel 2", "KeyError: no name")
    )
    assert [len(defects([one, second])) for second in (same, other, replace(same, api="another"))] == [1, 2, 2]


def test_two_diagnoses_with_one_trigger_are_one_defect():
    def count(first, second, stage="forward"):
        one = finding("float16", "major", "not repeatable; avg_pool", needs=[first])
        return len(defects([one, finding("float16", "major", "overflow; avg_pool", stage=stage, needs=[second])]))

    short, long, longer = (Condition("elements of x", least=least) for least in (12, 34, 3000))
    gaps, any_layout, order = (
        Condition("layout of x", one) for one in (("sliced",), ("sliced", "gapped"), ("transposed",))
    )
    given = Condition("tensor bias", ("given",))
    assert [count(short, long), count(gaps, any_layout, "gradient")] == [1, 1]
    assert [count(short, longer), count(short, long, "gradient"), count(gaps, order), count(given, given)] == [2] * 4


def test_a_minor_nan_and_a_wrong_number_on_huge_input_do_not_cover_lost_digits():
    def minor(symptom, unusual):
        return Clause((*placed("float32", "forward", False, symptom), Condition("input", (unusual,))))

    both = joined([minor("NaN or inf", "ordinary"), minor("wrong number", "huge")])
    assert not any(clause.includes(minor("wrong number", "ordinary")) for clause in both)


def test_an_elementwise_kernel_that_is_wrong_on_long_input_has_no_narrow_accumulator():
    def relu(x):
        return F.relu(x) + (x.dtype == torch.bfloat16 and x.numel() >= 16)

    assert (
        probed(relu, Case("relu", {"x": tensor((40,), dtype="bfloat16")}, {}, (), ()))[0]
        == "wrong formula; relu; output"
    )


def test_the_trigger_of_a_quotient_whose_divisor_is_squared_tells_which_values_fail():
    class Quotient(torch.autograd.Function):
        @staticmethod
        def forward(context, e):
            context.save_for_backward(e, total := e.sum(-1, keepdim=True))
            return e / total

        @staticmethod
        def backward(context, dy):
            e, total = context.saved_tensors
            return dy / total - (dy * e).sum(-1, keepdim=True) / (total * total)

    def softmax(x, where, dim=-1):
        e = (x - x.amax(dim, keepdim=True).detach()).exp()
        return Quotient.apply(e.movedim(dim, -1)).movedim(-1, dim)

    def case(length, value):
        return Case(
            "softmax", {"x": tensor((length,), value, "float16")}, {}, ("x",), (tensor((length,), 1, "float16"),)
        )

    _, clause = probed(softmax, case(400, 1))
    cases = [case(length, value) for length in (100, 300, 900) for value in (None, 3)]
    failing = [bool(faults(softmax, one)[2]) for one in cases]
    assert [meets(one, clause) for one in cases] == failing
    assert set(failing) == {True, False}


def test_a_witness_of_a_models_size_still_gets_its_length():
    def linear(x, weight, bias=None):
        return F.linear(x, weight, bias) + (len(x) > 300)

    tensors = {"x": tensor((700, 1024), layout="offset"), "weight": tensor((16, 1024)), "bias": tensor((16,))}
    _, clause = probed(linear, Case("linear", tensors, {}, (), ()))
    assert 300 < clause.by_fact["axis 0 of x"].least < 310
    assert "tensor bias" not in clause.by_fact


def test_a_breakdown_in_float16_alone_is_an_overflow():
    def cosine(x, x2, **_):
        return (x * x2).sum(1) / ((x * x).sum(1) * (x2 * x2).sum(1)).sqrt()

    case = Case("cosine_similarity", {name: tensor((1, 2), 300, "float16") for name in ("x", "x2")}, {}, (), ())
    subject, filled, (mismatch, *_) = faults(cosine, case)
    found = probe(subject, filled, mismatch, diagnose(subject, filled, mismatch))
    own = {roots.of_probed(filled.op, mismatch, cause, found, follows=False) for cause in ("breakdown", "overflow")}
    assert len(own) == 1


def test_a_nan_that_needs_a_boolean_mask_is_masking():
    def poly(x, target, where=None, epsilon=2.0, reduction="mean"):
        kept = torch.ones_like(x, dtype=torch.bool) if where is None else where
        log_p = x.masked_fill(~kept, -torch.inf).log_softmax(-1)
        terms = target * (epsilon * (1 - log_p.exp()) - log_p)  # whose gradient is 0 * inf under the mask
        y = terms.masked_fill(~kept, 0).sum(-1)
        return y if reduction == "none" else getattr(y, reduction)()

    mask = TensorSpec((4,), "bool", literal(np.array([1.0, 0, 1, 1])))
    tensors = {"x": tensor((4,)), "target": tensor((4,), 0.25), "where": mask}
    case = Case("poly_cross_entropy", tensors, {"reduction": "none"}, ("target",), (tensor((), 1),))
    assert probed(poly, case)[0] == "masking; poly_cross_entropy"


def test_a_simpler_case_with_another_fault_does_not_inherit_right_in_float32():
    def tanh(x):
        return x.tanh() * (1.5 if x.dtype == torch.float16 or len(x) == 1 else 1)

    large, small, other = (Case("tanh", {"x": tensor((n,), 1, "float16")}, {}, (), ()) for n in (8, 2, 1))
    subject, filled, (mismatch,) = faults(tanh, large)
    shown = _Confirmed(filled, mismatch, diagnose(subject, filled, mismatch), subject.observe(filled))
    reporter = Reporter(filled.op, subject)
    assert [bool(reporter._again(subject, shown, "firm", case)) for case in (small, other)] == [True, False]
