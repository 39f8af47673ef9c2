"""The folder of an audit or a comparison. What the page's script makes of it is tested in browser/."""

import csv
import html
import json
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import layerdiff
from layerdiff.cli.app import app
from layerdiff.reports.analysis import layers
from layerdiff.reports.html.page import page
from layerdiff.reports.model.whole_model import LayerRow
from layerdiff.reports.render import junit, summary
from layerdiff.reports.store import folder
from layerdiff.reports.store.errors import FolderError


def saved(run, home):
    folder.save(run, folder.claim(home, 0))
    return home


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def files(home):
    return {path.name: path.read_bytes() for path in home.iterdir()}


def header(run):
    text = page(run).partition("<header>")[2].partition("</header>")[0]
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", text).split()))


def row(layer, depth, dtype="float16", **changes):
    return replace(LayerRow(layer, "op", dtype, "forward", 0.0, 0.0, None, "agreed", depth), **changes)


def test_layers_that_share_a_defect_are_one_entry(make_audit, tmp_path):
    document = json.loads((saved(make_audit(), tmp_path) / "findings.json").read_text())
    (defect,) = document["defects"]
    assert (document["format"], defect["layers"]) == (1, ["h.1.act", "h.2.act"])
    assert defect["findings"] == [finding["id"] for finding in document["findings"]]
    assert defect["case"] == "layerdiff.check(model.get_submodule('h.1.act'))"
    assert defect["trigger"] == {"words": "", "clauses": []}  # nothing was probed
    assert table(tmp_path / "defects.csv")[0]["layers"] == "h.1.act; h.2.act"
    assert [one["layer"] for one in table(tmp_path / "stability.csv")] == defect["layers"]


def test_the_csv_tells_nan_from_what_was_not_measured(make_audit, tmp_path):
    rows = table(saved(make_audit(), tmp_path) / "layers.csv")
    own = {one["layer"]: one for one in rows if (one["dtype"], one["stage"]) == ("float16", "gradient")}
    assert [own[name]["own_error"] for name in ("", "h.0.act", "h.1.act", "drop")] == ["0.0", "0.0002", "nan", ""]
    assert (len(rows), own["drop"]["headroom"], own["drop"]["depth"]) == (44, "inf", "10")


def test_load_gives_the_layers(make_audit, make_run, tmp_path):
    run = layerdiff.load(saved(make_audit(), tmp_path / "audit"))
    assert run.verdict == "Net has a fault"
    assert list(run.layers.query("headroom < 1")["layer"]) == ["h.1.act", "h.2.act"]
    assert len(run.layers.merge(run.findings, left_on="finding", right_on="id")) == 2
    assert set(run.findings["defect"]) == set(run.defects["id"])
    of_ops = layerdiff.load(saved(make_run(), tmp_path / "ops"))
    assert (len(of_ops.layers), list(of_ops.layers)) == (0, list(run.layers))
    assert not (tmp_path / "ops" / "layers.csv").exists()


def test_numpys_scalars_are_numbers(make_model_run, tmp_path):
    run = make_model_run([row("a", np.int64(3), own_error=np.float32(0.5), headroom=np.float32(math.inf))])
    (only,) = layerdiff.load(saved(run, tmp_path)).layers.itertuples()
    assert (only.depth, only.own_error, only.headroom) == (3, 0.5, math.inf)


def test_report_writes_the_same_files_again(make_audit, tmp_path):
    before = files(saved(make_audit(), tmp_path))
    for name in set(before) - {"findings.json"}:
        (tmp_path / name).unlink()
    result = CliRunner().invoke(app, ["report", str(tmp_path), "--all"])
    assert files(tmp_path) == before
    for words in ("Net has a fault", "Keep these in float32", "major in h.1.act, h.2.act", "\n  layerdiff.check("):
        assert words in result.output
    assert "repro" not in result.output


