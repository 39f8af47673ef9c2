"""A comparison in words that fit on one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from layerdiff.reports.model.text import counted, one_line
from layerdiff.reports.model.whole_model import AGREED, FUSED, MAJOR, MINOR, NOT_JUDGED, LayerRow

from .closeness import relative_error
from .formulas import wide
from .procedure import Compared
from .result import Difference, shown
from .rows import UNUSED

SHOWN = 5  # kinds of difference
NAMED = 3  # layers or outputs in a list


def verdict(names: tuple[str, str], differences: Sequence[Difference], dtype: str, rows: Sequence[LayerRow]) -> str:
    subject = f"{names[0]} and its port" if names[0] == names[1] else f"{names[0]} and {names[1]}"
    if not differences:
        passes = "forward and backward" if any(row.stage == "gradient" for row in rows) else "in the forward pass"
        counts = Counter(row.status for row in rows if row.note != UNUSED)
        rest = [counted(counts[MINOR], "minor difference")] * bool(counts[MINOR])
        rest += [counted(counts[NOT_JUDGED], "layer call") + " that could not be judged"] * bool(counts[NOT_JUDGED])
        but = f", apart from {' and '.join(rest)}" if rest else ""
        return one_line(f"{subject} agree within {dtype} rounding, {passes}{but}.")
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
            lines.append(f"  It is {finding.message.removeprefix(f'{shown(first.layer)}: ').partition(' (')[0]}.")
        if rest:
            lines.append(f"  Likewise {_listed([shown(one.layer) for one in rest])}.")
        yield "\n".join(map(_kept_indent, lines))
    if others := [one for group in list(groups.values())[SHOWN:] for one in group]:
        yield one_line(
            f"{counted(len(others), 'more difference')}, in {_listed([shown(one.layer) for one in others])}."
        )


def of_minors(minors: Sequence[Difference]) -> Iterator[str]:
    for sentence in dict.fromkeys(one.sentence for one in minors):
        names = _listed([shown(one.layer) for one in minors if one.sentence == sentence])
        yield f"{one_line(f'Minor, in {names}')}\n  {one_line(sentence)}"


def of_coverage(result: Compared, rows: Sequence[LayerRow]) -> str:
    graph, lines = result.walk.graph, []
    for stage, title in (("forward", "Forward"), ("gradient", "Backward")):
        counts = Counter(row.status for row in rows if row.stage == stage)
        words = {AGREED: "agree", FUSED: "agree as part of a later one", MAJOR: "differ", MINOR: "differ a little"}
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
        lines.append(f"These weights' gradients were not compared, since the port holds them otherwise: {names}.")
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
