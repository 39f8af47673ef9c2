"""Write docs/defects.md from the confirmed defects."""

from collections.abc import Iterable
from itertools import groupby

from upstream.catalogue import ROOT, Confirmed

PAGE = ROOT / "docs" / "defects.md"
_INTRODUCTION = """\
# Serious defects

These are crashes and silently wrong results on plain input that layerdiff has found. Each was confirmed by a separate
script that uses only the framework. The choice and the descriptions are model-labelled, and some of the defects are
known upstream. Add `--script` to a command to get a program that you can paste into a bug report.

They were seen on x86-64 with AVX2 or AVX-512, and other processors get other kernels. This page is written from the
[shipped known file](../known-findings.toml), which also has the lesser ones, and their triggers.
"""


def _framework(defect: Confirmed) -> str:
    return defect.repro.target.partition(":")[0] if defect.repro else ""


def page(defects: Iterable[Confirmed]) -> str:
    parts = [_INTRODUCTION]
    by_framework = groupby(sorted((defect for defect in defects if defect.repro), key=_framework), _framework)
    for serious in sorted((list(own) for _, own in by_framework), key=len, reverse=True):
        releases = dict.fromkeys(
            f"{name} {allowed.removeprefix('==')}" for d in serious for name, allowed in d.versions.items()
        )
        lines = [f"# {d.about}\nlayerdiff repro {d.repro.case} --target {d.repro.target}\n" for d in serious if d.repro]
        parts += [f"## {', '.join(releases)}\n", "```sh\n" + "\n".join(lines) + "```\n"]
    return "\n".join(parts)
