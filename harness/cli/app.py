"""The command line. Each command imports what it needs, so that --help answers at once."""

from __future__ import annotations

import errno
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from layerdiff.defaults import RUN_CASES, RUN_JOBS
from layerdiff.errors import Missing, UsageError, unknown
from layerdiff.parsing.quantities import MAX_CASES
from layerdiff.reports.model.text import printable
from layerdiff.reports.store.errors import WriteError

from . import bisect_command, model_commands, stored_runs
from .exit_codes import BAD_INPUT, FAILED, INCOMPLETE, INTERRUPTED
from .stored_runs import ShowAll

if TYPE_CHECKING:
    from layerdiff.reports.model.run import Run


app = typer.Typer(
    help="Hold deep-learning frameworks to one independent reference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Gate(StrEnum):
    major = "major"
    minor = "minor"
    regression = "regression"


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
    list[str] | None,
    typer.Option("--op", metavar="NAME", help="An op, a glob, a family, 'a>b', chain or graph; may repeat."),
]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: layerdiff.toml, or [tool.layerdiff] in pyproject.toml.")
]
FailOn = Annotated[
    Gate | None,
    typer.Option(
        case_sensitive=False,
        help="Exit with 1 if a defect that is not known is this severe, or if a target is worse than it was.",
    ),
]
Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="For one call. Default: 60s, or 10m with a C++ compiler.")
]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="RAM for each target's process. Default: 4G, or 16G on a GPU.")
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
        list[str] | None,
        typer.Option(metavar="D", help="May repeat. Default: 16 to 64-bit floats, int32, and under --budget float8."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The same seed and --cases give the same findings. Default: 0.")
    ] = None,
    cases: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Cases for each op, up to {MAX_CASES:,}. Default: {RUN_CASES}."),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Wall time for the whole run, such as 90s, 10m or 1h.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Jobs in flight. Default: {RUN_JOBS}, or a cluster's threads."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: one in layerdiff-runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, or else start it.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do one part of N, for `merge` to join.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the jobs on a Dask cluster.")] = None,
    known: Annotated[Path | None, typer.Option(metavar="FILE", help="The known findings, from `accept`.")] = None,
    baseline: Annotated[Path | None, typer.Option(metavar="DIR", help="An earlier run to compare with.")] = None,
    fail_on: FailOn = None,
    show_all: ShowAll = False,
    config: Config = None,
    timeout: Timeout = None,
    memory: Memory = None,
    reference_device: Annotated[
        Device, typer.Option(case_sensitive=False, help="With cuda, CuPy computes the reference of large cases.")
    ] = Device.cpu,
) -> None:
    """Fuzz the frameworks, table the mismatches and write a report.

    With none of --op, --cases and --budget, it takes a quick look at the most common ops. Otherwise it takes all ops.
    """
    clock = time.monotonic()
    from layerdiff.run.launch import Flags, launch

    flags = Flags(
        targets=target or (),
        ops=op or (),
        dtypes=dtype or (),
        seed=seed,
        cases=cases,
        budget=budget,
        shard=shard,
        jobs=jobs,
        out=out,
        resume=resume,
        scheduler=scheduler,
        known=known,
        baseline=baseline,
        fail_on=str(fail_on or ""),
        config=config,
        timeout=timeout,
        memory=memory,
        reference_device=reference_device.value,
    )
    _conclude(*launch(flags, clock), fail_on=fail_on, show_all=show_all)


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of the runs.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    fail_on: FailOn = None,
    show_all: ShowAll = False,
) -> None:
    """Join the shards of a run, or runs of different targets, into one run with its reports."""
    from layerdiff.reports.store import folder, merge

    whole = merge.merge([merge.StoredRun(path, folder.load_ops(path, "merged")) for path in folders])
    if fail_on is Gate.regression and not whole.compared:
        raise UsageError("--fail-on regression needs runs that were made with --known or --baseline, and none was")
    whole = replace(whole, fail_on=str(fail_on or whole.fail_on))
    try:
        folder.save(whole, folder.claim(out, whole.seed))
    except WriteError:
        folder.release(out)
        raise
    _conclude(whole, out, fail_on=fail_on, show_all=show_all)


