import io
from pathlib import Path

import pytest
from rich.console import Console

from layerdiff.reports.render.terminal import print_run


def printed(run, width=120, encoding="utf-8", report=None):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_run(run, Console(file=stream, width=width, color_system=None), report)
    stream.seek(0)
    return stream.read()


@pytest.mark.parametrize("width", [80, 120])
def test_tables_fit_and_the_command_is_whole(make_run, make_finding, width):
    finding = make_finding(op="scaled_dot_product_attention", target="tensorflow")
    text = printed(make_run(finding, make_finding(severity="minor")), width)
    tables, example = text.split("One finding in full")
    assert max(map(len, tables.splitlines())) <= width
    assert "scaled_dot_product_attention" in tables
    assert "…" not in text
    assert f"  layerdiff repro {finding.case} --target tensorflow" in example.splitlines()


def test_rows_fold(make_run, make_finding):
    majors = [make_finding(dtype=dtype) for dtype in ("float16", "float64", "bfloat16")]
    minors = [make_finding(severity="minor", op=op, cause="cancellation") for op in ("tanh", "elu")]
    tables = printed(make_run(*majors, *minors), 200).split("One finding in full")[0]
    assert "Stability mismatches: 3 major, 2 minor" in tables
    assert [" ".join(line.split()) for line in tables.splitlines() if line.startswith("jax")] == [
        f"jax gelu_tanh gradient f64 bf16 f16 in f64, {majors[0].message}",
        "jax cancellation f16 elu, tanh",
    ]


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
def test_text_stays_text(hostile_run, encoding):
    text = printed(hostile_run, encoding=encoding)
    assert text.replace("\n", "").isprintable()
    assert r"[/bold] [a](b) | \x1b[2J" in text
