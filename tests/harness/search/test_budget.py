"""What a run does only under a budget."""

import os
from dataclasses import replace

import psutil
import pytest

from layerdiff.adapters.client.worker import Limits
from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.known.expectations import Expectations
from layerdiff.run import process_pool
from layerdiff.run.station import Setup, task_of
from layerdiff.search.cross_dtype import Leads, follow
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record, conclude
from layerdiff.search.search import search
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
SETUP = Setup((parse_target("torch"),), frozenset(["relu"]), Limits(), "cpu", rounds=True)


def test_a_witness_of_one_dtype_is_tried_once_in_each_other():
    driver, api = load_driver("torch", "eager"), "torch.nn.functional.relu"
    relu = load_bindings("torch")["relu", api]
    subject = Subject(parse_target("torch"), api, lambda call: driver.observe(lambda x: 2 * relu(x), call))
    double, single = (replace(job, leisure=2) for job in Planner([OPS["relu"]], ["float64", "float32"], 0, 16).share())
    leads, record = Leads(), Record(single.op, subject)
    leads.add(search(double, [Record(double.op, subject)]).findings)
    assert not leads.take(double, ["torch"])
    assert not leads.take(single, ["jax"])
    follow(given := leads.take(single, ["torch"]), single, [record])
    found = conclude([record]).findings
    assert {(f.dtype, f.severity) for f in found} == {("float32", "major")}
    # The defect has been probed, so its further witnesses take its trigger, and get no guards of their own.
    assert {w.defect for f in found for w in f.causes} <= {lead.witness.defect for lead in given}
    assert any(lead.witness.guards for lead in given)
    assert not any(w.guards for f in found for w in f.causes)
    assert not any(lead.fresh for lead in leads.take(single, ["torch"]))


def test_a_minor_witness_is_a_lead_only_if_it_is_empty_or_has_special_values():
    driver, api = load_driver("torch", "eager"), "torch.nn.functional.relu"

    def fussy(x):
        assert x.numel()
        return torch.relu(x.nan_to_num(0, torch.inf, -torch.inf) * 2**60 / 2**60)

    subject = Subject(parse_target("torch"), api, lambda call: driver.observe(fussy, call))
    double, single = (replace(job, leisure=1) for job in Planner([OPS["relu"]], ["float64", "float32"], 0, 200).share())
    found, leads = search(single, [Record(single.op, subject)]).findings, Leads()
    leads.add(minor := [finding for finding in found if finding.severity == "minor"])
    assert {ids.decode(witness.case).empty for finding in minor for witness in finding.causes} == {True, False}
    taken = [(x.fresh, ids.decode(x.witness.case).empty, x.witness.cause) for x in leads.take(double, ["torch"])]
    assert {fresh for fresh, empty, _ in taken if empty} == {True}
    assert {cause for fresh, empty, cause in taken if fresh and not empty} <= {
        "NaN or inf",
        "NaN lost",
        "NaN spreads",
        "infinite input",
    }
    assert not all(fresh for fresh, _, _ in taken)


def test_a_nan_on_empty_input_is_not_hidden_by_one_from_an_overflow():
    driver, api = load_driver("torch", "eager"), "torch.nn.functional.mse_loss"
    mse = load_bindings("torch")["mse_loss", api]

    def faulty(x, *others, **options):
        return mse(x, *others, **options) + 0 * (x * x * x).mean()

    subject = Subject(parse_target("torch"), api, lambda call: driver.observe(faulty, call))
    (job,) = Planner([OPS["mse_loss"]], ["float32"], 0, 200).share()
    search(replace(job, empties=False), records := [Record(job.op, subject)])
    found = [finding for finding in search(job, records).findings if finding.stage == "forward"]
    causes = {(w.cause, ids.decode(w.case).empty) for finding in found for w in finding.causes}
    assert {("overflow", False), ("NaN or inf", True)} <= causes


def test_further_processes_need_a_budget_and_spare_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    two = replace(SETUP, records=(parse_target("torch"), parse_target("jax")))
    assert [process_pool.count(setup, 6, 9) for setup in (SETUP, two, replace(SETUP, rounds=False))] == [4, 2, 1]
    assert process_pool.count(SETUP, 1, 9) == process_pool.count(SETUP, 6, 1) == 1


def test_a_second_process_gives_what_the_first_does_and_leaves_no_process():
    def busy():
        return {one.pid for one in psutil.Process().children(True) if "resource_tracker" not in str(one.cmdline())}

    before, executor = busy(), process_pool.ProcessExecutor(SETUP, 2, 2)
    try:
        targets = executor.start().targets
        tasks = [
            task_of(job, targets, Expectations(), 60)
            for job in Planner([OPS["relu"]], ["float64", "float32"], 0, 16).share()
        ]
        entries = [future.result(60) for future in map(executor.submit, tasks)]
        assert len(busy() - before) == 3  # the second process, and two workers
    finally:
        executor.close()
    assert [[t.judged for t in entry.tallies] for entry in entries] == [[12], [12]]  # with four of the models' sizes
    assert busy() == before
