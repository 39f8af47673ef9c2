import math

import pytest

from layerdiff import deadline
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.deadline import Deadline
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")


def test_out_of_time_a_job_reports_what_it_had_confirmed_and_nothing_else():
    driver = load_driver("torch", "eager")
    record = TargetRecord("torch", "torch", "cpu", "eager")
    subject = Subject(record, "f", lambda call: driver.observe(lambda x: torch.tanh(x) * 1.01, call))
    (job,) = Planner([OPS["tanh"]], ["float32"], 0, 20).share()
    record = Record(job.op, subject)
    with Deadline(ended=lambda: -math.inf).applied():
        assert not search(job, [record]).findings

    def ended():
        confirmed = any(failure.mismatch.major for failure in record.failures.confirmed.values())
        return -math.inf if confirmed else math.inf

    with Deadline(ended=ended).applied():
        found = search(job, [record]).findings
    assert {(finding.stage, finding.severity) for finding in found} >= {("forward", "major")}


def test_what_was_made_before_the_stop_is_kept():
    def numbers():
        yield from (1, 2)
        deadline.before_new_work()
        yield 3

    assert deadline.collected(numbers()) == [1, 2, 3]
    with Deadline(last_start=0).applied():
        assert deadline.collected(numbers()) == [1, 2]
        assert deadline.attempt(list, numbers()) is None
        deadline.check()  # explaining may go on
