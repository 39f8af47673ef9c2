"""What a run takes on, and in which order a budget is spent."""

import itertools
from collections import Counter
from dataclasses import replace

import pytest

from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.dtypes import USUAL_DTYPES
from layerdiff.deadline import Deadline
from layerdiff.errors import UsageError
from layerdiff.parsing.quantities import seconds, shard, size
from layerdiff.reports.model.run import TargetRecord
from layerdiff.run.scope import scope
from layerdiff.search.plan import Planner
from layerdiff.search.policy import GLANCE
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.subject import Subject


@pytest.mark.parametrize(
    ("text", "want"), [("90", 90), ("90s", 90), (" 10M ", 600), ("1.5h", 5400), ("1h 30min", 5400), ("2 minutes", 120)]
)
def test_a_time(text, want):
    assert seconds(text) == want


@pytest.mark.parametrize("text", ["", "0", "-5m", "10ms", "m", "1h30", "nan", "1e3", "10d", "²"])
def test_what_is_no_time(text):
    with pytest.raises(UsageError, match="such as 90s"):
        seconds(text)


def rounds(ops, dtypes):
    planner = Planner(ops, dtypes, 0, budget=60)
    return (replace(job, leisure=0) for job in planner.queue(planner.share()))


def test_only_a_bare_run_leaves_ops_out_and_it_says_so():
    quick = scope((), None, None)
    assert f"left out the other {len(OPS) - len(quick.ops)}" in quick.notes[0]
    for whole in (scope((), 10, None), scope((), None, "1m"), scope(("*",), None, None)):
        assert (sum(not op.links for op in whole.ops), whole.notes) == (len(OPS), ())


def test_a_budget_meets_every_op_before_any_twice_and_then_draws_new_cases():
    planned = list(itertools.islice(rounds(list(OPS.values()), list(USUAL_DTYPES)), 12 * len(OPS)))
    floats = {name for name, op in OPS.items() if not op.discrete}
    assert {job.op.name for job in planned[: len(OPS)]} >= floats
    assert len({(job.op.name, job.dtype, job.seed) for job in planned}) == len(planned)
    assert [job.cases for job in planned if (job.op.name, job.dtype) == ("relu", "float32")][:3] == [GLANCE, 25, 50]


def test_a_round_that_is_cut_short_favours_no_dtype():
    first = Counter(job.dtype for job in itertools.islice(rounds(list(OPS.values()), list(USUAL_DTYPES)), len(OPS)))
    assert len(first) == 4
    assert min(first.values()) > len(OPS) / 6


def test_a_later_round_counts_what_is_reported_and_does_not_shrink_it_again():
    torch = pytest.importorskip("torch")
    driver, calls = load_driver("torch", "eager"), []

    def run(call):
        calls.append(call)
        return driver.observe(lambda x: torch.tanh(x.double()), call)

    record = Record(OPS["tanh"], Subject(TargetRecord("torch", "torch", "cpu", "eager"), "widening", run))
    job = next(rounds([OPS["tanh"]], ["float32"]))
    before = {finding.id: finding for finding in search(job, [record]).findings}
    (finding,) = [finding for finding in before.values() if (finding.kind, finding.severity) == ("dtype", "major")]
    calls.clear()
    after = {finding.id: finding for finding in search(job, [record]).findings}
    assert after.keys() == before.keys()
    doubled = tuple(replace(witness, count=2 * witness.count) for witness in finding.causes)
    assert after[finding.id] == replace(finding, count=2 * finding.count, causes=doubled)
    assert len(calls) < 1.5 * job.cases
    calls.clear()
    with Deadline(last_start=0).applied():
        search(job, [record])
    assert not calls


@pytest.mark.parametrize("budget", [None, "1m"])
def test_shards_share_out_the_jobs_and_keep_them_in_every_round(budget):
    asked, dtypes = scope(("*elu",), None, budget), list(USUAL_DTYPES)
    shares = [asked.planner(asked.ops, dtypes, 0, part).share() for part in ((), (1, 3), (2, 3), (3, 3))]
    whole, *parts = ([job.place for job in share] for share in shares)
    assert sorted(itertools.chain(*parts)) == sorted(whole)
    queue = itertools.islice(asked.planner(asked.ops, dtypes, 0).queue(shares[1]), 3 * len(whole))
    assert {job.place for job in queue} == set(parts[0])


@pytest.mark.parametrize("text", ["0/3", "4/3", "1", "1/0", "-1/2", "a/b", ""])
def test_what_is_no_shard(text):
    with pytest.raises(UsageError, match="such as 1/4"):
        shard(text)


def test_a_size_needs_its_unit():
    assert (size("800m", "--memory"), size("1.5 GiB", "--memory")) == (800 << 20, 1536 << 20)
    with pytest.raises(UsageError, match="such as 800M"):
        size("800", "--memory")
