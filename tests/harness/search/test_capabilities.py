"""The search goes by what a target declares, and records what its probes showed."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.capabilities import Capabilities
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.recipes import stored_data
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.reports.model.finding import ProbeResult
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")


def subject_of(function, calls=None, **declared):
    driver = load_driver("torch", "eager")

    def run(call):
        if calls is not None:
            calls.append(call)
        return driver.observe(function, call)

    return Subject(parse_target("torch"), "f", run, declared=Capabilities(**declared))


def searched(dtype, *subjects):
    (job,) = Planner([OPS["tanh"]], [dtype], 0, 40).share()
    return search(replace(job, heavy=False), [Record(job.op, subject) for subject in subjects])


def test_a_target_without_gradients_gets_no_gradient_case_and_costs_the_others_none():
    forward, beside, alone = [], [], []
    lacking = subject_of(torch.tanh, forward, gradients=False, forward_mode=False, second_order=False)
    tallies = searched("float32", lacking, subject_of(torch.tanh, beside)).tallies
    searched("float32", subject_of(torch.tanh, alone))
    assert {call.stage for call in forward} == {"forward"}
    assert {call.stage for call in beside} == {"forward", "gradient", "jvp", "second_order"}
    assert len(beside) == len(alone)
    assert all(tally.agreed >= 35 and not tally.unsupported for tally in tallies)


def test_a_witness_has_what_its_probes_showed():
    def overflowing(x):
        return (x * x * x) / (x * x * x) * torch.tanh(x) if x.dtype == torch.float16 else torch.tanh(x)

    findings = searched("float16", subject_of(overflowing)).findings
    witness = next(f for f in findings if (f.stage, f.severity) == ("forward", "major")).causes[0]
    assert witness.result == "y"
    assert ProbeResult("dtype", "float32", right=True) in witness.probes


def test_a_call_is_made_without_evaluating_the_reference(make_case):
    def refuse(*_, **__):
        raise ValueError("evaluated")

    op = replace(OPS["tanh"], definition=replace(OPS["tanh"].definition, function=refuse))
    filled = FilledCase(op, make_case("tanh", x=[0.5]))
    assert filled.call("f").tensors["x"].values.tolist() == [0.5]
    with pytest.raises(ValueError, match="evaluated"):
        filled.validated()


def test_a_case_of_stored_data_is_judged_and_has_an_id(make_case):
    values = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    case = make_case("tanh", x=TensorSpec(values.shape, "float32", stored_data(values)))
    assert ids.decode(ids.encode(case)).tensors["x"].values().tobytes() == values.tobytes()
    filled = FilledCase(OPS["tanh"], case)
    outcomes = [verdict_of(filled, subject_of(f).observe(filled)).outcome for f in (torch.tanh, torch.sin)]
    assert outcomes == ["agreed", "failed"]
