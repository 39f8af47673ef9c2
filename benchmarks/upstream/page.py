"""Write docs/defects.md from the catalogue."""

from collections.abc import Iterable
from itertools import groupby

from upstream.catalogue import ROOT, Defect

PAGE = ROOT / "docs" / "defects.md"
_INTRODUCTION = """\
# Serious defects

These are crashes and silently wrong results on plain input that layerdiff has found. Each was confirmed by a separate
script that uses only the framework. The choice and the descriptions are model-labelled, and some of the defects are
known upstream. Add `--script` to a command to get a program that you can paste into a bug report.

They were seen on x86-64 with AVX-512, and other processors get other kernels. This page is written from the
[catalogue of defects](../defects/README.md), which also has lesser ones.
"""


def page(defects: Iterable[Defect]) -> str:
    parts = [_INTRODUCTION]
    by_file = groupby((defect for defect in defects if defect.repro), lambda defect: defect.file)
    for serious in sorted((list(own) for _, own in by_file), key=len, reverse=True):
        releases = dict.fromkeys(
            f"{name} {allowed.removeprefix('==')}" for d in serious for name, allowed in d.versions.items()
        )
        lines = [f"# {d.about}\nlayerdiff repro {d.repro.case} --target {d.repro.target}\n" for d in serious if d.repro]
        parts += [f"## {', '.join(releases)}\n", "```sh\n" + "\n".join(lines) + "```\n"]
    return "\n".join(parts)
