"""What a known entry covers and what it must not, with faults planted in torch's relu."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.errors import UsageError
from layerdiff.known import known_file
from layerdiff.known.accept import accept_run
from layerdiff.known.expectations import gather, settle
from layerdiff.known.fault import Fault
from layerdiff.parsing.selection import find_op
from layerdiff.reports.analysis import standing
from layerdiff.reports.model.finding import merged
from layerdiff.reports.model.measure import Measure
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.reports.render import junit, summary, tables
from layerdiff.reports.store import findings_file
from layerdiff.run.replays import Replays, after_replays
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.targets.choice import apis
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
TORCH = TargetRecord("torch", "torch", "cpu", "eager", {"torch": "2.13.0+cpu"})


def where(condition, value):
    """A relu that is wrong in the forward pass alone."""
    return lambda x: torch.relu(x) + torch.where(condition(x), value, 0).to(x.dtype).detach()


def raising(text, condition=lambda x: True):
    def relu(x):
        if condition(x):
            raise RuntimeError(f"{text} for shape {list(x.shape)}")
        return torch.relu(x)

    return relu


def both(first, second):
    return lambda x: first(x) + (second(x) - torch.relu(x)).nan_to_num(torch.nan, 0, 0).detach().where(x.isfinite(), 0)


NAN = where(lambda x: (x > 60) & (x < 1e4), torch.nan)
HIGH = where(lambda x: (x > 60) & (x < 1e4), 0.5)
SLIGHT = where(lambda x: x < 0, 1e-5)


def run(function, seed=0, known=None, op="relu", hunted=("relu",)):
    driver = load_driver("torch", "eager")
    subject = Subject(TORCH, apis("torch", op)[0], lambda call: driver.observe(function, call), fused=True)
    (job,) = Planner([find_op(op)], ["float32"], seed, 40).share()
    job = replace(job, skipped=("jvp", "second_order", "long", "empty"))
    expectations = gather(known, None)
    result = after_replays(job, [Replays(Record(job.op, subject, hunted))], expectations.share(op))
    done = Run(seed, 40, "0", "", 0.0, (TORCH,), hunted, ("float32",), result.tallies, result.findings)
    return findings_file.loads(findings_file.dumps(settle(done, result.rechecks, expectations)))


def majors(done):
    return [f for f in standing.pressing(done.findings) if f.severity == "major" and f.status != "known"]


@pytest.fixture
def accepted(tmp_path):
    def make(function):
        path, done = tmp_path / "known.toml", run(function)
        assert majors(done)
        accept_run(replace(done, findings=tuple(majors(done))), path)
        return path

    return make


@pytest.mark.parametrize("relu", [NAN, HIGH, SLIGHT, raising("no kernel")], ids=["nan", "high", "slight", "raises"])
def test_a_known_fault_stays_known_on_other_seeds_and_is_not_shrunk(accepted, relu, monkeypatch):
    known = accepted(relu)
    shrunk = []
    monkeypatch.setattr(
        "layerdiff.explain.findings.shrink", lambda _, op, failure, taken: shrunk.append(failure) or [failure]
    )
    done = run(relu, 1, known)
    assert not majors(done)
    assert any(finding.status == "known" and finding.count > 1 for finding in done.findings)
    assert ElementTree.fromstring(junit.document(done)).get("failures") == "0"
    assert not any(failure.mismatch.major for failure in shrunk)


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (NAN, HIGH, "was NaN or inf, now wrong number"),
        (SLIGHT, where(lambda x: x < 0, 0.1), "was 1e-05, now 0.1"),
        (HIGH, both(HIGH, SLIGHT), "plain values now fail too"),
        (SLIGHT, both(SLIGHT, where(lambda x: (x < -5) & (x > -1e4), 0.5)), "error"),
        (raising("no kernel"), raising("index out of range"), "now raises RuntimeError: index out of range"),
        (raising("no kernel", lambda x: x.ndim == 1), raising("bad stride", lambda x: x.ndim > 1), "passed before"),
    ],
    ids=["number", "grown", "plain", "beside", "exception", "moved"],
)
def test_an_entry_hides_no_other_fault(accepted, old, new, note):
    known = accepted(old)
    done = run(new, 1, known)
    first = majors(done)[0]
    assert note in first.note
    assert standing.red(done)[0].id in summary.markdown(done).split("\n")[6]
    assert first.status in set(tables.tables(done)[first.kind]["status"])
    assert ElementTree.fromstring(junit.document(done)).find(".//*[@type]") is not None
    assert bool(standing.absent(done, "fixed")) == (note == "passed before")
    accept_run(done, known)
    assert not standing.red(run(new, 1, known), "minor")


def fault(cause, symptom="wrong number", major=True, dtype="float16", only_with="", worst=0.01, plain=0.0):
    return Fault(dtype, "forward", major, cause, Measure(symptom, only_with, worst, worst, plain))


@pytest.mark.parametrize(
    ("old", "new", "covered"),
    [
        (fault("overflow"), fault("cancellation", worst=1.0), True),
        (fault("convention", plain=0.1), fault("wrong formula", plain=0.5), True),
        (fault("convention", worst=1e-4, plain=1e-4), fault("wrong formula", worst=0.5, plain=0.5), False),
        (fault("cancellation"), fault("wrong formula"), False),
        (fault("cancellation"), fault("wrong for some values", worst=1.0), False),
        (fault("overflow", "NaN or inf"), fault("masking", "NaN or inf"), False),
        (fault("cancellation", major=False), fault("cancellation"), False),
        (fault("cancellation"), fault("cancellation", major=False), True),
        (fault("cancellation"), fault("cancellation", dtype="float32"), False),
        (fault("overflow", only_with="mixed dtypes"), fault("overflow"), False),
        (fault("overflow", only_with="mixed precision"), fault("overflow", only_with="mixed dtypes"), False),
    ],
)
def test_a_fault_that_was_not_probed_covers_its_own_class(old, new, covered):
    assert new.facts("a file").meet(old.clause) == covered


def test_an_entry_covers_nothing_outside_its_trigger(accepted):
    spread = where(lambda x: (x.abs() > 50) & (x.abs() < 1e4), torch.nan)
    known = accepted(NAN)
    (entry,) = known_file.read(known).entries
    (first, *_) = majors(run(spread, 1, known))
    assert (first.status, first.causes[0].defect) == ("worse", entry.defect)
    assert accept_run(run(spread, 1, known), known).updated == 1
    assert not majors(run(spread, 2, known))
    assert len([one for one in known_file.read(known).entries if one.defect == entry.defect]) == 1


def test_a_second_exception_is_not_lost_behind_a_known_one(accepted):
    old = raising("no kernel", lambda x: x.ndim == 1)
    done = run(lambda x: raising("bad stride", lambda x: x.ndim > 1)(old(x)), 1, accepted(old))
    (finding,) = majors(done)
    assert (finding.status, "bad stride" in finding.message) == ("worse", True)
    calm = replace(finding, status="known", causes=finding.causes[1:])
    assert merged([calm, finding])[0].message == finding.message


def test_fixed_means_replayed_and_passed(accepted):
    known = accepted(NAN)
    assert {one.status for one in run(torch.relu, 1, known).absent} == {"fixed"}
    assert {one.status for one in run(torch.tanh, 1, known, "tanh", ("tanh",)).absent} == {"not run"}


@pytest.mark.parametrize(
    ("versions", "applies"),
    [("", True), ('">=2.6, <2.14"', True), ('"Torch 2.13.0"', True), ('"<2.13"', False), ('{ numpy = ">1" }', False)],
)
def test_an_entry_written_by_hand(tmp_path, versions, applies):
    finding, path = majors(run(HIGH))[0], tmp_path / "known.toml"
    text = f'[[Finding]]\nID = "{finding.id.upper()}"\ncase = "{finding.case}"\nreason = "ours"\n'
    path.write_text(text + f"versions = {versions}" * bool(versions), "utf-16", newline="\r\n")
    done = run(HIGH, 1, path)
    assert {(f.status, f.note) for f in done.findings if f.id == finding.id} == {
        ("known", "ours") if applies else ("new", "")
    }
    assert [one.note for one in done.absent] == ["outside its range of versions"] * (not applies)


def test_a_chain_is_replayed_though_it_is_not_drawn(tmp_path):
    path, name = tmp_path / "known.toml", "relu>tanh"
    accept_run(run(raising("no kernel"), op=name, hunted=(name,)), path)
    assert not run(torch.relu, known=path).rechecks
    done = run(raising("no kernel"), known=path, hunted=("relu", "tanh"))
    assert {finding.status for finding in done.findings if finding.op == name} == {"known"}


def test_accept_keeps_what_the_user_wrote(accepted):
    path = accepted(NAN)
    text = path.read_text().replace("reason =", "# see our tracker\nlink = 'https://example.org/1'  # open\nREASON =")
    saved = f"{text}\n# the end".replace("\n", "\r\n").encode("utf-8-sig")
    path.write_bytes(saved)
    other = run(raising('a "b" \\ \x1b\ud800\n[[finding]]'))
    assert accept_run(other, path, "why").added
    assert path.read_bytes().startswith(saved.partition(b"\r\n\r\n# the end")[0])
    assert b"# the end" in path.read_bytes()
    assert known_file.read(path).entries[-1].reason == "why"
    assert accept_run(other, path).added == 0
    assert accept_run(run(HIGH, 1, path), path).updated
    assert path.read_bytes().count(b"# see our tracker\r\nlink = 'https://example.org/1'  # open\r\nREASON") >= 1


CASE = "ld1-gelu_tanh-Q1cEtzQa4gedaGMDA7B52EzAqgFifWwtANL7nSg"
ENTRY = f'[[finding]]\nid = "87387bfc1a76"\ncase = "{CASE}"\nreason = "r"\n'


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (ENTRY.replace("reason", "reasn"), "finding[1].reasn is an unknown key; did you mean 'reason'"),
        (ENTRY.replace("87387bfc1a76", "*"), "no wildcards"),
        (ENTRY.replace(CASE, CASE[:-9]), "finding[1].case cannot be used"),
        (ENTRY.replace("[[finding]]\n", ""), "Head each with [[finding]]"),
        (ENTRY + "versions = 2.6", "Put it in quotes"),
        (ENTRY + 'versions = "2.6 to 2.9"', "Write a range as pip does"),
        (ENTRY + "error = nan", "finite number"),
        ("format = 3", "upgrade"),
    ],
)
def test_a_bad_file_says_what_to_mend(tmp_path, text, advice):
    (path := tmp_path / "known.toml").write_text(text)
    with pytest.raises(UsageError, match=r"known\.toml") as raised:
        gather(path, None)
    assert advice in str(raised.value)
