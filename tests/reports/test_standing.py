import io
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from rich.console import Console
from typer.testing import CliRunner

from layerdiff.cli.app import app
from layerdiff.errors import UsageError
from layerdiff.reports.analysis import standing
from layerdiff.reports.html.page import page
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.run import Absence, Comparison
from layerdiff.reports.render import changes, junit, summary, terminal
from layerdiff.reports.store import folder


def printed(printer, run, **options):
    printer(run, Console(file=(stream := io.StringIO()), width=200), **options)
    return stream.getvalue()


def red_ops(run, fail_on):
    return [defect.ops[0] for defect in standing.red(run, fail_on)]


@pytest.mark.parametrize(
    ("fail_on", "red", "headline"),
    [
        (
            "regression",
            ["broke", "unsure"],
            "1 regression and 1 undecided major defect; 1 newly found, 1 new minor, 1 known",
        ),
        ("major", ["unsure", "found"], "2 new major defects; 2 new minor, 1 known"),
        (
            "minor",
            ["broke", "unsure", "slight", "found"],
            "1 regression, 2 new major and 1 new minor defects; 1 known",
        ),
    ],
)
def test_the_exit_status_and_every_report_agree_on_what_is_red(gated_run, tmp_path, fail_on, red, headline):
    assert red_ops(gated_run, fail_on) == red
    folder.save(replace(gated_run, fail_on=""), folder.claim(tmp_path / "in", 0))
    out = tmp_path / "out"
    done = CliRunner().invoke(app, ["merge", str(tmp_path / "in"), "--out", str(out), "--fail-on", fail_on])
    assert (done.exit_code, folder.load(out).fail_on) == (1, fail_on)
    assert done.stdout.startswith(headline)
    assert (out / "summary.md").read_text().startswith(f"# {headline}")
    assert headline in (out / "report.html").read_text()
    assert ElementTree.parse(out / "junit.xml").getroot().get("failures") == str(len(red))


def test_what_is_only_newly_found_is_green_and_a_merge_keeps_the_gate(gated_run, tmp_path):
    folder.save(replace(gated_run, findings=gated_run.findings[:3]), folder.claim(tmp_path / "in", 0))
    for name, flags in (("gate", ["--fail-on", "regression"]), ("look", ["--all"])):
        done = CliRunner().invoke(app, ["merge", str(tmp_path / "in"), "--out", str(tmp_path / name), *flags])
        assert (done.exit_code, done.stdout.partition(";")[0]) == (0, "No regression")
        assert ElementTree.parse(tmp_path / name / "junit.xml").getroot().get("failures") == "0"
        assert 'class="sign agrees"' in (tmp_path / name / "report.html").read_text()


def test_a_gate_on_regressions_is_refused_with_nothing_to_compare_with(make_run, tmp_path):
    folder.save(make_run(), folder.claim(tmp_path / "in", 0))
    for command in (["run"], ["merge", str(tmp_path / "in")]):
        done = CliRunner().invoke(app, [*command, "--out", str(tmp_path / "out"), "--fail-on", "regression"])
        assert isinstance(done.exception, UsageError)
        assert "--baseline" in str(done.exception)
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("severity", "origin", "red"),
    [("major", "", True), ("minor", "", False), ("minor", "undecided", False), ("major", "of a later release", True)],
)
def test_where_it_cannot_be_told_only_a_major_is_red(make_run, make_marked, severity, origin, red):
    assert bool(standing.red(make_run(make_marked("op", origin=origin, severity=severity)), "regression")) == red


def test_a_defect_is_red_only_by_its_witnesses_that_are(make_run, make_marked):
    known, new = make_marked("op", "known"), make_marked("op", severity="minor", dtype="float32", origin="regression")
    run = make_run(known, new)
    (whole,), (part,) = standing.ranked(run), standing.red(run, "regression")
    assert (whole.severity, part.id, part.severity, part.dtypes) == ("major", whole.id, "minor", ("float32",))
    assert not standing.red(run, "major")


def test_each_witness_of_a_finding_has_its_own_origin(make_run, make_marked):
    second = Witness("masking", "other", 0.0, 1.0, "m", status="new", origin="newly found")
    finding = replace(make_marked("op", origin="regression", more=(second,)), origin="regression")
    assert [defect.cause for defect in standing.red(make_run(finding), "regression")] == ["overflow"]


def test_marks_that_only_a_finding_has_still_count(make_run, make_finding, make_marked):
    """As in a run of the first release, and of a replay whose own witness was merged away."""
    assert not red_ops(make_run(replace(make_finding(), status="known")), "minor")
    assert not red_ops(make_run(replace(make_finding(), status="new", origin="newly found")), "regression")
    assert red_ops(make_run(replace(make_marked("op", "known"), status="worse")), "major") == ["op"]


def test_a_diff_follows_defects_and_leaves_out_the_known_file(make_run, make_marked):
    findings = [replace(make_marked("old"), change="unchanged")]
    findings += [replace(make_marked("op", "known", dtype=dtype), change="new") for dtype in ("float16", "float32")]
    run = make_run(*findings, compared=(Comparison("jax", "known", "file"), Comparison("jax", "baseline", "before")))
    data = json.loads(json.dumps(changes.as_data(run)))
    assert [(one["ops"], one["change"]) for one in data["defects"]] == [(["op"], "new"), (["old"], "unchanged")]
    assert data["defects"][0]["findings"] == [finding["id"] for finding in data["new"]]
    text = printed(changes.print_diff, run)
    assert text.startswith("Defects: 1 new, 1 unchanged.")
    assert text.count("layerdiff repro") == text.count("case-op") == 1


def test_a_derivative_that_a_target_lacks_is_said_once_everywhere(make_run):
    run = make_run()
    lacking = [replace(tally, underived=("jvp",)) for tally in run.tallies]
    run = replace(run, tallies=(*lacking, replace(lacking[1], dtype="float32", underived=("jvp", "second_order"))))
    sentence = "lstm, relu and 1 more op, and a second derivative for relu"
    for text in (printed(terminal.print_run, run), summary.markdown(run), junit.document(run), page(run)):
        assert (text.count("jax lacks forward mode for"), text.count(sentence)) == (1, 1)


def test_marks_and_reasons_stay_text(hostile_run):
    text = hostile_run.version
    marks = dict.fromkeys(("status", "change", "origin", "note", "link"), text)
    run = replace(
        hostile_run,
        findings=tuple(replace(finding, **marks) for finding in hostile_run.findings),
        fail_on=text,
        compared=(Comparison(text, "known", text), Comparison(text, "baseline", text, (text,))),
        absent=tuple(Absence(text, "baseline", status, *[text] * 6) for status in ("fixed", "not verified", "not run")),
    )
    assert "\x1b" not in printed(changes.print_diff, run) + printed(terminal.print_run, run)
    assert "<img" not in page(run)
    assert ElementTree.fromstring(junit.document(run)).find(".//img") is None
    prose = [line for line in summary.markdown(run).splitlines() if not line.startswith("    ")]
    assert not any(" <img" in line for line in prose)
