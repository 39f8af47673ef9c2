import pytest

from layerdiff import grace
from layerdiff.adapters.registry import load_driver
from layerdiff.cases.catalogue import OPS
from layerdiff.hunt import hunt
from layerdiff.ledger import Ledger, conclude
from layerdiff.plan import jobs
from layerdiff.reports.run import TargetRecord
from layerdiff.subject import Subject

torch = pytest.importorskip("torch")


def test_out_of_time_a_job_reports_what_it_had_confirmed_and_nothing_else():
    driver = load_driver("torch", "eager")
    record = TargetRecord("torch", "torch", "cpu", "eager")
    subject = Subject(record, "f", lambda call: driver.observe(lambda x: torch.tanh(x) * 1.01, call))
    (job,) = jobs(OPS["tanh"], ["float32"], 20, 0)
    ledger = Ledger(subject)
    with grace.ending(lambda: True):
        hunt(job, [ledger])
        assert not conclude(job.op, [ledger]).findings
    with grace.ending(lambda: any(failure.mismatch.major for failure in ledger.evidence.confirmed.values())):
        found = hunt(job, [ledger]).findings
    assert {(finding.stage, finding.severity) for finding in found} >= {("forward", "major")}
