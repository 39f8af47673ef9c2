"""The tables, the grid, the drawer and the charts, and the links between them."""

from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from layerdiff.reports.model.exhibit import Exhibit, Reply, key_of
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.run import Absence, ApiConvention, Comparison, Tally, TargetRecord
from layerdiff.reports.store import folder

pytestmark = pytest.mark.xdist_group("report")
MARKUP = "</script><script>document.title='ran'</script><!-- <img src=x onerror=alert(1)> &amp; __proto__"
PLOTLY_MARKUP = '<a href="#x">a</a><br>&lt;$x$%{y}'  # short enough for a label


def rows(page):
    return page.locator("#findings a.opens").all_inner_texts()


def grid_ops(page):
    return page.locator("#grid th[scope=row]").all_inner_texts()


def tooltip(chart):
    """That of the chart's last point."""
    chart.scroll_into_view_if_needed()
    chart.locator(".point").last.hover(force=True)
    return chart.locator(".hovertext")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_one_cause_in_two_dtypes_and_two_modes_is_one_row(show, night):
    page = show(night)
    row = page.locator("#stability tbody tr", has_text="overflow")
    assert row.locator("td.target").inner_text().split() == ["jax", "jax:eager"]
    assert row.locator(".chip").all_inner_texts() == ["f32", "f16"]
    expect(page.locator("#stability .heading")).to_contain_text("7 findings in 3 rows")
    expect(page.locator("#conventions tbody")).to_contain_text("dim = 0 (ours: -1)")


def test_filters_narrow_the_tables_and_the_grid(show, night):
    page = show(night)
    for name, value, found, ops in [
        ("target", "torch", {"softmax", "relu"}, ["gelu_tanh", "relu", "softmax"]),
        ("family", "softmax", {"softmax"}, ["softmax"]),
        ("dtype", "float32", {"gelu_tanh"}, ["gelu_tanh", "relu", "softmax"]),
        ("stage", "forward", {"softmax"}, ["softmax"]),
        ("severity", "major", {"gelu_tanh", "relu"}, ["gelu_tanh", "relu"]),
        ("new", True, {"relu"}, ["relu"]),
        ("differ", True, {"gelu_tanh", "relu"}, ["gelu_tanh", "relu"]),
        ("q", "KERNEL torch", {"relu"}, ["relu"]),
        ("q", night.findings[0].case[:9], set(), []),  # a short word is not sought in case ids
        ("q", f"{night.findings[0].case} overflow", {"gelu_tanh"}, ["gelu_tanh"]),
    ]:
        field = page.locator(f"#filters [name={name}]")
        (field.set_checked if value is True else field.fill if name == "q" else field.select_option)(value)
        assert (set(rows(page)), grid_ops(page)) == (found, ops), name
        page.dispatch_event("[type=reset]", "click")
    assert len(rows(page)) == 4


def test_a_link_shows_a_colleague_the_same_view_and_back_undoes_a_step(show, night):
    page = show(night)
    page.select_option("[name=target]", "jax:eager")
    assert rows(page) == ["gelu_tanh", "softmax"]
    page.click("#stability th.op button")
    page.click("#stability th.op button")
    page.click("#stability td.stage >> nth=0")
    page.click("text=Copy link")
    page = show(night, clipboard(page).partition("#")[2])
    assert (rows(page), page.input_value("[name=target]")) == (["softmax", "gelu_tanh"], "jax:eager")
    expect(page.locator("#drawer .top")).to_contain_text("jax:eager · jax · float16 · forward")
    page.click("[aria-label^=Close]")
    page.click("[type=reset]")
    page.go_back()
    expect(page.locator("#findings a.opens")).to_have_text(["softmax", "gelu_tanh"])


def test_the_verdict_and_the_totals_lead_to_their_findings(show, night):
    page = show(night)
    page.click("#changes li a")
    expect(page.locator("#drawer pre.message")).to_have_text("RuntimeError: no kernel")
    page.keyboard.press("Escape")
    page.get_by_label("1 minor stability on torch").click()
    assert rows(page) == ["softmax"]
    expect(page.locator("#stability")).to_be_in_viewport()
    expect(show(night, "finding=gone&target=gone").locator("#drawer")).to_contain_text("Not in this report")


