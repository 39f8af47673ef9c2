from dataclasses import replace
from pathlib import Path

import pytest

from layerdiff.reports.analysis.combine import combined
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.store.errors import FolderError
from layerdiff.reports.store.merge import StoredRun, merge


def merged(*runs):
    return merge([StoredRun(Path(name), run) for name, run in zip("abcd", runs, strict=False)])


def release(version):
    return (TargetRecord("jax", "jax", "cpu", "compiled", {"jax": version}),)


def test_how_jobs_are_grouped_does_not_show(make_run, make_finding):
    causes = (("overflow", "long case"), ("underflow", "case"), ("overflow", "short"))
    a, b, c = (make_run(make_finding(cause=cause, case=case)) for cause, case in causes)
    whole = combined(a, [a, b, c])
    assert whole == combined(a, [c, combined(a, [b, a])]) == combined(a, [combined(a, [c, b]), a])
    (finding,) = whole.findings
    assert (finding.count, [witness.case for witness in finding.causes], whole.cases) == (9, ["case", "short"], 90)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"shard": (1, 2)}, "Shard 1/2 is given twice: in a and in b"),
        ({"shard": (2, 3)}, "Shard 2/2 is missing.*3 shards, not 2"),
        ({"seed": 8}, "a has seed 7, and b has seed 8"),
        ({"cases_per_op": 20}, "Shard 2/2 is missing.*--cases 20, not 10"),
        ({"dtypes": ("float32",)}, "other dtypes"),
        ({"targets": release("0.6.2")}, "jax with jax 0.6.2, not 0.10.2"),
        ({"interrupted": True}, "not finished.*--resume --out b"),
        ({"shard": ()}, "b is a whole run"),
        ({"shard": (5, 2)}, "damaged"),
    ],
)
def test_shards_that_do_not_fit(make_run, second, message):
    with pytest.raises(FolderError, match=message):
        merged(make_run(shard=(1, 2)), make_run(**{"shard": (2, 2), **second}))


def test_shards_are_of_one_build(make_run):
    def shards(*ways):
        targets = [(replace(release("0.10.2")[0], build=build, cpu=cpu),) for build, cpu in ways]
        (target,) = merged(*(make_run(shard=(n, 2), targets=own) for n, own in enumerate(targets, 1))).targets
        return target.build, target.cpu

    assert shards(("a1", "avx2"), ("a1", "avx2")) == ("a1", "avx2")
    assert shards(("a1", "avx2"), ("a1", "sve")) == ("a1", "")
    assert shards(("", "avx2"), ("a1", "avx2")) == ("", "avx2")
    with pytest.raises(FolderError, match="jax with build b2, not a1"):
        shards(("a1", "avx2"), ("b2", "avx2"))


def test_a_run_is_not_counted_twice(make_run):
    with pytest.raises(FolderError, match="the same run"):
        merged(make_run(), make_run())


def test_namesakes_are_kept_apart(make_run, make_finding):
    pinned = make_run(make_finding())
    whole = merged(replace(pinned, targets=release("0.6.2")), pinned, replace(pinned, seconds=2.0, problems=("late",)))
    names = ["jax@0.6.2", "jax@b", "jax@c"]
    assert [target.name for target in whole.targets] == [finding.target for finding in whole.findings] == names
    assert (whole.cases, whole.problems) == (3 * pinned.cases, ("late",))
