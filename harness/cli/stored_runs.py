"""The commands on stored runs. Each imports what it needs, so that --help answers at once."""

import json
from pathlib import Path
from typing import Annotated

import typer

from layerdiff.reports.model.text import counted, one_line

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Where the targets that replay witnesses are defined.")
]
ShowAll = Annotated[bool, typer.Option("--all", help="Print every defect and the whole tables, not just one screen.")]


def accept(
    run_folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    known: Annotated[Path, typer.Option(metavar="FILE", help="The known-findings file. It is made if it is missing.")],
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For each new entry. Default: the finding's message.")
    ] = None,
    other_dtypes: Annotated[
        bool,
        typer.Option("--other-dtypes", help="Try each major witness in the run's other dtypes, and add what fails."),
    ] = False,
    other_targets: Annotated[
        bool,
        typer.Option("--other-targets", help="Likewise, on the op's other functions in all of the run's targets."),
    ] = False,
    config_file: ConfigFile = None,
) -> None:
    """Add a run's defects to a known-findings file, keeping its comments and order."""
    from layerdiff.known import known_file
    from layerdiff.known.accept import accept_run
    from layerdiff.known.elsewhere import with_siblings
    from layerdiff.reports.analysis import standing
    from layerdiff.reports.store import folder
    from layerdiff.targets import config

    run = folder.load_ops(run_folder, "accepted into a known file")
    if other_dtypes or other_targets:
        known_file.source(known_file.opened(known))  # so that a bad file costs no work
        run = with_siblings(run, config.load(config_file), dtypes=other_dtypes, targets=other_targets)
    done = accept_run(run, known, reason)
    print(f"{one_line(str(known))}: {done.added:,} added, {done.updated:,} updated, {done.total:,} in all.")
    if done.migrated:
        print(f"It is now in format 2: its {counted(done.migrated, 'finding is', 'findings are')} filed by defect.")
    if done.passed:
        print(f"It also keeps {counted(done.passed, 'more case', 'more cases')} that passed, for later runs to replay.")
    if done.fixed:
        print(f"{counted(len(done.fixed), 'witness', 'witnesses')} passed. Remove the entry, or limit its versions:")
        print("\n".join(f"  {standing.absence_line(one)}" for one in done.fixed))


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The folder of the earlier run.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The folder of the later one.")],
    config_file: ConfigFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what is new, worse, fixed, unchanged and no longer run, and which versions changed."""
    from rich.console import Console

    from layerdiff.known.diff import compare
    from layerdiff.reports.render import changes
    from layerdiff.reports.store import folder
    from layerdiff.targets import config

    before, after = (folder.load_ops(path, "compared with another run") for path in (old, new))
    compared = compare(before, after, config.load(config_file))
    if as_json:
        print(json.dumps(changes.as_data(compared), indent=1, allow_nan=False))
    else:
        changes.print_diff(compared, Console())


def report(
    run_folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of one run or several.")],
    baseline: Annotated[Path | None, typer.Option(metavar="DIR", help="An earlier run to compare it with.")] = None,
    config_file: ConfigFile = None,
    show_all: ShowAll = False,
) -> None:
    """Show a stored run's defects and tables, and write its report again from findings.json.

    Of several runs it shows the latest, with the one before it for a baseline, and the report has their trend.
    """
    from rich.console import Console

    from layerdiff.reports.render import terminal
    from layerdiff.reports.store import folder

    use = "part of a trend" if len(run_folders) > 1 else "compared with a baseline" if baseline else ""
    runs = ((folder.load_ops(path, use) if use else folder.load(path), path) for path in run_folders)
    *earlier, (run, home) = sorted(runs, key=lambda pair: pair[0].started)
    if old := folder.load_ops(baseline, "a baseline") if baseline else earlier[-1][0] if earlier else None:
        from layerdiff.known.diff import compare
        from layerdiff.targets import config

        run = compare(old, run, config.load(config_file))
    folder.render(run, home, [night for night, _ in earlier])
    terminal.print_run(run, Console(), home / folder.REPORT, show_all=show_all)
