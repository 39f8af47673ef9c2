"""A comparison in words that fit on one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.text import counted, one_line
from layerdiff.reports.model.whole_model import AGREED, FUSED, MAJOR, MINOR, NOT_JUDGED, LayerRow

from .closeness import relative_error
from .findings import shown
from .formulas import wide
from .procedure import Compared
from .result import Difference

SHOWN = 5  # kinds of difference
NAMED = 3  # layers or outputs in a list


def verdict(names: tuple[str, str], differences: Sequence[Difference], dtype: str, backward: bool) -> str:
    subject = f"{names[0]} and its port" if names[0] == names[1] else f"{names[0]} and {names[1]}"
    if not differences:
        return f"{subject} agree within {dtype} rounding, {'forward and backward' if backward else 'forward'}."
    first = differences[0]
    where = f"{'the gradient of ' if first.stage == 'gradient' else ''}{shown(first.layer)}"
    more = f", with {counted(len(differences) - 1, 'further difference')}" if len(differences) > 1 else ""
    return one_line(f"{subject} first differ in {where}{f' ({first.reason})' if first.reason else ''}{more}.")


def of_differences(differences: Sequence[Difference]) -> Iterator[str]:
    """The same mistake in many layers is told once."""
    groups: dict[object, list[Difference]] = {}
    for one in differences:
        groups.setdefault(
            (one.stage, one.reason or one.finding.op, "weight" in (one.reason or "") or one.sentence), []
        ).append(one)
    for first, *rest in list(groups.values())[:SHOWN]:
        finding = first.finding
        partner = f", in the port {first.partner}" if first.partner else ""
        lines = [f"{shown(first.layer)} ({finding.op}, {first.stage}){partner}", f"  {first.sentence}"]
        if finding.got != "":
            lines.append("  " + finding.message.removeprefix(f"{shown(first.layer)} ").partition(" (")[0])
        if rest:
            lines.append(
                f"  The same in {counted(len(rest), 'more layer')}: {_listed([shown(one.layer) for one in rest])}"
            )
        yield "\n".join(map(_kept_indent, lines))
    if others := [one for group in list(groups.values())[SHOWN:] for one in group]:
        yield one_line(
            f"{counted(len(others), 'more difference')}, in {_listed([shown(one.layer) for one in others])}."
        )


def of_minors(findings: Sequence[Finding]) -> Iterator[str]:
    if names := [shown(finding.layer) for finding in findings if finding.severity == MINOR]:
        yield one_line(f"Minor: the port loses far more digits than is usual in {_listed(names)}.")


def of_coverage(result: Compared, rows: Sequence[LayerRow]) -> str:
    graph, lines = result.walk.graph, []
    for stage, title in (("forward", "Forward"), ("gradient", "Backward")):
        counts = Counter(row.status for row in rows if row.stage == stage)
        words = {AGREED: "agree", FUSED: "agree as part of a later one", MAJOR: "differ", MINOR: "lose digits"}
        parts = [
            f"{counts[status]:,} {text}"
            for status, text in (words | {NOT_JUDGED: "not judged"}).items()
            if counts[status]
        ]
        if parts:
            lines.append(f"{title}: of {counted(counts.total(), 'layer call')}, {', '.join(parts)}.")
    whys = Counter(row.note for row in rows if row.status == NOT_JUDGED and row.stage == "forward")
    for why, _ in whys.most_common(2):
        lines.append(f"Not judged, since {why}: {_listed([shown(row.layer) for row in rows if row.note == why])}.")
    errors = [
        relative_error(wide(graph.real[number]()), (graph.anchors.get(number) or match).read())
        for path, (_, match) in result.outputs.items()
        if graph.is_float(number := graph.trace.outputs[path])
    ]
    if errors and None not in errors:
        lines.append(f"End to end, the outputs differ by {max(filter(None, errors), default=0):.2g} of their norm.")
    if result.backward and (unpaired := result.backward.unpaired):
        names = _listed([graph.trace.values[number].name for number in reversed(unpaired)])
        lines.append(
            f"The gradients of {counted(len(unpaired), 'weight')} had no one partner to be compared with: {names}."
        )
    return "\n".join(map(one_line, [*lines, *_of_outputs(result), *result.notes]))


def _of_outputs(result: Compared) -> Iterator[str]:
    theirs = {other for other, _ in result.outputs.values()}
    only = {
        "original": [path for path in result.walk.graph.trace.outputs if path not in result.outputs],
        "port": [path for path in result.walk.partners.port.trace.outputs if path not in theirs],
    }
    if result.outputs and any(only.values()):
        left = "; ".join(f"only the {who} returns {_listed(paths)}" for who, paths in only.items() if paths)
        yield f"Of the outputs, {_listed(list(result.outputs))} could be compared; {left}."


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")


def _kept_indent(line: str) -> str:
    return "  " * line.startswith("  ") + one_line(line)
