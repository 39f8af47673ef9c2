"""`layerdiff bisect`. It imports what it needs late, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from layerdiff.errors import Missing
from layerdiff.reports.model.text import printable


def bisect(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, from a finding.")],
    target: Annotated[str, typer.Option(metavar="T", help="ADAPTER[:DEVICE][:MODE].")],
    good: Annotated[str, typer.Option(metavar="RELEASE", help="One on which the case passes.")],
    bad: Annotated[str, typer.Option(metavar="RELEASE", help="One on which it fails.")],
    package: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose releases these are. Default: the target's framework.")
    ] = None,
    more: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="REQUIREMENT", help="Install this with each, such as 'numpy<2'; may repeat."),
    ] = None,
    api: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one of the op's functions.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Where your own targets are defined.")] = None,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help="For one call, as in `run`.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="For the target's process, as in `run`.")] = None,
) -> None:
    """Find the first release on which a case fails, or the first on which it passes if --good is the later one.

    pip installs each release that is needed into an environment of its own, in layerdiff's cache folder.
    """
    from layerdiff.bisect import bisection
    from layerdiff.reports.store.merge import RELEASE
    from layerdiff.repro.load import load_case
    from layerdiff.run.launch import limits
    from layerdiff.targets.choice import select_targets
    from layerdiff.targets.config import load

    (record,) = select_targets([target.partition(RELEASE)[0]], load(config), here=False)
    flags = bisection.BisectFlags(good, bad, package, more or (), api)
    if not bisection.bisect(load_case(case), record, flags, limits(timeout, memory), _say, _announce):
        raise Missing("releases were skipped, so the answer is a range")


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _announce(line: str) -> None:
    print(f"layerdiff: {printable(line)}", file=sys.stderr)
