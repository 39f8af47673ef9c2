"""Which targets get which job next."""

import itertools
import time
from dataclasses import replace

import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.explain.witness import Place, new_finding
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.store.journal import JobRecord
from layerdiff.run.backlog import Backlog
from layerdiff.run.lanes import Lanes
from layerdiff.search.plan import Planner
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

TARGETS = [parse_target("torch"), parse_target("jax")]
OWN = [OPS[name] for name in ("relu", "tanh", "gelu")]


def lanes_of(planner, **more):
    return Lanes([(TARGETS, planner.queue(planner.share(), 2))], lambda job, target: True, **more)


def finding(op, kind, cause):
    subject, place = Subject(TARGETS[1], op, print), Place("float32", "forward", kind, major=True)
    return new_finding(OPS[op], subject, place, (Witness(cause, "", "", "", ""),), 1)


def test_a_target_that_holds_up_the_others_leaves_them_and_still_reads_every_job():
    now, planner = [0.0], Planner(OWN, ["float32", "float16"], 0, budget=600)
    lanes = lanes_of(planner, budget=600, clock=lambda: now[0])
    now[0] = 10
    lanes.charge({"torch": 1, "jax": 9})  # which may be chance
    assert (shared := lanes.next([])).targets == ("torch", "jax")
    now[0] = 60
    lanes.charge({"torch": 5, "jax": 45})
    ahead = lanes.next([])
    behind = lanes.next([ahead])
    assert (ahead.targets, behind.targets, ahead.job) == (("torch",), ("jax",), behind.job)
    later = [lanes.next([behind]) for _ in range(10)]  # jax is still busy with its job
    assert {one.targets for one in later} == {("torch",)}
    assert [one.job for one in (shared, ahead, *later)] == list(itertools.islice(planner.queue(planner.share(), 2), 12))


def test_the_jobs_of_one_op_never_overlap_in_a_quick_look():
    lanes, running = lanes_of(Planner(OWN, ["float32", "float16"], 0, 8, quick=True)), []
    while one := lanes.next(running):
        running.append(one)
    assert [one.job.place for one in running] == sorted((op.name, "float32") for op in OWN)
    assert lanes.next(running[1:]).job.place == ("gelu", "float16")


def test_only_a_station_with_room_gets_a_job():
    lanes = lanes_of(Planner(OWN, ["float32"], 0, budget=600), has_room=lambda place: place[0] == "tanh")
    assert lanes.next([]).job.place == ("tanh", "float32")


def test_later_rounds_and_float8_leave_the_workers_to_the_first_round():
    backlog = Backlog(time.monotonic(), time.monotonic() + 1000, 1)
    lanes = lanes_of(Planner(OWN, ["float32", "float8_e5m2"], 0, budget=600), backlog=backlog)
    first = [lanes.next([]) for _ in OWN]
    assert {(one.job.dtype, one.job.glance) for one in first} == {("float32", True)}
    assert lanes.next(first[1:]) is None
    later = [lanes.next([]).job for _ in range(2 * len(OWN))]
    assert [(job.dtype, job.glance) for job in later] == [("float32", False)] * 3 + [("float8_e5m2", True)] * 3


@pytest.mark.parametrize("budget", [1, 30, 600])
def test_a_budget_finds_first_and_then_explains_the_worst(budget):
    backlog = Backlog(time.monotonic(), time.monotonic() + 1000, 1)
    lanes = lanes_of(Planner(OWN, ["float32"], 0, budget=budget), backlog=backlog)
    found = {
        "relu": (),
        "tanh": (finding("tanh", "dtype", "wrong dtype"),),
        "gelu": (finding("gelu", "error", "crash"),),
    }
    allowances = []
    for _ in OWN:
        job, targets = lanes.next([])
        assert (job.glance, job.explains) == (True, "none")
        allowances.append(job.allowance)
        backlog.note(job, JobRecord(*job.place, 0, (), found[job.op.name], targets=targets, unexplained=("jax",)))
    assert allowances == sorted(allowances)  # time that a job does not use goes to the rest
    after = [lanes.next([]) for _ in range(4)]
    assert [(one.job.op.name, one.job.explains, one.targets) for one in after[:3]] == [
        ("gelu", "major", ("jax",)),
        ("tanh", "major", ("jax",)),
        ("relu", "all", ("jax",)),
    ]
    assert after[3].job == replace(after[3].job, cases=25, glance=False, explains="all")
