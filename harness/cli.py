"""The command line. Each command imports what it needs, so that --help answers at once."""

import json
import os
import signal
import sys
import tempfile
import time
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import known_commands
from .defaults import RUN_CASES, RUN_JOBS
from .errors import Missing, UsageError, unknown
from .reports.text import printable

if TYPE_CHECKING:
    from .reports.run import Run

FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(
    help="Hold deep-learning frameworks to one independent reference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Severity(StrEnum):
    major = "major"
    minor = "minor"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target", metavar="T", help="ADAPTER[:DEVICE][:MODE]; may repeat. Default: torch, jax and tensorflow."
    ),
]
Ops = Annotated[
    list[str] | None, typer.Option("--op", metavar="NAME", help="An op, a glob, a family, 'a>b' or chain; may repeat.")
]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"layerdiff {version('layerdiff')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Only holds --version."""


@app.command()
def run(
    target: Targets = None,
    op: Ops = None,
    dtype: Annotated[
        list[str] | None, typer.Option(metavar="D", help="May repeat. Default: the four float dtypes and int32.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed and --cases give the same findings.")] = 0,
    cases: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"Cases for each op. Default: {RUN_CASES}.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Wall time for the whole run, such as 90s, 10m or 1h.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Jobs in flight at once.")] = RUN_JOBS,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: one in layerdiff-runs/.")
    ] = None,
    fail_on: Annotated[
        Severity | None, typer.Option(case_sensitive=False, help="Exit with 1 if a finding is this severe.")
    ] = None,
    reference_device: Annotated[
        Device, typer.Option(case_sensitive=False, help="With cuda, CuPy computes the reference of large cases.")
    ] = Device.cpu,
) -> None:
    """Fuzz the frameworks, table the mismatches and write a report.

    With none of --op, --cases and --budget, it takes a quick look at the most common ops. Otherwise it takes all ops.
    """
    clock = time.monotonic()
    from rich.console import Console

    from . import runner
    from .cases.dtypes import SPELLINGS
    from .progress import progress_bar
    from .reports import folder, terminal
    from .scope import scope
    from .selection import on_device, select_dtypes
    from .targets import select_targets

    asked, dtypes, records = (
        scope(op or (), cases, budget, seed),
        select_dtypes(dtype or SPELLINGS),
        select_targets(target or ()),
    )
    asked = replace(asked, ops=on_device(asked.ops, reference_device))
    home = folder.claim(out, seed)
    try:
        with progress_bar() as progress:
            result = runner.run(records, asked, dtypes, seed=seed, threads=jobs, clock=clock, progress=progress)
    except BaseException:
        folder.release(home)
        raise
    for number in (signal.SIGINT, signal.SIGTERM):  # saving is quick, and a second Ctrl-C must not lose the findings
        signal.signal(number, signal.SIG_IGN)
    try:
        folder.save(result, home)
    except folder.FolderError as error:
        terminal.print_run(result, Console())
        _complain(error)
        raise typer.Exit(INCOMPLETE) from None
    terminal.print_run(result, Console(), home)
    raise typer.Exit(_status(result, fail_on))


@app.command()
def repro(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, from a finding.")],
    target: Targets = None,
    script: Annotated[
        bool, typer.Option("--script", help="Print a script that needs only the framework and NumPy.")
    ] = False,
) -> None:
    """Run one case again, and show the reference's answer beside each target's. Exits with 1 while it fails."""
    from . import reproduce, standalone
    from .replay import load_case
    from .targets import select_targets, started

    judge = load_case(case)
    problems: list[str] = []
    with started(select_targets(target or ()), problems) as targets:
        attempts = reproduce.attempts(judge, [subject for t in targets for subject in t.subjects(judge.op.name)])
    ran = [attempt for attempt in attempts if attempt.verdict.outcome != "unsupported"]
    if script and ran:
        print(standalone.script(judge, ran), end="")
    else:
        print(printable(reproduce.account(judge, attempts)), file=sys.stderr if script else sys.stdout)
    for problem in problems or ([] if ran else ["no target could run this case"]):
        _complain(problem)
    failed = any(attempt.verdict.outcome == "failed" for attempt in attempts)
    raise typer.Exit(INCOMPLETE if problems or not ran else FAILED if failed else 0)


@app.command("list")
def list_(
    what: Annotated[str, typer.Argument(metavar="ops|targets|conventions")],
    op: Ops = None,
    target: Annotated[list[str] | None, typer.Option(metavar="T", help="Only this adapter; may repeat.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the ops by adapter, the targets, or how each framework's defaults differ from ours."""
    from .listing import LISTS, chosen_adapters
    from .selection import select_ops

    if what.lower() not in LISTS:
        raise unknown("list", what, LISTS)
    adapters, problems = chosen_adapters(target or ())
    rows, lines = LISTS[what.lower()](select_ops(op or ()), adapters)
    print(json.dumps(rows, indent=1, allow_nan=False) if as_json else printable("\n".join(lines)))
    for problem in problems:
        _complain(problem)


for _command in (known_commands.report, known_commands.diff, known_commands.accept):
    app.command()(_command)


def main() -> None:
    from .reports.folder import FolderError

    for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled CI job keeps its findings too
        signal.signal(number, signal.default_int_handler)
    # The targets have the other cores, and BLAS threads would only spin on such small products.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with tempfile.TemporaryDirectory(prefix="layerdiff-") as scratch:
            os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch  # or it leaves a folder in the user's own
            app(prog_name="layerdiff")
    except Missing as error:
        _complain(error)
        sys.exit(INCOMPLETE)
    except (UsageError, FolderError) as error:
        _complain(error)
        sys.exit(BAD_INPUT)


def _status(result: "Run", fail_on: Severity | None) -> int:
    if result.interrupted:
        return INTERRUPTED
    if result.problems or not result.cases:
        return INCOMPLETE
    reaching = {None: (), Severity.major: ("major",), Severity.minor: ("major", "minor")}[fail_on]
    return FAILED if any(finding.severity in reaching for finding in result.findings) else 0


def _complain(problem: object) -> None:
    print(f"layerdiff: {printable(str(problem))}", file=sys.stderr)
