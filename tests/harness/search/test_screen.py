"""A screen can only pass a case, and a job that is short of time loses no major failure."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.deadline import Deadline, Stopped
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.analysis.defects import defects
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
API = "torch.nn.functional.relu"


def record_of(wrong, calls=None, api=API):
    """Of a subject with a screen, whose result is doubled where `wrong(call)`, or scaled by what that gives."""
    driver, relu, target = load_driver("torch", "eager"), load_bindings("torch")["relu", API], parse_target("torch")

    def run(call):
        if calls is not None:
            calls.append(call)
        factor = 2 if wrong(call) is True else wrong(call)
        return driver.observe((lambda x: factor * relu(x)) if factor else relu, call)

    subject = Subject(target, api, run)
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


def test_a_screen_that_is_wrong_by_another_amount_does_not_make_a_fault_unrepeatable():
    found = search(job(), [record_of(lambda call: 2 if call.screen else 3)]).findings
    assert {cause.cause for one in found if one.severity == "major" for cause in one.causes} == {"wrong formula"}


def test_a_second_route_with_the_same_fault_is_not_shrunk_or_probed_again():
    first, second = [], []
    found = search(job(), [record_of(lambda call: True, first), record_of(lambda call: True, second, "other")]).findings
    majors = [one for one in found if one.severity == "major"]
    assert {(one.api, cause.repeat) for one in majors for cause in one.causes} == {(API, False), ("other", True)}
    assert all(set(one.apis) == {API, "other"} for one in defects(majors))
    assert len(second) < len(first)


def test_a_number_of_cases_is_never_left_to_a_screen():
    calls = []
    search(job(leisure=0.0), [record_of(lambda call: False, calls)])
    assert calls
    assert not any(call.screen for call in calls)


def test_a_failure_is_a_finding_at_once_and_is_explained_later():
    record, glance = record_of(lambda call: True), job(leisure=0.1, glance=True, explains="none", allowance=60.0)
    first = search(glance, [record])
    assert first.unexplained == ("torch",)
    assert {(one.severity, one.cause, one.causes[0].trigger) for one in first.findings} == {
        ("major", "wrong formula", ())
    }
    later = search(replace(glance, cases=0, glance=False, explains="all"), [record])
    assert not later.unexplained
    assert all(one.causes[0].trigger for one in later.findings if one.severity == "major")
    assert [tally.judged for tally in later.tallies] == [tally.judged for tally in first.tallies]


def test_a_run_that_ends_while_it_explains_keeps_what_it_had_confirmed():
    closed = []

    def wrong(call):
        if closed:
            raise Stopped
        return True

    record, glance = record_of(wrong), job(leisure=0.1, glance=True, explains="none", allowance=60.0)
    first = search(glance, [record]).findings
    closed.append(True)
    with Deadline(0, lambda: 0).applied():
        later = search(replace(glance, cases=0, glance=False, explains="major"), [record]).findings
    assert {(one.stage, one.cause) for one in later} == {(one.stage, one.cause) for one in first} != set()


def test_a_job_with_no_time_still_judges_a_case():
    result = search(job(leisure=0.1, glance=True, explains="none", allowance=0.0), [record_of(lambda call: False)])
    assert 1 <= sum(tally.judged for tally in result.tallies) <= 4


def test_a_failure_that_was_never_explained_is_no_further_defect():
    glance = job(leisure=0.1, glance=True, explains="none", allowance=60.0)
    explained = search(job(), [record_of(lambda call: True)]).findings
    waiting = search(replace(glance, dtype="float64"), [record_of(lambda call: True)]).findings
    assert [one.id for one in defects(waiting)] == [one.id for one in defects(explained)]
    assert [one.id for one in defects([*explained, *waiting])] == [one.id for one in defects(explained)]
