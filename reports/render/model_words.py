"""An audit or a comparison in words, which its page, its files for CI and the terminal share."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from layerdiff.reports.analysis.layers import record_of
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.reports.model.text import one_line, printable

HEADING, PROSE, VERBATIM = "heading", "prose", "verbatim"
_INDENT = "  "
_NAMED = 3  # layers of a defect


class Passage(NamedTuple):
    text: str
    style: str  # HEADING, PROSE or VERBATIM


def paragraphs(run: Run) -> list[list[Passage]]:
    """The summary, which is written for a terminal. What is indented once is prose under the line above it. What is
    indented further is in columns, and keeps its spaces as a line of Python does."""
    replays = {one_line(finding.case) for finding in run.findings}

    def style(pair: tuple[str, str]) -> str:
        line, following = pair
        if line.startswith(_INDENT + " ") or one_line(line) in replays:
            return VERBATIM
        return HEADING if following.startswith(_INDENT) and not line.startswith(_INDENT) else PROSE

    def passages(paragraph: str) -> Iterator[Passage]:
        lines = [line for line in printable(paragraph).split("\n") if line.strip()]
        for kind, pairs in itertools.groupby(itertools.pairwise([*lines, ""]), style):
            own = [line for line, _ in pairs]
            texts = [textwrap.dedent("\n".join(own))] if kind == VERBATIM else map(str.strip, own)
            yield from (Passage(text, kind) for text in texts)

    return [list(passages(paragraph)) for paragraph in record_of(run).summary if paragraph.strip()]


def target_words(target: TargetRecord) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in target.versions.items())
    return f"{versions or target.name} on {target.device}"


def layer_name(layer: str) -> str:
    return layer or "the model itself"


def layer_names(defect: Defect, most: int = _NAMED) -> str:
    more = f" and {len(defect.layers) - most:,} more" if len(defect.layers) > most else ""
    return ", ".join(map(layer_name, defect.layers[:most])) + more


def count_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


def model_defect_heading(defect: Defect) -> str:
    marks = f"[{defect.status}] " if defect.status else ""
    return one_line(f"{marks}{defect.severity} in {layer_names(defect)}: {defect.title}")


def describe_model_defect(defect: Defect) -> str:
    """With the line that replays its first layer."""
    told = (defect.trigger.words and f"when: {defect.trigger.words}", defect.note, defect.link, defect.message)
    lines = (line for text in (*told, defect.case) for line in printable(text).splitlines() if line.strip())
    return "\n  ".join((model_defect_heading(defect), *lines))
