import io
from dataclasses import replace
from xml.etree import ElementTree

from rich.console import Console

from layerdiff.reports.html.page import page
from layerdiff.reports.model.run import Absence, Comparison
from layerdiff.reports.render import changes, junit, summary


def test_marks_and_reasons_stay_text(hostile_run):
    text = hostile_run.version
    marks = dict.fromkeys(("status", "change", "origin", "note", "link"), text)
    run = replace(
        hostile_run,
        findings=tuple(replace(finding, **marks) for finding in hostile_run.findings),
        compared=(Comparison(text, "known", text), Comparison(text, "baseline", text, (text,))),
        absent=tuple(Absence(text, "baseline", status, *[text] * 6) for status in ("fixed", "not verified", "not run")),
    )
    changes.print_diff(run, Console(file=(terminal := io.StringIO())))
    assert "\x1b" not in terminal.getvalue()
    assert "<img" not in page(run)
    assert ElementTree.fromstring(junit.document(run)).find(".//img") is None
    prose = [line for line in summary.markdown(run).splitlines() if not line.startswith("    ")]
    assert not any(" <img" in line for line in prose)
