"""What passed in an earlier run must pass again, though its failure looks like a known one."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from layerdiff.errors import UsageError
from layerdiff.known import known_file
from layerdiff.known.accept import accept_run
from layerdiff.reports.store import folder

pytest.importorskip("torch")

BUILDS = """
import os, torch, torch.nn.functional as F
broken = os.environ["BUILD"] == "broken"
relu6, celu, softplus = F.relu6, F.celu, F.softplus

def lost(x):
    if broken:
        raise RuntimeError('"relu6_cpu" not implemented for \\'Half\\'')
    return relu6(x)

def rare(x, *args, **options):
    if broken or x.dim() == 1:
        raise RuntimeError("celu: bad rank")
    return celu(x, *args, **options)

def overflowing(x, *args, **options):
    y = softplus(x, *args, **options)
    y = torch.where((x.abs() > 256) & x.isfinite(), torch.inf, y)
    return torch.where((x > 20) & (x < 250), -y, y) if broken else y

F.relu6, F.celu, F.softplus = lost, rare, overflowing
"""
OPS = {"relu6", "celu", "softplus"}
ASKED = (*(word for op in sorted(OPS) for word in ("--op", op)), "--dtype", "fp16", "--cases", "40")


@pytest.fixture(scope="module")
def home(tmp_path_factory, cli_in):
    path = tmp_path_factory.mktemp("builds")
    (path / "patch").mkdir()
    (path / "patch/sitecustomize.py").write_text(BUILDS)
    target = '[targets.{0}]\nadapter = "torch"\nenv = {{ PYTHONPATH = "patch", BUILD = "{0}" }}\n'
    (path / "layerdiff.toml").write_text(target.format("sound") + target.format("broken"))

    def cli(*arguments, status=0):
        done = cli_in(path, *arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def run(target, out, *more, status=0):
        cli("run", "--target", target, *ASKED, "--out", out, *more, status=status)
        return folder.load(path / out)

    accept_run(run("sound", "old"), path / "known.toml")
    return path, cli, run


def regressions(run):
    return {f.op for f in run.findings if f.origin == "regression" and f.severity == "major" and f.status != "known"}


def test_the_known_file_alone_shows_them_until_they_are_accepted(home):
    path, _, run = home
    known = path / "copy.toml"
    known.write_text((path / "known.toml").read_text() + "# last words\n")
    new = run("broken", "by-file", "--known", known, "--fail-on", "major", status=1)
    assert regressions(new) == OPS
    assert {f.cause for f in new.findings if f.op == "relu6"} == {"no longer supported"}
    assert "this case passed before" in (path / "by-file/summary.md").read_text()
    assert accept_run(new, known).added
    saved = known.read_text()
    assert "# last words\n" in saved
    assert saved.rindex("[defect") < saved.index("\n[passed]")
    assert (accept_run(new, known).added, known.read_text()) == (0, saved)
    run("broken", "accepted", "--known", known, "--fail-on", "minor")


def test_the_baseline_alone_shows_them_and_they_stay_red_beside_a_file_that_kept_no_cases(home):
    path, _, run = home
    assert regressions(run("broken", "by-baseline", "--baseline", "old", "--fail-on", "major", status=1)) == OPS
    (path / "entries.toml").write_text((path / "known.toml").read_text().partition("\n[passed]")[0])
    later = run("broken", "later", "--baseline", "by-baseline", "--known", "entries.toml")
    assert {
        f.op for f in later.findings if (f.severity, f.change) == ("major", "unchanged") and f.status != "known"
    } == OPS


def test_diff_replays_them(home):
    _, cli, run = home
    run("broken", "plain", "--seed", "3")
    shown = json.loads(cli("diff", "old", "plain", "--json"))
    assert {f["op"] for f in shown["new"] + shown["worse"] if f["note"] == "this case passed before"} == OPS


def test_an_unchanged_build_passes_them_all_and_hands_them_on(home):
    path, _, run = home
    old, new = (
        folder.load(path / "old"),
        run("sound", "same", "--baseline", "old", "--known", "known.toml", "--seed", "1"),
    )
    assert [(one.op, one.again, one.lost) for one in new.passed] == [(one.op, len(one.cases), ()) for one in old.passed]
    assert all(set(before.cases) <= set(now.cases) for before, now in zip(old.passed, new.passed, strict=True))
    assert not any(witness.regressed for finding in new.findings for witness in finding.causes)


def test_kept_cases_hold_only_from_their_release_on_and_for_the_same_kernels(home):
    path, _, _ = home
    source, old = known_file.read(path / "known.toml"), folder.load(path / "old")
    (target,), one = old.targets, old.passed[0]

    def due(**changes):
        return set(source.passed(replace(target, **changes), one.api, one.op, [one.dtype]))

    assert due(name="other") == due(versions={"torch": "99.0"}) == set(one.cases)
    assert due(versions={"torch": "2.0.0"}) == due(mode="compiled") == due(env={"LAYERDIFF_ONEDNN": "0"}) == set()


def test_a_case_that_one_target_has_lost_is_kept_for_the_others(home, tmp_path):
    old, known = folder.load(home[0] / "old"), tmp_path / "known.toml"
    (eager,), one = old.targets, old.passed[0]
    compiled = replace(eager, name="compiled", mode="compiled")
    both = replace(old, findings=(), targets=(eager, compiled), passed=(one, replace(one, target="compiled")))
    accept_run(both, known)
    assert known.read_text().count(f'"{one.cases[0]}"') == 1
    accept_run(replace(both, passed=(replace(one, cases=(), lost=one.cases[:2]),)), known)
    kept = [set(known_file.read(known).passed(t, one.api, one.op, [one.dtype])) for t in (eager, compiled)]
    assert kept == [set(one.cases[2:]), set(one.cases)]


def test_accepts_at_once_lose_nothing(home, tmp_path):
    old, known = folder.load(home[0] / "old"), tmp_path / "known.toml"
    runs = [replace(old, findings=(finding,), passed=()) for finding in old.findings]
    assert len(runs) > 2
    with ThreadPoolExecutor(len(runs)) as pool:
        added = sum(done.added for done in pool.map(accept_run, runs, [known] * len(runs)))
    assert len(known_file.read(known).entries) == added >= 2
    assert list(tmp_path.iterdir()) == [known]


def test_a_damaged_case_is_not_accepted(home, tmp_path):
    old, known = folder.load(home[0] / "old"), tmp_path / "known.toml"
    known.write_text("# mine\n")
    finding = old.findings[0]
    witness = replace(finding.causes[0], case=finding.case[:-6])
    with pytest.raises(UsageError, match="the run is damaged, so nothing was accepted"):
        accept_run(replace(old, findings=(replace(finding, case=witness.case, causes=(witness,)),)), known)
    assert known.read_text() == "# mine\n"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            'cause = "exception"',
            'cause = "exeption"',
            r"cause is 'exeption', which is no cause; did you mean 'exception'",
        ),
        ('cases = ["ld1-', 'cases = ["ld1-x', r"passed\.\w+\[1\].cases\[1\] cannot be used"),
        ("api = ", "apy = ", "did you mean 'api'"),
    ],
)
def test_a_slip_in_the_file_is_named(home, tmp_path, old, new, said):
    (known := tmp_path / "known.toml").write_text((home[0] / "known.toml").read_text().replace(old, new, 1))
    with pytest.raises(UsageError, match=said):
        known_file.read(known)


def test_a_header_inside_a_string_is_text(home, tmp_path):
    old, known = folder.load(home[0] / "old"), tmp_path / "known.toml"
    finding = old.findings[0]
    entry = f'[[finding]]\nid = "{finding.id}"\ncase = "{finding.case}"\nreason = """it\'s\n[[passed]]\n"""\n'
    known.write_text(entry)
    accept_run(old, known)
    assert known_file.read(known).entries[0].reason == "it's\n[[passed]]\n"
