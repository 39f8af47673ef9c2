"""The search and the filters: what they find, what the grid makes of them, and where they leave the reader."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from layerdiff.reports.model.run import ApiConvention, Tally, TargetRecord

pytestmark = pytest.mark.xdist_group("report")
NAMES, DTYPES = ("jax", "torch", "tensorflow"), ("float64", "float32", "bfloat16", "float16", "int32")


@pytest.fixture
def wide_run(make_run, make_finding):
    ops = ("relu", "relu6", "layer_norm", "max_pool2d", "gelu")
    findings = [
        replace(make_finding(op="gelu", message="got nan; right in float32, and in torch"), count=7),
        replace(make_finding(op="gelu", severity="minor", stage="forward"), count=4),
        make_finding(op="max_pool2d", api="flax.MaxPool", dtype="bfloat16", cause="crash", message="it died"),
        make_finding(op="relu6", api="keras.ReLU", target="tensorflow", dtype="float32", message="nanny"),
    ]
    return make_run(
        *findings,
        targets=tuple(TargetRecord(name, name, "cpu", "eager") for name in NAMES),
        ops=ops,
        dtypes=DTYPES,
        tallies=tuple(
            Tally(
                name,
                "api",
                op,
                "family",
                dtype,
                agreed=20,
                failed=9 * ((name, op, dtype) == ("jax", "gelu", "float16")),
            )
            for name in NAMES
            for op in ops
            for dtype in DTYPES
        ),
        conventions=(ApiConvention("layer_norm", "flax.nnx.LayerNorm", "jax", ("eps = 1e-06 (ours: 1e-05)",)),),
    )


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def test_a_search_goes_by_whole_words_all_terms_and_synonyms(show, wide_run):
    page = show(wide_run)
    for query, found in {
        "float16": {"gelu"},
        "FP16": {"gelu"},
        "bf16": {"max_pool2d"},
        "float32": {"relu6"},  # not where a message only says that it is right there
        "torch": set(),
        "keras": {"relu6"},
        "tf": {"relu6"},
        "jax tf grad": {"gelu", "max_pool2d", "relu6"},
        "nan": {"gelu"},
        "nann": {"relu6"},  # no word, so the start of one
        "maxpool segfault": {"max_pool2d"},
        "max pooling": {"max_pool2d"},
        "MaxPool2d": {"max_pool2d"},
        "gelu segfault": set(),
    }.items():
        page.fill("[name=q]", query)
        assert set(texts(page, "#findings a.opens")) == found, query
    page.fill("[name=q]", "relu torch")
    assert (texts(page, "#grid th[scope=row]"), texts(page, "#grid th.target")) == (["relu"], ["torch"])
    page.fill("[name=q]", "layernorm epsilon")
    page.click("text=See also 1 convention")
    expect(page.locator("#conventions tbody")).to_be_in_viewport()


@pytest.mark.parametrize(("width", "whole"), [(1480, "/29"), (900, "")])
def test_a_cell_obeys_the_filters_and_keeps_its_failed_count(show, wide_run, width, whole):
    page = show(wide_run, width=width)
    cell = page.get_by_label("gelu, jax, float16")
    for view, shown in (("all", "✕9"), ("severity=minor", "▲4"), ("stage=gradient", "✕7")):
        page.evaluate("view => location.hash = view", view)
        expect(cell.locator("b")).to_have_text(shown[0])
        assert "".join(cell.inner_text().split()) == shown + whole
    cell.click()
    expect(page.locator("#drawer .picks li")).to_have_count(1)


def test_a_cell_whose_findings_are_filtered_out_is_neither_red_nor_a_pass(show, night):
    minor = replace(night.findings[0], id="other", severity="minor", status="new", target="torch")
    page = show(replace(night, findings=(*night.findings, minor)), "severity=minor")
    expect(page.get_by_label("gelu_tanh, jax, float16: filtered out")).to_be_visible()


@pytest.mark.parametrize("clicked", ["#defects a.opens", "#defects td.cases", "#grid td a.major", "nav a >> nth=2"])
def test_a_new_tab_keeps_the_filters(show, wide_run, clicked):
    page = show(wide_run)
    page.select_option("[name=target]", "jax")
    page.fill("[name=q]", "gelu")
    with page.context.expect_page() as opened:
        page.locator(clicked).first.click(modifiers=["ControlOrMeta"])
    try:
        expect(opened.value.locator("[name=q]")).to_have_value("gelu")
        expect(opened.value.locator("[name=target]")).to_have_value("jax")
        assert opened.value.url != page.url
    finally:
        opened.value.close()
    expect(page.locator("#drawer")).to_be_hidden()


@pytest.mark.parametrize("scrolled", [0, 150])
def test_in_a_narrow_window_the_filters_stay_where_they_are(show, wide_run, scrolled):
    page = show(wide_run, width=380)
    page.evaluate("top => scrollTo(0, top)", scrolled)
    before = page.locator("#filters").bounding_box()["y"]
    page.select_option("[name=severity]", "minor")
    page.fill("[name=q]", "nothing has this")
    page.evaluate("charted.then(() => new Promise(requestAnimationFrame))")
    expect(page.locator("#filters")).to_be_in_viewport()
    assert page.evaluate("scrollY") == scrolled
    assert abs(page.locator("#filters").bounding_box()["y"] - before) < 40  # the count of matches may take a line


def test_under_a_bar_that_sticks_the_section_stays_in_view(show, wide_run):
    page = show(wide_run, "at=grid")
    expect(page.locator("#grid h2")).to_be_in_viewport()
    page.select_option("[name=severity]", "major")
    expect(page.locator("#grid h2")).to_be_in_viewport()
    assert "at=grid" in page.url
