"""One fault is told once."""

from dataclasses import replace

import pytest

from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.recipes import Recipe
from layerdiff.deadline import Stopped
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.analysis.fold import fold_dtypes
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.record import Record, conclude
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")


def subject_of(function):
    driver = load_driver("torch", "eager")
    return Subject(TargetRecord("torch", "torch", "cpu", "eager"), "f", lambda call: driver.observe(function, call))


@pytest.mark.parametrize(
    ("function", "follows", "rows"),
    [
        (lambda x: 2 * x.tanh(), True, ["forward"]),
        (lambda x: x.tanh() + (x - 0.5), True, ["forward"]),  # the output is right just at 0.5
        # The output is wrong only at 50, and the gradient only elsewhere.
        (lambda x: 2 * x.tanh() - x.tanh().detach() + (x == 50), False, ["forward", "gradient"]),
    ],
)
def test_a_gradient_is_folded_into_the_wrong_output_of_its_own_call(make_case, function, follows, rows):
    record = Record(OPS["tanh"], subject_of(function))
    for x in (0.5, 50.0):
        record.examine(FilledCase(OPS["tanh"], make_case("tanh", x=[x])), None)
    findings = conclude([record]).findings
    assert {f.stage: f.causes[0].follows for f in findings} == {"forward": False, "gradient": follows}
    folded = fold_dtypes(findings)
    assert [row.first.stage for row in folded] == rows
    assert folded[0].message.endswith("(also: in the gradient)") == follows
    marked = [replace(f, status="new" if f.stage == "gradient" else "known") for f in findings]
    assert len(fold_dtypes(marked)) == 2


def test_a_nan_that_needs_no_large_value_is_no_overflow():
    signature = next(stream(Request(OPS["tanh"], "float32"), 0))
    large = dress(signature, 0, 0).map(lambda spec: replace(spec, recipe=Recipe("pick", (5000,))))
    record = Record(OPS["tanh"], subject_of(lambda x: x * torch.nan))
    record.examine(FilledCase(OPS["tanh"], large), signature)
    assert {finding.cause for finding in conclude([record]).findings} == {"NaN or inf"}


def test_the_end_of_a_run_makes_no_second_cause(make_case):
    subject, ended = subject_of(lambda x: 2 * x.tanh()), []

    def run(call):
        if ended:
            raise Stopped
        return subject.run(call)

    record = Record(OPS["tanh"], replace(subject, run=run))
    record.examine(FilledCase(OPS["tanh"], make_case("tanh", x=[0.5], gradients=False)), None)
    conclude([record])
    record.examine(FilledCase(OPS["tanh"], make_case("tanh", x=[50.0], gradients=False)), None)
    ended.append(True)
    (finding,) = conclude([record]).findings
    assert ([witness.cause for witness in finding.causes], finding.count) == (["wrong formula"], 2)


@pytest.mark.parametrize(("broken", "outcome"), [("jvp", "inconclusive"), ("backward", "failed")])
def test_forward_over_reverse_leaves_an_exception_of_forward_mode_to_the_jvp(make_case, broken, outcome):
    class Identity(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, use):
            ctx.use = use
            return x.clone()

        @staticmethod
        def backward(ctx, dy):
            return Identity.apply(dy, "backward"), None

        @staticmethod
        def jvp(ctx, t, _):
            if ctx.use == broken:
                raise ValueError("broken")
            return t

    case = make_case("tanh", x=[0.5])
    filled = FilledCase(OPS["tanh"], replace(case, derivative="forward_over_reverse", tangents=case.tensors))
    seen = Examination(subject_of(lambda x: Identity.apply(x, "jvp").tanh()), filled)
    assert (seen.first.status, seen.verdict(filled).outcome) == ("raised", outcome)
