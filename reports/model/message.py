"""A finding or a defect in plain text: what, where, by how much, and how to see it again."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import replace

from .defect import Defect
from .finding import NEWLY_FOUND, Finding, Witness
from .text import counted, one_line, printable


def repro_command(case: str, target: str) -> str:
    case, target = shlex.quote(printable(case)), shlex.quote(printable(target))
    if case.startswith("-"):  # it would be read as an option
        return f"layerdiff repro --target {target} -- {case}"
    return f"layerdiff repro {case} --target {target}"


def mark(finding: Finding) -> str:
    """Such as "new, regression"."""
    since = f"{finding.change} since the baseline" if finding.change else ""
    told = finding.change == finding.status or (finding.status, finding.change) == ("known", "unchanged")
    status = "" if (finding.status, finding.origin) == ("new", NEWLY_FOUND) else finding.status
    return ", ".join(filter(None, (status, ("" if told else since), finding.origin)))


def describe(finding: Finding, *, replay: Callable[[Witness], str] | None = None) -> str:
    """A header, then each witness. `replay` gives the line that runs one again, in place of the repro command."""
    header = (finding.kind, finding.severity, finding.target, finding.op, finding.dtype, finding.stage)
    lines = ["  ".join(map(one_line, header))]
    if finding.status:
        lines[0] = f"[{one_line(mark(finding))}]  {lines[0]}  id {one_line(finding.id)}"
        lines += _indented(" ".join(filter(None, (finding.note, finding.link))), 2)
    for witness in finding.causes:
        lines += _indented(("(known) " if witness.status == "known" != finding.status else "") + witness.message, 2)
        lines += _indented(witness.inputs, 4)
        lines += _indented(replay(witness) if replay else repro_command(witness.case, finding.target), 2)
    return "\n".join(lines)


def defect_mark(defect: Defect) -> str:
    """Such as "new, regression"."""
    changes = {member.finding.change for member in defect.members}
    return mark(
        replace(
            defect.members[0].finding,
            status=defect.status,
            origin=defect.origin,
            change=changes.pop() if len(changes) == 1 else "",
        )
    )


def defect_heading(defect: Defect) -> str:
    """Such as "[new] major, crash on torch: torch.nn.LSTM crashes in the gradient"."""
    marks = f"[{defect_mark(defect)}] " if defect.status else ""
    return one_line(f"{marks}{defect.severity}, {defect.impact} on {', '.join(defect.targets)}: {defect.title}")


def describe_defect(defect: Defect) -> str:
    """All that is said of a defect, with one case that shows it."""
    lines = [defect_heading(defect)]
    for text in (
        f"when: {defect.trigger.words}",
        " ".join(filter(None, (defect.note, defect.link))),
        defect.message,
    ):
        lines += _indented(text, 2)
    lines += _indented(defect.members[0].witness.inputs, 4)
    lines += _indented(f"id {defect.id}, with {counted(len(defect.findings), 'finding')} in {', '.join(defect.ops)}", 2)
    return "\n".join(lines + _indented(repro_command(defect.case, defect.target), 2))


def _indented(text: str, depth: int) -> list[str]:
    return [" " * depth + line for line in printable(text).splitlines() if line.strip()]