@app.command()
def repro(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, from a finding.")],
    target: Targets = None,
    script: Annotated[
        bool, typer.Option("--script", help="Print a script that needs only the framework and NumPy.")
    ] = False,
    config: Config = None,
    timeout: Timeout = None,
    memory: Memory = None,
) -> None:
    """Run one case again, and show the reference's answer beside each target's. Exits with 1 while it fails."""
    from layerdiff.reports.store.merge import RELEASE
    from layerdiff.repro.attempts import account, try_on
    from layerdiff.repro.load import load_case
    from layerdiff.repro.script import bug_script
    from layerdiff.run.launch import limits
    from layerdiff.targets.choice import select_targets
    from layerdiff.targets.config import load
    from layerdiff.targets.workers import started

    filled = load_case(case)
    problems: list[str] = []
    names = [name.partition(RELEASE)[0] for name in target or ()]  # as a merged run calls them
    with started(select_targets(names, load(config)), problems, limits(timeout, memory), builds=False) as targets:
        subjects = [subject for t in targets for subject in t.subjects(filled.op.name)]
        attempts = try_on(filled, subjects, triggers=not script)
    ran = [attempt for attempt in attempts if attempt.verdict.outcome != "unsupported"]
    if script and ran:
        print(bug_script(filled, ran), end="")
    else:
        print(printable(account(filled, attempts)), file=sys.stderr if script else sys.stdout)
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
    config: Config = None,
) -> None:
    """Show the ops by adapter, the targets, or how each framework's defaults differ from ours."""
    from layerdiff.parsing.selection import select_ops
    from layerdiff.targets.config import load

    from .listing import chosen_adapters, lists

    settings = load(config)
    listings = lists(settings)
    if what.lower() not in listings:
        raise unknown("list", what, listings)
    adapters, problems = chosen_adapters(target or (), settings)
    rows, lines = listings[what.lower()](select_ops(op or ()), adapters)
    print(json.dumps(rows, indent=1, allow_nan=False) if as_json else printable("\n".join(lines)))
    for problem in problems:
        _complain(problem)


for _command in (
    model_commands.audit,
    model_commands.compare,
    stored_runs.report,
    stored_runs.diff,
    stored_runs.accept,
    bisect_command.bisect,
):
    app.command()(_command)


def main() -> None:
    from layerdiff.reports.store.errors import FolderError, WriteError
    from layerdiff.run import interrupts

    interrupts.heed()
    # The targets have the other cores, and BLAS threads would only spin on such small products.
    # A model runs in this process, and torch would take MKL's setting for its own.
    for name in () if {*sys.argv[1:2]} & {*model_commands.NAMES} else ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with tempfile.TemporaryDirectory(prefix="layerdiff-") as scratch:
            os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch  # or it leaves a folder in the user's own
            app(prog_name="layerdiff")
    except (Missing, WriteError) as error:
        _complain(error)
        sys.exit(INCOMPLETE)
    except (UsageError, FolderError) as error:
        _complain(error)
        sys.exit(BAD_INPUT)
    except OSError as error:
        # With no room anywhere, tempfile finds no folder that it can use.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) and "temporary directory" not in str(error):
            raise
        _complain(f"the disk is full: {error}. Free some space. What was stored before is unharmed.")
        sys.exit(INCOMPLETE)


def _conclude(result: Run, home: Path | None, remark: str = "", *, fail_on: Gate | None, show_all: bool) -> NoReturn:
    """`home` is None if the run could not be saved."""
    from rich.console import Console

    from layerdiff.reports.render import terminal
    from layerdiff.reports.store.folder import REPORT

    terminal.print_run(result, Console(), home and home / REPORT, show_all=show_all)
    if remark:
        _complain(remark)
    raise typer.Exit(_status(result, fail_on) if home else INCOMPLETE)


def _status(result: Run, fail_on: Gate | None) -> int:
    from layerdiff.reports.analysis.standing import red

    if result.interrupted:
        return INTERRUPTED
    if result.problems or (fail_on and result.unreached):
        return INCOMPLETE
    if not (result.cases or result.findings or result.shard):  # a shard may get no job
        return INCOMPLETE
    return FAILED if fail_on and red(result, fail_on) else 0


def _complain(problem: object) -> None:
    print(f"layerdiff: {printable(str(problem))}", file=sys.stderr)
