"""The page of an audit or a comparison."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("report")


def names(page):
    return page.locator("#layers :is(.fold, .opens)").all_inner_texts()


def cells(page, name):
    row = page.locator("#layers tbody tr").filter(has=page.get_by_text(name, exact=True))
    return [" ".join(text.split()) for text in row.locator("td").all_inner_texts()]


def test_a_defect_leads_to_its_layers_and_each_has_its_own_replay(show, make_audit):
    page = show(make_audit())
    assert page.locator("#defects td.layers a").all_inner_texts() == ["h.1.act", "h.2.act"]
    page.click("#defects .copy")
    assert page.evaluate("navigator.clipboard.readText()") == "layerdiff.check(model.get_submodule('h.1.act'))"
    expect(page.locator("#drawer")).to_be_hidden()
    page.click("#defects td.where")
    page.click("#drawer .members a >> nth=1")
    drawer = page.locator("#drawer")
    expect(drawer.locator(".code pre")).to_contain_text("h.2.act")
    expect(drawer.locator("tr", has_text="To a known defect")).to_contain_text("0.999×, exceeded")
    expect(drawer.locator("dl")).to_contain_text("f16 gradient: the NaN from 148")
    page.keyboard.press("k")
    expect(drawer.locator("h2")).to_have_text("h.2.norm")
    assert show(make_audit(), page.url.partition("#")[2]).inner_text("#drawer h2") == "h.2.norm"


def test_the_tree_folds_sorts_and_searches(show, make_audit):
    page = show(make_audit(12), "open=none")
    assert names(page) == ["mul", "h", "drop"]
    assert cells(page, "h")[1:] == [
        "✕ major 11 of 36",
        "NaN f16 gradient",
        "7.2e-2 bf16 forward",
        "0.999× f16 gradient",
    ]
    page.focus("#layers .opens")
    for key in ("ArrowDown", "ArrowRight", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert names(page)[:7] == ["mul", "h", "h.0", "norm", "act", "add", "h.1"]
    page.click("#layers th.own_error button")
    assert (names(page)[:2], names(page)[-2:]) == (["h", "h.1"], ["mul", "drop"])  # NaN first, and no value last
    page.keyboard.press("/")
    page.keyboard.type("h.1 gelu")
    assert names(page) == ["h", "h.1", "act"]
    assert page.locator("#defects td.layers a").all_inner_texts() == ["h.1.act"]
    page.click("#counts a.not-judged >> nth=0")
    assert (names(page), cells(page, "drop")[-1]) == (["drop"], "≥ 1e6×")
    expect(page.locator("#depth")).to_contain_text("at least 1e6 times from a limit")


def test_a_point_of_a_chart_opens_its_layer(show, make_audit):
    page = show(make_audit(), "at=depth")
    expect(page.locator("#depth [aria-current]")).to_have_text("gradient")  # that of the finding
    chart = page.get_by_label("Own error against depth")
    expect(chart.locator(".trace")).to_have_count(3)  # two dtypes and the findings
    assert {"0", "NaN"} < set(chart.locator(".ytick").all_text_contents())
    point = chart.locator(".point").last
    point.hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text("h.2.act")
    point.click(force=True)
    expect(page.locator("#drawer h2")).to_have_text("h.2.act")
    page.keyboard.press("Escape")
    page.click("#depth .tabs >> text=forward")
    expect(chart.locator(".trace")).to_have_count(2)
    expect(page.locator("#depth .chart")).to_have_count(3)


def test_a_comparison_has_partners_and_no_headroom(show, comparison):
    page = show(comparison)
    assert cells(page, "norm")[:3] == ["normlayer_normfirst difference", "LayerNorm_0", "✕ major"]
    expect(page.locator("#depth .chart")).to_have_count(2)
    assert "Headroom" not in page.inner_text("main")
    page.click("#first a")
    expect(page.locator("#drawer pre.message")).to_have_text("the port has eps = 0.001")


def test_ten_thousand_rows_are_drawn_only_in_part_and_keep_the_worst(show, make_audit):
    page = show(make_audit(833), "open=all&at=depth")
    assert len(names(page)) == 200
    chart = page.get_by_label("Headroom against depth")
    expect(chart.locator(".trace")).to_have_count(3)
    assert 500 < chart.locator(".point").count() < 1000
    page.click("#layers .more")
    page.get_by_role("button", name="h.70").click()
    expect(page.locator(".fold:focus")).to_have_text("h.70")
    page.fill("[name=q]", "h.832")
    assert names(page) == ["h", "h.832", "norm", "act", "add"]


def test_names_stay_text(show, hostile_model):
    page = show(hostile_model, "flat=1&at=depth", width=400)
    assert names(page)[1:] == [row.layer for row in hostile_model.model.layers[1:]]
    chart = page.get_by_label("Own error against depth")
    chart.locator(".point").nth(2).hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text("</script><b>x</b>")
    page.uncheck("[name=flat]")
    assert {"__proto__", "constructor", ".a"} < set(names(page))
    page.click("#first a")
    for row in hostile_model.model.layers[1:]:
        page.keyboard.press("j")
        expect(page.locator("#drawer h2")).to_have_text(row.layer)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
