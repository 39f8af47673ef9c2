"""junit.xml, for CI servers: a test case for each defect, and then one for each target, op and dtype.

Of a whole model, the second kind are its layers in each dtype.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from layerdiff.reports.analysis import coverage, layers, standing
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.message import defect_heading, describe_defect
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line, printable
from layerdiff.reports.model.whole_model import JUDGED

from .model_words import describe_model_defect, layer_name, model_defect_heading


def document(run: Run) -> str:
    root = Element("testsuites", name="layerdiff", time=f"{run.seconds:.3f}")
    if run.model:
        _add_model(root, run)
    else:
        _add_ops(root, run)
    _add_problems(root, run)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # the xUnit schema has it only for a suite
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _testcase(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=one_line(name))


def _add_ops(root: Element, run: Run) -> None:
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


def _add_model(root: Element, run: Run) -> None:
    record, found = layers.record_of(run), layers.model_defects(run)
    verdict = _testcase(SubElement(root, "testsuite", name=one_line(record.subject, 200)), "verdict")
    SubElement(verdict, "system-out").text = printable("\n\n".join((record.verdict, *record.summary)))
    suite = SubElement(root, "testsuite", name="defects") if found else root
    failing: dict[int, str] = {}
    for defect in found:
        red = layers.is_red(run, defect)
        _add_defect(suite, defect, model_defect_heading(defect) if red else "", describe_model_defect(defect))
        failing |= {id(finding): defect.id for finding, _ in defect.members if red}
    if failing:  # no pass, and no second failure either
        verdict.insert(0, Element("skipped", message=one_line(record.verdict, 500)))
    places = defaultdict(list)
    for outcome in (outcome for call in layers.layer_calls(run) for outcome in call.outcomes):
        places[outcome.row.dtype, outcome.row.layer].append(outcome)
    suites = {dtype: SubElement(root, "testsuite", name=one_line(dtype)) for dtype in layers.dtypes_of(run)}
    for (dtype, layer), own in places.items():
        ids = {failing[id(finding)] for outcome in own for finding in outcome.findings if id(finding) in failing}
        _fill_layer(_testcase(suites[dtype], layer_name(layer)), own, ids)


def _fill_layer(testcase: Element, outcomes: Sequence[layers.Outcome], failing: Iterable[str]) -> None:
    """It passes only if all its calls and stages were judged."""
    open_rows = [outcome.row for outcome in outcomes if outcome.row.status not in JUDGED]
    if ids := ", ".join(sorted(failing)):
        SubElement(testcase, "skipped", message=one_line(f"fails as defect {ids}", 500))
    elif open_rows:
        told = ("; ".join(filter(None, (f"{row.op}, {row.stage}: {row.status}", row.note))) for row in open_rows)
        SubElement(testcase, "skipped", message=one_line(". ".join(dict.fromkeys(told)), 500))
    else:
        SubElement(testcase, "system-out").text = layers.worst_state(outcomes)


def _add_defect(suite: Element, defect: Defect, failure: str, description: str) -> None:
    """`failure` is its message, if it is red."""
    # A server keeps a test's history by its name, and a title may change with the seed.
    testcase = _testcase(suite, f"{defect.adapter}: {defect.members[0].root} [{defect.id}]")
    if failure:
        result = SubElement(testcase, "failure", type=defect.impact, message=one_line(failure, 500))
    else:
        result = SubElement(testcase, "system-out")
    result.text = description


def _add_defects(root: Element, run: Run) -> defaultdict[tuple[str, str, str], set[str]]:
    """Only those that are red fail. Gives their ids by target, op and dtype."""
    failing = defaultdict(set)
    red = standing.red(run, run.fail_on)
    ids = {defect.id for defect in red}
    others = [defect for defect in standing.ranked(run) if defect.id not in ids]
    suite = SubElement(root, "testsuite", name="defects") if run.findings else root
    for defect in (*red, *others):
        _add_defect(suite, defect, defect_heading(defect) if defect.id in ids else "", describe_defect(defect))
    for defect in red:
        for finding, _ in defect.members:
            failing[finding.target, finding.op, finding.dtype].add(one_line(defect.id))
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
    told = layers.shortfalls(run) if run.model else run.problems
    problems = {f"problem {number}": problem for number, problem in enumerate(told, 1)}
    if run.interrupted:
        problems["interrupted"] = coverage.INTERRUPTED
    if run.unreached:
        problems["budget"] = coverage.shortfall(run)
    if problems:
        suite = SubElement(root, "testsuite", name="layerdiff")
        for name, problem in problems.items():
            SubElement(_testcase(suite, name), "error", message=one_line(problem, 500)).text = printable(problem)
