"""The ranked defects, what changed, and the numbers that are shown of a witness."""

import math
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from layerdiff.reports.analysis.standing import ranked
from layerdiff.reports.model.exhibit import Exhibit, Reply, key_of
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.run import Absence, Tally, TargetRecord
from layerdiff.reports.model.trigger import ALWAYS, Clause, Condition

pytestmark = pytest.mark.xdist_group("report")
TARGETS = tuple(TargetRecord(name, name, "cpu", "eager") for name in ("jax", "torch", "mlx"))


def titles(page):
    return page.locator("#defects a.opens").all_inner_texts()


def with_first(finding, **changes):
    return replace(finding, causes=(replace(finding.causes[0], **changes), *finding.causes[1:]))


@pytest.mark.parametrize("width", [1300, 380])
def test_the_page_opens_on_the_worst_defect_with_a_count_for_each_target(show, make_run, make_finding, width):
    crash = make_finding(target="torch", adapter="torch", api="LSTM", op="lstm", kind="error", cause="crash")
    beside = make_finding(severity="minor", dtype="float32")
    run = make_run(make_finding(op="elu", api="elu", severity="minor"), make_finding(), beside, crash, targets=TARGETS)
    page = show(run, width=width)
    assert titles(page) == [defect.title for defect in ranked(run)]
    expect(page.get_by_text("LSTM crashes in the gradient")).to_be_in_viewport()
    counts = [" ".join(text.split()) for text in page.locator("#counts li").all_inner_texts()]
    assert counts == ["jax ✕ 1 major ▲ 1 minor", "torch ✕ 1 major ▲ 0 minor", "mlx ✕ 0 major ▲ 0 minor"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_label("1 minor defects on jax").click()
    assert titles(page) == ["elu, gradient: overflow"]


def test_a_defects_drawer_has_its_trigger_impact_reason_and_members(show, make_run, make_marked):
    trigger = (Clause((Condition("dtype", ("float16",)), Condition("sizes of x", least=148)), ALWAYS),)
    known = {"trigger": trigger, "root": "overflow; gelu", "link": "https://example.org/1"}
    findings = [with_first(make_marked(op, "known", note="accepted"), **known) for op in ("gelu", "gelu_tanh")]
    page = show(make_run(*findings, make_marked("elu", "known", severity="minor")))
    page.click("#defects td.rank >> nth=0")
    facts = ["large loss. Some ordinary input", "float16, |x| ≥ 148", "gelu, gelu_tanh", "accepted", "example.org/1"]
    expect(page.locator("#drawer dd")).to_contain_text(facts)
    for key, place in (("j", "2 of 2"), ("k", "1 of 2")):
        page.keyboard.press(key)
        expect(page.locator("#drawer .top")).to_contain_text(f"defect {place}")
    page.click("#drawer .members a >> nth=1")
    expect(page.locator("#drawer h2")).to_have_text("gelu_tanh")
    page.click("#drawer .part a")
    expect(page.locator("#drawer .members li")).to_have_count(2)


def test_the_changes_lead_with_regressions_and_keep_the_newly_found_apart(show, gated_run):
    page = show(replace(gated_run, absent=(Absence("jax", "known", "fixed", "id", "case", "relu", "float16", "why"),)))
    headings = ["Regressions 1", "New or worse 1", "Newly found 1", "Not known, but minor 1", "Fixed 1"]
    expect(page.locator("#changes h2")).to_have_text(headings)
    expect(page.locator("#changes .what b:visible")).to_have_text(["broke", "unsure", "relu"])
    expect(page.locator("#counts .badge")).to_have_text("2 failing")
    order = [f"jax.nn.{op}" for op in ("broke", "unsure", "found", "slight", "old")]
    assert [title.partition(",")[0] for title in titles(page)] == order
    page.click("#changes summary >> text=Newly found")
    for op, mark, note in (("found", "newly found", "Trigger"), ("unsure", "new, undecided", "build is gone")):
        page.locator("#changes a", has_text=op).last.click()
        expect(page.locator("#drawer .top .tag")).to_have_text(mark)
        expect(page.locator("#drawer dl")).to_contain_text(note)
        page.keyboard.press("Escape")
    page.check("[name=new]")
    assert len(titles(page)) == 4


@pytest.mark.parametrize(("counts", "cells"), [((57, 9), ["57", "9"]), ((0, 0), ["\N{EN DASH}"] * 2)])
def test_each_cause_has_its_own_count_of_cases(show, make_run, make_finding, counts, cells):
    finding = make_finding(more=(Witness("cancellation", "other", 0.0, 1.0, "m", count=counts[1]),))
    page = show(make_run(replace(with_first(finding, count=counts[0]), count=66)))
    assert page.locator("#stability td.cases").all_inner_texts() == cells
    assert sorted(page.locator("#defects td.cases").all_inner_texts()) == cells


def exhibit_of(finding, *replies, **numbers):
    return Exhibit(*key_of(finding, finding.causes[0]), indices=("[0]",), replies=replies, **numbers)


def test_a_defect_is_shown_by_a_witness_that_every_target_answered(show, make_run, make_finding):
    findings = [make_finding(dtype="float32", case="unasked"), make_finding(case="asked")]
    exhibits = [
        exhibit_of(finding, Reply("jax", "api", "failed"), Reply("torch", "api", outcome), want=("1.0",))
        for finding, outcome in zip(findings, ("not asked", "agreed"), strict=True)
    ]
    page = show(make_run(*findings, targets=TARGETS[:2], exhibits=tuple(exhibits)))
    page.click("#defects a.opens")
    expect(page.locator("#drawer .outcome")).to_have_text(["failed", "agreed"])


def test_a_meter_reads_as_sense_or_is_left_out(show, make_run, make_finding):
    half = 2.0**-10
    scenes = {  # what the message wants; the element's true value, result, error, allowance and unit; what is shown
        "plain": (1.0, "1.0", "1.5", 512, 4, half, ["510 ulps", "4 ulps", "130"], "± 4 ulps"),
        "wide": (1.0, "1.0", "60000", 6.1e7, 7.5e6, half, ["60,000", "7,300", "8.1"], "± 7,300"),
        "zero": (0.0, "0.0", "2.0", 2048, 2, half, ["2", "2.0e-3", "1,000"], "± 2.0e-3"),
        "nan": (1.0, "1.0", "nan", math.inf, 7.5e6, half, [], "± 7,300"),
        "total": (307.0, "0.0", "9.0", 9216, 2, half, [], "± 2.0e-3"),
        "earlier": (1.0, "1.0", "60000", 6.1e7, 7.5e6, None, [], ""),
    }
    findings, exhibits = [], []
    for op, (said, want, got, ulps, allowed, unit, _, _) in scenes.items():
        findings.append(make_finding(op=op, case=op, want=said))
        reply = Reply("jax", "api", "failed", "", "float16", (got,), (ulps,), (0,), 1)
        numbers = {"want": (want,), "allowed": (allowed,), "units": (unit,) if unit else ()}
        exhibits.append(exhibit_of(findings[-1], reply, focus=0, **numbers))
    page = show(make_run(*findings, exhibits=tuple(exhibits)))
    for finding, (_, want, *_, meter, allowance) in zip(findings, scenes.values(), strict=True):
        page.evaluate("key => location.hash = `finding=${key}`", f"{finding.id}.0.jax")
        expect(page.locator("#drawer h2")).to_have_text(finding.op)
        assert [text.rstrip("\N{MULTIPLICATION SIGN}") for text in page.locator(".meter b").all_inner_texts()] == meter
        expect(page.locator(".reference td")).to_have_text(want + allowance)


def test_a_value_beyond_the_bound_never_stands_beside_agreed(show, make_run, make_finding):
    finding = make_finding(want=1.0)
    own = Reply("jax", "api", "failed", "", "float16", ("1.5",), (512.0,), (0,), 1)
    same = replace(own, target="torch", outcome="agreed", wrong=(), wrong_in_all=0)
    exhibit = exhibit_of(finding, own, same, focus=0, want=("1.0",), allowed=(4.0,))
    page = show(make_run(finding, targets=TARGETS[:2], exhibits=(exhibit,)), f"finding={finding.id}.0.jax")
    expect(page.locator("#drawer td.wrong")).to_have_count(2)
    expect(page.locator("#drawer .outcome")).to_have_text(["failed", "excused"])


def test_a_chart_ranks_targets_only_where_their_ranges_are_apart(show, make_run):
    captions = {
        "level: all are correctly rounded at the median": ({"0.25": 3}, {"0.5": 3}, {"0.5": 2, "4": 1}),
        "level: the medians are within a factor of 2": ({"2": 3}, {"2": 3}, {"1": 2, "4": 3}),
        # Sure of their medians, and yet the bars overlap.
        "no ranking: the ranges overlap": ({"1": 600, "16": 400}, {"8": 1000}, {"8": 1000}),
        "too few cases to rank": ({"1": 2}, {"64": 2}, {"64": 2}),
        "most accurate: jax and torch": ({"1": 20}, {"1": 15, "4": 15}, {"64": 20}),
    }
    ops = [f"op{number}" for number in range(len(captions))]
    tallies = [
        Tally(target.name, "api", op, "norm", "float16", agreed=1, spread={"forward": bins})
        for op, spreads in zip(ops, captions.values(), strict=True)
        for target, bins in zip(TARGETS, spreads, strict=True)
    ]
    page = show(make_run(targets=TARGETS, ops=tuple(ops), tallies=tuple(tallies)))
    for op, caption in zip(ops, captions, strict=True):
        page.evaluate("op => location.hash = `plot=${op}`", op)
        expect(page.locator("#accuracy figcaption").first).to_have_text(f"float16 value {caption}")
