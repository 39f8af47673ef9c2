"""An audit or a comparison in words, which its page, its files for CI and the terminal share."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.text import one_line, printable
from layerdiff.reports.model.whole_model import ModelRecord

_NAMED = 3  # layers of a defect


class Passage(NamedTuple):
    text: str
    verbatim: bool  # whether it was indented, as code and columns are


def passages(record: ModelRecord) -> list[Passage]:
    """The summary, which is written for a terminal, as prose and blocks."""
    found = []
    for paragraph in record.summary:
        lines = filter(str.strip, printable(paragraph).split("\n"))
        for verbatim, own in itertools.groupby(lines, lambda line: line[0].isspace()):
            found.append(Passage(textwrap.dedent("\n".join(own)), verbatim))
    return found


def target_words(target: TargetRecord) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in target.versions.items())
    return f"{versions or target.name} on {target.device}"


def layer_name(layer: str) -> str:
    return layer or "(the model itself)"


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
