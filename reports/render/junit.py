"""junit.xml, for CI servers: a suite for each target, and a test case for each op and dtype."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from layerdiff.reports.analysis import coverage, standing
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.message import describe
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line, printable


def document(run: Run) -> str:
    root = Element("testsuites", name="layerdiff", time=f"{run.seconds:.3f}")
    grid = coverage.grid(run)
    suites = {target: SubElement(root, "testsuite", name=one_line(target)) for target in grid.targets}
    for (target, op, dtype), outcome in grid.cells.items():
        _fill(_testcase(suites[target], f"{op}[{dtype}]"), outcome)
    for one in standing.absent(run, "fixed"):
        if one.target in suites:
            testcase = _testcase(suites[one.target], f"{one.op}[{one.dtype}] fixed {one.id} {one.case[-8:]}")
            SubElement(testcase, "system-out").text = standing.absence_line(one)
    _add_problems(root, run)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # the xUnit schema has it only for a suite
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _testcase(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=one_line(name))


def _fill(testcase: Element, outcome: coverage.RunPart) -> None:
    serious = [f for f in outcome.findings if (f.severity == "major" or f.kind == "error") and f.status != "known"]
    if serious:
        # Many readers take one result for each test case, so an error speaks for the failures beside it.
        first = next((finding for finding in serious if finding.kind == "error"), serious[0])
        tag = "error" if first.kind == "error" else "failure"
        SubElement(testcase, tag, type=first.kind, message=one_line(first.message, 500)).text = _described(serious)
    elif outcome.state not in ("agrees", "minor", "major"):
        state = "no finding recorded" if outcome.state == "failed" else outcome.state
        SubElement(testcase, "skipped", message=one_line(f"{state}: {outcome.in_words}", 500))
        return
    rest = [finding for finding in outcome.findings if finding not in serious]
    SubElement(testcase, "system-out").text = f"{printable(outcome.in_words)}\n\n{_described(rest)}".rstrip()


def _add_problems(root: Element, run: Run) -> None:
    """A run that fell short must not read as green."""
    problems = {f"problem {number}": problem for number, problem in enumerate(run.problems, 1)}
    if run.interrupted:
        problems["interrupted"] = coverage.INTERRUPTED
    if run.unreached:
        problems["budget"] = coverage.shortfall(run)
    if problems:
        suite = SubElement(root, "testsuite", name="layerdiff")
        for name, problem in problems.items():
            SubElement(_testcase(suite, name), "error", message=one_line(problem, 500)).text = printable(problem)


def _described(findings: list[Finding]) -> str:
    return "\n\n".join(map(describe, findings))
