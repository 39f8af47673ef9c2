"""A run says what it did not get to, and is not green then."""

import itertools
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from layerdiff.reports.model.run import Run, Tally, TargetRecord, Unreached
from layerdiff.reports.store import folder
from layerdiff.reports.store.journal import Done, JobRecord
from layerdiff.run import reach
from layerdiff.run.scope import scope

TARGETS = [TargetRecord(name, "torch", "cpu", "eager", lacks=lacks) for name, lacks in (("a", ()), ("b", ("tanh",)))]


def left(dtypes, judged, whole):
    asked = scope(("relu", "tanh"), None, "1m")
    tallies = tuple(Tally(target, "", op, "", dtype, agreed=1) for target, op, dtype in judged)
    run = Run(0, 0, "", "", 0.0, tuple(TARGETS), ("relu", "tanh"), dtypes, tallies, ())
    done = {name: [(op, dtype, Done(glance, cut=False)) for op, dtype, glance in whole] for name in "ab"}
    return set(reach.unreached(run, asked.planner(asked.ops, dtypes, 0).share(), TARGETS, done))


def test_a_job_that_the_clock_cut_counts_only_for_the_targets_that_had_a_case():
    judged = [("a", "relu", "float32"), ("a", "tanh", "float32")]
    assert left(("float32",), judged, ()) == {Unreached("b", "relu", ("float32",))}
    assert left(("float32",), judged, {("relu", "float32", True)}) == set()  # it had its time, and takes none


def test_integers_need_one_case_on_each_target():
    glances = {("relu", "float32", True), ("tanh", "float32", True)}
    assert left(("float32", "int32"), [("a", "relu", "int32")], glances) == {Unreached("b", "", ("int32",))}
    assert left(("float32", "int32"), [], {(op, dtype, False) for op, dtype, _ in glances}) == set()


def test_a_budget_says_how_far_each_target_got():
    asked = scope(("relu", "tanh"), None, "1m")
    share = asked.planner(asked.ops, ["float32", "float16"], 0).share()
    glances = [(*job.place, Done(glance=True, cut=False)) for job in share]
    looks = [(*job.place, Done(glance=False, cut=False)) for job in share]
    (note,) = reach.untried(share, TARGETS, {"a": [x for x in glances if x[:2] != ("tanh", "float16")], "b": looks})
    assert "tried on a: float16 on 1 op; more than a few shapes of 2 ops." in note
    assert not list(reach.untried(share, TARGETS, {"a": looks, "b": looks}))


@pytest.mark.parametrize(("fail_on", "incomplete"), [("minor", True), ("major", False)])
def test_failures_that_were_never_explained_do_not_pass_a_gate_on_minor_ones(fail_on, incomplete):
    run = Run(0, 0, "", "", 0.0, tuple(TARGETS), ("relu",), ("float32",), (), (), fail_on=fail_on)
    run = reach.with_unexplained(run, [JobRecord("relu", "float32", 0, (), (), unexplained=("a",))])
    assert (len(run.problems), len(run.notes)) == (incomplete, not incomplete)


def test_each_night_begins_where_the_earlier_ones_did_not_get_to():
    asked, earlier, seen = scope(("activation",), None, "1m"), (), []
    for seed in range(4):
        planner = asked.planner(asked.ops, ["float32", "float16"], seed)
        share = planner.share()
        queue = planner.queue(share, 1, reach.least_reached(earlier, share, TARGETS[:1]))
        tonight = [job.place for job in itertools.islice(queue, len(share) // 4)]
        earlier = reach.reached(earlier, {"a": [(*place, Done(glance=True, cut=False)) for place in tonight]})
        seen += tonight
    assert len(set(seen)) == len(seen) > len(share) - 4


def test_a_gate_fails_if_its_budget_did_not_reach_every_op(cli, tmp_path):
    pytest.importorskip("torch")
    done = cli("run", "--target=torch", "--budget=12s", "--out=run", "--fail-on=minor")
    assert done.returncode == 3
    headline = (tmp_path / "run" / "summary.md").read_text().partition("\n")[0]
    assert headline.startswith("# Incomplete: the budget left")
    assert headline[2:] in done.stdout
    assert headline[2:] in (tmp_path / "run" / "report.html").read_text()
    error = ElementTree.parse(tmp_path / "run" / "junit.xml").find(".//testcase[@name='budget']/error")
    assert "without a case" in error.get("message")
    # On a slow machine it may have judged nothing, which is 3 by itself.
    passing = (Tally("torch", "relu", "relu", "activation", "float32", agreed=1),)
    folder.save(replace(folder.load(tmp_path / "run"), tallies=passing, findings=(), problems=()), tmp_path / "calm")
    assert cli("merge", "calm", "--out=gate", "--fail-on=major").returncode == 3
    assert cli("merge", "calm", "--out=look").returncode == 0


def test_a_run_says_which_sizes_and_calls_it_tried(cli, tmp_path):
    pytest.importorskip("torch")
    assert cli("run", "--target=torch", "--op=relu", "--dtype=f32", "--cases=40", "--out=run").returncode == 0
    (tried,) = folder.load(tmp_path / "run").tried
    assert "without gradients" in tried.lists["Calls"]
    assert tried.lists["Sizes"]
    for name in ("summary.md", "report.html"):
        text = (tmp_path / "run" / name).read_text()
        assert text.index("What was tried") < text.index("Calls: ") < text.index("Never tried: ")


def test_a_budget_does_not_wait_for_a_target_that_is_slow_to_start(cli, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow" / "sitecustomize.py").write_text("import time; time.sleep(3600)")
    (tmp_path / "layerdiff.toml").write_text('[targets.slow]\nadapter = "torch"\nenv = { PYTHONPATH = "slow" }\n')
    done = cli("run", "--target=slow", "--op=relu", "--budget=3s", "--out=run")
    assert done.returncode == 3
    assert "slow did not start within the budget" in done.stdout
