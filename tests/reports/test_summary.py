from markdown_it import MarkdownIt  # comes with Rich

from layerdiff.reports.render.summary import markdown


def test_the_verdict_comes_first(make_run, make_finding):
    text = markdown(make_run(make_finding(case="v1a"), make_finding(severity="minor", op="elu")))
    assert text.startswith("# 1 major and 1 minor defect in 30 cases\n")
    assert "| float16, gradient (not probed further) | jax.nn.gelu at x = 148: got nan" in text
    assert text.index("## Major defects") < text.index("## Totals") < text.index("Minor defects: 1")
    assert "layerdiff repro v1a --target jax" in text
    assert "jax, not run: conv2d" in text


def test_regressions_come_first(gated_run):
    text = markdown(gated_run)
    parts = ("## Regressions", "case-broke", "## New or worse", "the old build is gone", "## Newly found", "case-found")
    parts += ("## Totals", "Known defects: 1", "jax.nn.old")
    assert sorted(parts, key=text.index) == list(parts)


def test_text_stays_text(hostile_run):
    html = MarkdownIt().enable("table").render(markdown(hostile_run))
    assert "<img" not in html
    assert "<a " not in html
    assert html.count("<h1>") == 1
    assert r"[/bold] [a](b) | \x1b[2J" in html.split("<td>")[2]


def test_a_huge_run_stays_small(make_run, make_finding):
    findings = [make_finding(op=f"op{number}", message="𝑥" * 2000, case="v" * 400) for number in range(1000)]
    text = markdown(make_run(*findings, problems=("no " * 2000,) * 200))
    assert len(text.encode()) < 256 * 1024
    assert "more are in report.html" in text
