"""A screen can only pass a case, and a job that is short of time loses no major failure."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.analysis.defects import defects
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
API = "torch.nn.functional.relu"


def record_of(wrong, calls=None):
    """Of a subject with a screen, whose result is doubled where `wrong(call)`."""
    driver, relu, target = load_driver("torch", "eager"), load_bindings("torch")["relu", API], parse_target("torch")

    def run(call):
        if calls is not None:
            calls.append(call)
        return driver.observe((lambda x: 2 * relu(x)) if wrong(call) else relu, call)

    subject = Subject(target, API, run)
    return Record(OPS["relu"], replace(subject, declared=replace(subject.capabilities, screens=True)))


def job(**changes):
    (planned,) = Planner([OPS["relu"]], ["float32"], 0, 24).share()
    return replace(planned, **{"leisure": 2.0, "skipped": ("model",), "heavy": False, **changes})


def test_what_only_the_screen_gets_wrong_is_no_finding():
    result = search(job(), [record_of(lambda call: call.screen)])
    assert not result.findings
    assert [(tally.failed, tally.agreed > 0, tally.inconclusive > 0) for tally in result.tallies] == [(0, True, True)]


@pytest.mark.parametrize("on_screen", [True, False])
def test_a_fault_of_the_real_compilation_is_found_and_probed(on_screen):
    calls = []
    found = search(job(), [record_of(lambda call: on_screen or not call.screen, calls)]).findings
    (witness,) = next(one for one in found if (one.stage, one.severity) == ("forward", "major")).causes
    assert witness.root.startswith("wrong formula")
    x = FilledCase(OPS["relu"], ids.decode(witness.case)).inputs.stored["x"]
    assert x.size == 1
    assert any(not call.screen and np.array_equal(call.tensors["x"].values, x) for call in calls)


def test_a_number_of_cases_is_never_left_to_a_screen():
    calls = []
    search(job(leisure=0.0), [record_of(lambda call: False, calls)])
    assert calls
    assert not any(call.screen for call in calls)


def test_a_failure_is_a_finding_at_once_and_is_explained_later():
    record, glance = record_of(lambda call: True), job(leisure=0.1, glance=True, explains="none", allowance=60.0)
    first = search(glance, [record])
    assert first.unexplained == ("torch",)
    assert {(one.severity, one.cause) for one in first.findings} == {("major", "not diagnosed")}
    later = search(replace(glance, cases=0, glance=False, explains="all"), [record])
    assert not later.unexplained
    assert {one.cause for one in later.findings if one.severity == "major"} == {"wrong formula"}
    assert [tally.judged for tally in later.tallies] == [tally.judged for tally in first.tallies]


def test_a_job_with_no_time_still_judges_a_case():
    result = search(job(leisure=0.1, glance=True, explains="none", allowance=0.0), [record_of(lambda call: False)])
    assert 1 <= sum(tally.judged for tally in result.tallies) <= 4


def test_a_failure_that_was_never_explained_is_no_further_defect():
    glance = job(leisure=0.1, glance=True, explains="none", allowance=60.0)
    explained = search(job(), [record_of(lambda call: True)]).findings
    waiting = search(replace(glance, dtype="float64"), [record_of(lambda call: True)]).findings
    assert waiting
    assert [one.id for one in defects([*explained, *waiting])] == [one.id for one in defects(explained)]
