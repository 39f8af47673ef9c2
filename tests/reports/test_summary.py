from markdown_it import MarkdownIt  # comes with Rich

from layerdiff.reports.render.summary import markdown


def test_the_verdict_comes_first(make_run, make_finding):
    text = markdown(make_run(make_finding(case="v1a"), make_finding(severity="minor")))
    assert text.startswith("# 1 major and 1 minor finding in 30 cases\n")
    assert r"| stability | jax | gelu\_tanh | f16 | gradient | jax.nn.gelu at x = 148: got nan" in text
    assert "layerdiff repro v1a --target jax" in text
    assert "jax, not run: conv2d" in text


def test_text_stays_text(hostile_run):
    html = MarkdownIt().enable("table").render(markdown(hostile_run))
    assert "<img" not in html
    assert "<a " not in html
    assert html.count("<h1>") == 1
    assert r"[/bold] [a](b) | \x1b[2J" in html.split("<td>")[1]


def test_a_huge_run_stays_small(make_run, make_finding):
    findings = [make_finding(op=f"op{number}", message="𝑥" * 2000, case="v" * 400) for number in range(1000)]
    text = markdown(make_run(*findings, problems=("no " * 2000,) * 200))
    assert len(text.encode()) < 256 * 1024
    assert "more are in report.html" in text