def test_the_keyboard_alone_gets_from_the_search_to_a_copied_command(show, night):
    page = show(night)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("/", *"gelu")
    for _ in range(40):
        press("Tab")
        if page.locator("#grid td a:focus").count():
            break
    press("ArrowRight", "ArrowRight", "ArrowRight")
    cell = page.get_by_label("gelu_tanh, jax:eager, float16: known, 12 cases")
    expect(cell).to_be_focused()
    press("Enter")
    expect(page.locator("#drawer .picks a")).to_have_count(1)
    press("Tab", "Enter")
    page.get_by_label("Copy: Repro command").press("Enter")
    assert clipboard(page) == f"layerdiff repro {night.findings[0].case} --target jax:eager"
    press("Escape")
    expect(cell).to_be_focused()
    page = show(night)
    page.locator("#findings a.opens").first.press("Enter")
    for key, op in (("j", "softmax"), ("k", "gelu_tanh")):
        expect(page.locator("#drawer")).to_be_visible()
        press(key)
        expect(page.locator("#drawer h2")).to_have_text(op)


def test_states_differ_without_colour(show, make_run, make_finding):
    known = replace(make_finding(op="tanh"), status="known")
    lacking = (TargetRecord("jax", "jax", "cpu", "compiled", lacks=("gru",)),)
    run = make_run(make_finding(), make_finding(op="elu", severity="minor"), known, targets=lacking)
    marks = show(replace(run, ops=(*run.ops, "gru"))).locator("#grid td a b").all_inner_texts()
    assert len(set(marks)) == len(marks) == 8


def test_a_real_finding_has_its_numbers_script_and_charts(show, real_run, monkeypatch):
    monkeypatch.setattr("layerdiff.reports.html.page.PLAIN", 0)  # as in a large run
    finding = next(f for f in real_run.findings if (f.api, f.stage) == ("jax.nn.gelu", "forward"))
    exhibit = next(e for e in real_run.exhibits if e.key == key_of(finding, finding.causes[0]))
    page = show(real_run, f"finding={finding.id}.0.jax", width=380)
    expect(page.locator(".answers .reference td")).to_contain_text(list(exhibit.want))
    wrong = [reply.values[i] for reply in exhibit.replies for i in reply.wrong]
    expect(page.locator(".answers td.wrong")).to_contain_text(wrong)
    expect(page.locator("#drawer .legend li")).to_have_count(2)
    expect(page.locator("#drawer").get_by_label("error against x")).to_have_count(2)  # of value and gradient
    page.evaluate("Object.defineProperty(navigator.clipboard, 'writeText', {})")  # as on plain HTTP
    page.get_by_label("Copy: Standalone script").click()
    expect(page.get_by_label("Copy: Standalone script")).to_have_text("Copied")
    assert clipboard(page) == exhibit.script
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_charts_rank_and_follow_targets_whose_names_stay_text(show, night):
    """All in one page, since loading the charts' library costs more than any other test."""
    odd = PLOTLY_MARKUP

    def measured(tally):
        cases = 30 if tally.op == "relu" else 2
        bins = {"jax": {"4": 29}, "jax:eager": {"1": cases, "2": cases}, "torch": {"0.5": cases, "8": 1}}
        spread = {"forward": bins.get(tally.target, {"8": 29, "inf": 1, MARKUP: 1})}
        return replace(tally, spread=spread, curves={"forward": "1 1 inf 2 " * 28} if tally.op == "softmax" else {})

    def with_target(run, name, version=""):
        own = [replace(tally, target=name) for tally in run.tallies if tally.target == "jax"]
        record = TargetRecord(name, "jax", "cpu", "eager", {"jax": version})
        return replace(run, targets=(*run.targets, record), tallies=(*run.tallies, *own))

    first = replace(with_target(night, odd, MARKUP), started="2026-02-27T02:00:00Z", findings=night.findings[2:])
    second = replace(with_target(first, "gone"), started="2026-02-28T02:00:00Z")
    run = with_target(night, odd, "2")
    run = replace(run, tallies=tuple(map(measured, run.tallies)))
    page = show(run, f"finding={night.findings[0].id}.0.jax&dtype=float16&at=trend", [first, second])
    expect(page.locator("#drawer")).to_contain_text("Seen in 1 of 3 runs")
    page.keyboard.press("Escape")
    trend = page.get_by_label("major defects in each run")
    expect(trend).to_be_in_viewport()
    expect(trend.locator(".point")).to_have_count(13)
    expect(trend.locator(".point").last).to_have_css("fill", "rgb(169, 134, 0)")  # a target that is gone has a colour
    expect(page.locator("#trend .events")).to_contain_text(f"jax {MARKUP} → 2")
    expect(tooltip(trend)).to_contain_text("2026-02-28")

    figure = page.locator("#accuracy figure").first
    expect(figure.locator("figcaption")).to_have_text("float16 value no ranking: the ranges overlap")
    page.get_by_label("Op to chart").select_option("relu")
    assert "plot=relu" in page.url
    expect(figure.locator("figcaption")).to_have_text("float16 value most accurate: torch")
    expect(figure.locator(".ytick")).to_have_text(["torch", "jax:eager", "jax", odd])
    expect(tooltip(figure)).to_contain_text(odd)
    page.get_by_label("Op to chart").select_option("softmax")
    expect(figure.locator(".trace:has(.js-line)")).to_have_count(4)
    expect(tooltip(figure)).to_contain_text(f"{odd}: ")
    page.emulate_media(color_scheme="dark")
    expect(figure.locator(".ytick text").first).to_have_css("fill", "rgb(228, 232, 238)")
    page.emulate_media(color_scheme="light")


