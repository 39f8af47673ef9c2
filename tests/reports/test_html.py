"""The page as a file. What its script makes of it is tested in browser/."""

import base64
import gzip
import hashlib
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from layerdiff.reports.analysis import trend
from layerdiff.reports.html.page import page
from layerdiff.reports.html.page_numbers import by_op, quantiles
from layerdiff.reports.model.exhibit import Exhibit, Reply, key_of
from layerdiff.reports.model.run import Absence, Comparison, TargetRecord

BASELINE = (Comparison("jax", "baseline", "jax of last night", ("jax 0.10.1 -> 0.10.2",)),)


def elements(text):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append({"tag": tag, **dict(attributes)})
    parser.feed(text)
    return found


def header(run):
    """What can be read where scripts are off."""
    return " ".join(
        re.sub(r"<[^>]*>", " ", page(run).partition("<header>")[2].partition('<section id="grid">')[0]).split()
    )


def cells(run):
    overview = json.loads(re.search(r'id="overview">(.*?)</script>', page(run))[1])
    return {op["name"]: op["cells"][0][0] for op in overview["ops"]}


def test_each_cell_says_how_its_cases_ended(make_run, make_finding):
    assert cells(make_run(make_finding())) == {
        "gelu_tanh": ["major", 10, 3],
        "relu": ["agrees", 10, 0],
        "softmax": ["inconclusive", 10, 0],
        "lstm": ["unsupported", 10, 0],
        "conv2d": ["not run", 0, 0],
    }


def test_a_known_major_does_not_hide_a_new_minor(make_run, make_finding):
    known, new = replace(make_finding(), status="known"), replace(make_finding(severity="minor"), status="new")
    assert cells(make_run(known))["gelu_tanh"][0] == "known"
    assert cells(make_run(known, new))["gelu_tanh"][0] == "minor"


def test_what_the_known_file_covers_is_listed_but_no_alarm_when_the_baseline_had_less(make_run, make_finding):
    run = make_run(replace(make_finding(), status="known", change="worse"), compared=BASELINE)
    assert "✓ Nothing new" in header(run)
    assert "Known, but worse than in the baseline 1 ✕ major gelu_tanh" in header(run)


def test_the_verdict_needs_no_script(make_run, make_finding):
    new = [replace(make_finding(dtype=dtype), status="new") for dtype in ("float16", "float32")]
    worse = replace(make_finding(op="relu"), status="worse", note="was minor, now major")
    fixed = Absence("jax", "baseline", "fixed", "id", "case", "softmax", "float16", "it was wrong")
    text = header(make_run(*new, worse, compared=BASELINE, absent=(fixed,)))
    parts = ("seed 7", "1 new major and 1 worse", "New or worse 2", "jax · f32 f16", "was minor", "Fixed 1", "0.10.1")
    assert sorted(parts, key=text.index) == list(parts)
    assert "cpu, compiled · jax 0.10.2" in text
    assert "jax · i32" in header(make_run(replace(make_finding(dtype="int32"), status="new"), compared=BASELINE))


def test_the_worst_defects_need_no_script(make_run, make_finding):
    text = header(make_run(make_finding(), make_finding(op="elu", severity="minor")))
    assert "jax ✕ 1 major ▲ 1 minor jax.nn.gelu, gradient: overflow (major" in text


def test_answers_of_an_earlier_release_are_marked_by_the_bound_that_is_shown(make_run, make_finding):
    def reply(target, outcome, value, ulps, *wrong):
        return Reply(target, "api", outcome, "", "bfloat16", (value,), (ulps,), wrong, len(wrong))

    finding = make_finding()
    replies = [reply("jax", "failed", "0.5", 9.0, 0), reply("same", "agreed", "0.5", 9.0)]
    replies += [reply("beyond", "agreed", "0.6", 8.0), reply("within", "failed", "0.9", 1.0, 0)]
    exhibit = Exhibit(*key_of(finding, finding.causes[0]), want=("1.0",), allowed=(4.0,), replies=tuple(replies))
    (numbers, *_) = by_op(run := make_run(finding, exhibits=(exhibit,)), run.ops)
    (shown,) = numbers["exhibits"].values()
    assert [one["wrong"] for one in shown["replies"]] == [(0,), (0,), (0,), ()]


@pytest.mark.parametrize(("changes", "sign"), [({}, "agrees"), ({"interrupted": True}, "inconclusive")])
def test_only_a_whole_run_gets_the_tick(make_run, changes, sign):
    assert f'class="sign {sign}"' in page(make_run(**changes))


def test_the_page_loads_nothing_and_runs_only_its_own_scripts(hostile_run):
    text = page(hostile_run, [hostile_run])
    for element in elements(text):
        assert not {"src", "onerror"} & set(element)
        assert element.get("href", "#").startswith(("#", "data:"))
    assert not re.search(r"\x1b|\x00|<img", text)
    scripts = re.findall(r"<script>(.*?)</script>", text, re.DOTALL)
    scripts.append(gzip.decompress(base64.b64decode(re.search(r'id="plotly">(.*?)</script>', text)[1])).decode())
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    assert re.findall(r"'sha256-(.*?)'", text) == hashes
    assert re.search(r"<footer>.*plotly\.js v.*Permission is hereby granted.*</footer>", text, re.DOTALL)


def test_a_page_without_charts_is_without_their_library(make_run):
    assert len(page(make_run())) < 200_000


def test_quantiles_never_understate():
    bins = {"inf": 1, "16": 1, "2": 3, "0.5": 5}
    spread = {"low": 0.5, "median": 0.5, "high": 2, "most": 16, "worst": float("inf")}
    assert quantiles(bins) == {**spread, "floor": 0.5, "ceiling": 16, "cases": 10}
    assert quantiles({"of a later release": 3}) == {}


def test_targets_that_ran_apart_share_their_answers_on_one_case(make_run, make_finding):
    findings = [make_finding(), make_finding(target="old"), make_finding(target="other", case="another")]
    exhibits = [Exhibit(*key_of(f, f.causes[0]), replies=(Reply(f.target, f.api, "failed"),)) for f in findings]
    (numbers, *_) = by_op(run := make_run(*findings, exhibits=tuple(exhibits)), run.ops)
    answered = [[reply["target"] for reply in exhibit["replies"]] for exhibit in numbers["exhibits"].values()]
    assert answered == [["jax", "old"], ["old", "jax"], ["other"]]


def test_a_night_without_the_target_is_a_gap_in_the_trend(make_run, make_finding):
    older = (TargetRecord("jax", "jax", "cpu", "compiled", {"jax": "0.6.2"}),)
    runs = [make_run(targets=older), make_run(tallies=()), make_run(finding := make_finding())]
    points = [(point.night, point.major, point.changes) for point in trend.points(runs)]
    assert points == [(0, 0, ()), (2, 1, ("jax 0.6.2 → 0.10.2",))]
    assert trend.History(runs).of(finding) == ["not seen", "not run", "seen"]
