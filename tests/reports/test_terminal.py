import io
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from layerdiff.reports.analysis.standing import ranked
from layerdiff.reports.render.terminal import SCREEN, print_run


def printed(run, width=120, encoding="utf-8", report=None, show_all=False):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_run(run, Console(file=stream, width=width, color_system=None), report, show_all=show_all)
    stream.seek(0)
    return stream.read()


def rows(text, width=120):
    return sum(max(-(-len(line) // width), 1) for line in text.splitlines())


@pytest.mark.parametrize("show_all", [False, True])
@pytest.mark.parametrize("width", [80, 120])
def test_tables_fit_and_the_command_is_whole(make_run, make_finding, width, show_all):
    finding = make_finding(op="scaled_dot_product_attention", target="tensorflow")
    text = printed(make_run(finding, make_finding(severity="minor")), width, show_all=show_all)
    defects, tables = text.split("Dtype mismatches")
    assert max(map(len, tables.splitlines())) <= width
    assert "scaled_dot_product_attention" in tables
    assert "…" not in text
    assert f"  layerdiff repro {finding.case} --target tensorflow" in defects.splitlines()


def test_many_defects_fill_one_screen_with_the_worst_and_all_shows_the_rest(make_run, make_finding):
    many = [make_finding(op=f"op{n}", api=f"api{n}", target=f"t{n % 3}", case=f"case{n}" * 20) for n in range(60)]
    run = make_run(*many, make_finding(op="lstm", api="lstm", cause="crash", kind="error", case="last"))
    text = printed(run, report=Path("report.html"))
    assert SCREEN - 5 <= rows(text) <= SCREEN
    assert text.splitlines()[:6] == [
        "61 major and 0 minor defects in 30 cases. Seed 7, 2 s.",
        "",
        "Defects: 61, the worst first",
        "major, crash on jax: lstm crashes in the gradient",
        "  when: float16, gradient (not probed further)",
        "  layerdiff repro last --target jax",
    ]
    assert f"and {61 - text.count('layerdiff repro')} more" in text
    assert printed(run, show_all=True).count("layerdiff repro") == 61


@pytest.mark.parametrize("show_all", [False, True])
def test_what_is_red_comes_first_and_what_is_newly_found_is_said_to_be(gated_run, show_all):
    text = printed(gated_run, show_all=show_all)
    parts = ("Regressions: 1", "this case passed before", "case-broke", "the old build is gone", "case-unsure")
    parts += ("Newly found: 1", "jax.nn.found", "jax.nn.slight", "known.toml", "Dtype mismatches")
    assert sorted(parts, key=text.index) == list(parts)
    assert ("case-old" in text) == show_all


def test_the_known_never_crowd_out_what_is_red(gated_run, make_marked):
    kinds = ("dtype", "value", "stability", "error")
    known = [make_marked("old", "known", target=f"t{n}", kind=kind) for n in range(3) for kind in kinds]
    red = [make_marked(f"op{n}") for n in range(5)]
    text = printed(replace(gated_run, findings=(*known, *red)))
    assert rows(text) <= SCREEN
    assert text.count("layerdiff repro") == 5


def test_rows_fold(make_run, make_finding):
    majors = [make_finding(dtype=dtype) for dtype in ("float16", "float64", "bfloat16")]
    minors = [make_finding(severity="minor", op=op, cause="cancellation") for op in ("tanh", "elu")]
    run = make_run(*majors, *minors)
    tables = printed(run, 200, show_all=True)
    assert "Stability mismatches: 3 major, 2 minor" in tables
    assert [" ".join(line.split()) for line in tables.splitlines() if line.startswith("jax")] == [
        f"jax gelu_tanh gradient f64 bf16 f16 {ranked(run)[0].id} in f64, {majors[0].message}",
        "jax cancellation f16 elu, tanh",
    ]
    assert "  jax    3 major    2 minor  gelu_tanh (f64 bf16 f16)" in printed(run).splitlines()


def test_a_clean_run_says_what_it_did_not_cover(make_run):
    text = printed(make_run(interrupted=True, problems=("torch did not start",)), report=Path("out/report.html"))
    assert text.count("mismatches: none") == 3
    assert "Errors" not in text
    for part in ("inconclusive: softmax", "unsupported: lstm", "not run: conv2d", "torch did not start", "interrupted"):
        assert part in text
    assert text.endswith(f"Report: {Path('out/report.html')}\n")


def test_a_run_that_judged_nothing_is_no_pass(make_run):
    text = printed(make_run(tallies=()))
    assert "No case was judged" in text
    assert "No findings" not in text


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("show_all", [False, True])
def test_text_stays_text(hostile_run, encoding, show_all):
    text = printed(hostile_run, encoding=encoding, show_all=show_all)
    assert text.replace("\n", "").isprintable()
    assert r"[/bold] [a](b) | \x1b[2J" in text
