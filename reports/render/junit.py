"""junit.xml, for CI servers: a test case for each defect, and then one for each target, op and dtype."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from layerdiff.reports.analysis import coverage, standing
from layerdiff.reports.model.message import defect_heading, describe_defect
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line, printable


def document(run: Run) -> str:
    root = Element("testsuites", name="layerdiff", time=f"{run.seconds:.3f}")
    failing = _add_defects(root, run)
    grid = coverage.grid(run)
    suites = {target: SubElement(root, "testsuite", name=one_line(target)) for target in grid.targets}
    for (target, op, dtype), outcome in grid.cells.items():
        _fill(_testcase(suites[target], f"{op}[{dtype}]"), outcome, failing[target, op, dtype])
    for target, sentence in coverage.underived(run).items():
        SubElement(_testcase(suites[target], "higher derivatives"), "skipped", message=one_line(sentence, 500))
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


def _add_defects(root: Element, run: Run) -> defaultdict[tuple[str, str, str], set[str]]:
    """Only those that are red fail. Gives their ids by target, op and dtype."""
    failing = defaultdict(set)
    red = standing.red(run, run.fail_on)
    ids = {defect.id for defect in red}
    others = [defect for defect in standing.ranked(run) if defect.id not in ids]
    suite = SubElement(root, "testsuite", name="defects") if run.findings else root
    for defect in (*red, *others):
        # A server keeps a test's history by its name, and a title may change with the seed.
        testcase = _testcase(suite, f"{defect.adapter}: {defect.members[0].root} [{defect.id}]")
        if defect.id in ids:
            result = SubElement(testcase, "failure", type=defect.impact, message=one_line(defect_heading(defect), 500))
            for finding, _ in defect.members:
                failing[finding.target, finding.op, finding.dtype].add(one_line(defect.id))
        else:
            result = SubElement(testcase, "system-out")
        result.text = describe_defect(defect)
    return failing


def _fill(testcase: Element, outcome: coverage.RunPart, failing: Iterable[str]) -> None:
    """What a red defect touches is no pass, and no second failure either."""
    if ids := ", ".join(sorted(failing)):
        SubElement(testcase, "skipped", message=one_line(f"fails as defect {ids}: {outcome.in_words}", 500))
    elif outcome.state in ("agrees", "minor", "major"):
        SubElement(testcase, "system-out").text = printable(outcome.in_words)
    else:
        state = "no finding recorded" if outcome.state == "failed" else outcome.state
        SubElement(testcase, "skipped", message=one_line(f"{state}: {outcome.in_words}", 500))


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