def test_a_known_major_does_not_pass_for_new_beside_a_new_minor(show, make_run, make_finding):
    new = replace(make_finding(severity="minor", dtype="float32"), status="new")
    row = show(make_run(replace(make_finding(), status="known"), new)).locator("#stability tbody tr")
    assert row.locator(".badge, .chip.known, .tag").all_inner_texts() == ["▲ minor", "f16", "new"]


def test_markup_stays_text_wherever_it_is(show, make_run, make_finding):
    text = MARKUP
    names = ("target", "cause", "case", "got", "want", "message", "api", "op", "dtype", "stage")
    finding = make_finding(**dict.fromkeys(names, text), kind="error", more=(Witness(*[text] * 7),))
    finding = replace(finding, status=text, note=f"{text}!", link="javascript:alert(1)")
    reply = Reply(*[text] * 5, (text,), (1.0,), (0,), 1)
    run = make_run(
        finding,
        targets=(TargetRecord(text, text, text, text, {text: text}, env={text: text}),),
        tallies=(Tally(*[text] * 5, failed=1, reasons=(text,)),),
        exhibits=(Exhibit(*key_of(finding, finding.causes[0]), text, text, (1,), (text,), 0, (text,), (), (reply,)),),
        conventions=(ApiConvention(text, text, text, (text,), text, (text,)),),
        compared=(Comparison(text, "baseline", text, (text,)),),
        absent=(Absence(text, "baseline", "fixed", *[text] * 6),),
        **dict.fromkeys(("started", "version"), text),
        **dict.fromkeys(("problems", "notes"), (text,)),
    )
    page = show(run)
    page.click("#grid td a.major")
    page.click("#drawer .picks a >> nth=0")
    expect(page.locator("#drawer pre.message")).to_have_text(text)
    expect(page.locator("#drawer")).to_contain_text("javascript:alert(1)")
    page.click("#drawer .part a")
    expect(page.locator("#drawer dl")).to_contain_text("javascript:alert(1)")
    expect(page.locator("#drawer h2")).to_contain_text(text)
    assert page.locator("img, a:not([href^='#'])").count() == 0
    assert page.title().startswith("layerdiff")


def test_a_long_run_is_shown_a_part_at_a_time(show, make_run, make_finding):
    ops = {f"op{number}": f"family{number // 40}" for number in range(120)}
    page = show(make_run(*(make_finding(op=op) for op in ops), ops=tuple(ops), families=ops, tallies=()))
    assert (len(grid_ops(page)), len(rows(page))) == (40, 10)
    page.click("#unfold")
    page.click("#stability .more")
    assert (len(grid_ops(page)), len(rows(page))) == (120, 110)


@pytest.mark.parametrize(
    ("changes", "verdict", "tables"),
    [
        ({}, "No findings in 27 cases", "There were none."),
        ({"interrupted": True}, "No findings in 27 cases (interrupted)", "There were none."),
        ({"targets": (), "tallies": (), "problems": ("no",)}, "No case was judged (incomplete)", "no case was judged"),
    ],
)
def test_runs_with_little_to_show(show, make_run, changes, verdict, tables):
    page = show(make_run(**changes))
    expect(page.locator("h1")).to_have_text(verdict)
    expect(page.locator("#value")).to_contain_text(tables)
    expect(page.locator("[name=differ]")).to_be_disabled()


def test_a_run_of_the_first_release_shows_what_it_has(show):
    run = folder.load(Path(__file__).parents[1] / "format-1")
    page = show(run)
    page.click("a.opens >> nth=0")
    expect(page.locator("#drawer dl")).to_contain_text("not probed further")
    expect(page.locator("#drawer .answers")).to_contain_text("reference")
    expect(page.locator("#drawer .code").last).to_contain_text("--script")