@pytest.mark.parametrize(
    ("command", "use"),
    [
        ("accept MODEL --known OUT", "accepted into a known file"),
        ("diff OPS MODEL", "compared with another run"),
        ("merge OPS MODEL --out OUT", "merged"),
        ("report OPS MODEL", "part of a trend"),
        ("report OPS --baseline MODEL", "a baseline"),
        ("report MODEL --baseline OPS", "compared with a baseline"),
        ("run --target torch --op relu --baseline MODEL --out OUT", "a baseline"),
        ("run --resume --out MODEL", "resumed"),
    ],
)
def test_commands_that_need_cases_refuse_it_and_write_nothing(make_model_run, make_run, tmp_path, command, use):
    homes = {"MODEL": saved(make_model_run([]), tmp_path / "model"), "OPS": saved(make_run(), tmp_path / "ops")}
    before = [files(home) for home in homes.values()]
    words = [str({**homes, "OUT": tmp_path / "out"}.get(word, word)) for word in command.split()]
    with pytest.raises(FolderError, match=f"model holds an audit of Net, which cannot be {use}: "):
        CliRunner().invoke(app, words, catch_exceptions=False)
    assert [files(home) for home in homes.values()] == before
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "failures", "tone"),
    [({}, 1, "major"), ({"severity": "minor"}, 0, "minor"), ({"status": "known"}, 0, "agreed")],
)
def test_junit_and_the_sign_follow_the_verdict(make_audit, changes, failures, tone):
    run = make_audit()
    run = replace(run, findings=tuple(replace(finding, **changes) for finding in run.findings))
    root = ElementTree.fromstring(junit.document(run))
    assert (root.get("failures"), root.get("errors")) == (str(failures), "0")
    skipped = [one.get("name") for one in root.findall("testsuite[@name='float16']/testcase[skipped]")]
    assert skipped == ["h.1.act", "h.2.act"] * failures + ["drop"]
    assert f'class="sign {tone}"' in page(run)


def test_a_model_of_which_nothing_was_judged_is_no_pass(make_model_run):
    run = make_model_run([row("kernel", 0, own_error=None, accumulated_error=None, status="not judged")])
    assert ElementTree.fromstring(junit.document(run)).find(".//error").text == "No layer was judged."
    assert 'class="sign inconclusive"' in page(run)
    assert len(page(run)) < 200_000  # it has no charts


def test_the_summary_starts_with_the_verdict_and_has_the_line_that_replays(make_audit):
    text = summary.markdown(make_audit())
    assert text.startswith("# Net has a fault\n")
    assert "### float16\n\nKeep these in float32:\n\n    h.1.act\n    h.2.act\n\nAll else agrees." in text
    assert "\n    layerdiff.check(model.get_submodule('h.1.act'))\n" in text
    assert "- float16: 2 major, 1 not judged, 8 agreed" in text


def test_a_line_of_python_in_the_summary_is_not_escaped_as_prose_is(make_audit):
    run = make_audit()
    told = f"major\n  a_b overflows\n  {run.findings[0].case}"
    text = summary.markdown(replace(run, model=replace(run.model, summary=(told,))))
    assert f"### major\n\na\\_b overflows\n\n    {run.findings[0].case}\n" in text


def test_the_verdict_the_summary_and_the_first_difference_need_no_script(comparison, make_audit):
    text = header(comparison)
    for words in ("a comparison of Net with FlaxNet", "Net has a fault", "All else agrees.", "get_submodule('norm')"):
        assert words in text
    assert "first part at norm , which is LayerNorm_0 in the port" in text
    assert text.index("layer_norm differs (convention)") < text.index("linear differs (wrong formula)")
    assert "first part" not in header(make_audit())


def test_calls_are_paired_across_dtypes_whose_depths_differ(make_model_run):
    rows = [row("a", 0, "float32"), row("a", 1, "float32"), row("cast", 0), row("a", 1), row("a", 2)]
    calls = layers.layer_calls(make_model_run([*rows, row("a", 2, stage="gradient")]))
    assert {call.key: [one.row.depth for one in call.outcomes] for call in calls} == {
        "a@1": [0, 1],
        "cast@1": [0],
        "a@2": [1, 2, 2],
    }


def test_names_stay_text_in_every_file(hostile_model, tmp_path):
    home = saved(hostile_model, tmp_path)
    assert folder.load(home).model.layers[0].layer == hostile_model.model.layers[0].layer
    first = table(home / "layers.csv")[0]
    assert all(first[name].startswith("'=1+1") for name in ("layer", "op", "module", "partner", "note"))
    assert not re.search(r"\x1b|\x00|<img|<b>x", (home / "report.html").read_text(encoding="utf-8"))
    assert not ElementTree.parse(home / "junit.xml").findall(".//img")
    lines = (home / "summary.md").read_text(encoding="utf-8").splitlines()
    assert not [line for line in lines if not line.startswith("    ") and re.search(r"(?<!\\)(<img|\[a\]|`)", line)]
    assert "\x1b" not in CliRunner().invoke(app, ["report", str(home), "--all"], catch_exceptions=False).output
