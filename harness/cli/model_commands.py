"""`layerdiff audit` and `layerdiff compare`, which get their models from a function of the user's."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from layerdiff.errors import UsageError, suggestion
from layerdiff.reports.store.errors import WriteError

from .exit_codes import FAILED, INCOMPLETE

if TYPE_CHECKING:
    from layerdiff.models.result import ModelResult

NAMES = ("audit", "compare")

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: one in layerdiff-runs/.")
]
Forward = Annotated[bool, typer.Option("--forward-only", help="Leave out the gradients.")]


def audit(
    source: Annotated[str, typer.Argument(metavar="MODULE:FUNCTION", help="It returns (model, inputs).")],
    dtype: Annotated[list[str] | None, typer.Option(metavar="D", help="May repeat. Default: the model's own.")] = None,
    forward_only: Forward = False,
    known: Annotated[Path | None, typer.Option(metavar="FILE", help="Known defects, which do not fail it.")] = None,
    out: Out = None,
) -> None:
    """Judge every layer of a model on its real inputs. Exits with 1 on a major finding."""
    from layerdiff.auditing.api import audit, float_dtypes

    given = {"dtypes": dtype and float_dtypes(dtype), "known": known, "backward": False if forward_only else None}
    _run(audit, source, ("model", "inputs"), given, out)


def compare(
    source: Annotated[str, typer.Argument(metavar="MODULE:FUNCTION", help="It returns (original, port, inputs).")],
    forward_only: Forward = False,
    out: Out = None,
) -> None:
    """Find where a port first differs from its original. Exits with 1 if it does."""
    from layerdiff.comparing.api import compare

    _run(compare, source, ("original", "port", "inputs"), {"backward": False if forward_only else None}, out)


def _run(
    task: Callable[..., ModelResult], source: str, needed: tuple[str, ...], given: Mapping[str, Any], out: Path | None
) -> NoReturn:
    from layerdiff.reports.store import folder

    home = folder.claim(out, 0)
    try:
        arguments = _arguments(source, _function(source)(), needed, task)
        result = task(**arguments | {name: value for name, value in given.items() if value is not None})
        print(result)
        folder.save(result.run, home)
    except (UsageError, WriteError, KeyboardInterrupt):
        folder.release(home)
        raise
    except Exception as error:  # the user's own, which must not look like a finding to CI
        folder.release(home)
        sys.excepthook(type(error), error, error.__traceback__)
        raise typer.Exit(INCOMPLETE) from None
    print(f"\nReport: {home / folder.REPORT}")
    raise typer.Exit(0 if result else FAILED)


def _function(source: str) -> Callable[[], Any]:
    """As `python -m` does, it looks in the current folder first."""
    home, _, name = source.strip().rpartition(":")
    if not (home.endswith(".py") or re.fullmatch(r"\w+(\.\w+)*", home)) or not name.isidentifier():
        raise UsageError(f"{source!r} is not MODULE:FUNCTION, such as tests.models:build or models.py:build")
    sys.path.insert(0, os.fspath(Path(home).parent.resolve() if home.endswith(".py") else Path.cwd()))
    try:
        if home.endswith(".py") and not Path(home).is_file():
            raise UsageError(f"there is no file {home}")
        names = vars(importlib.import_module(Path(home).stem if home.endswith(".py") else home))
    except ModuleNotFoundError as error:
        if not f"{home}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"there is no module {home} in {Path.cwd()} or among the installed packages") from None
    if not callable(function := names.get(name)):
        functions = [key for key, one in names.items() if inspect.isfunction(one)]
        raise UsageError(f"{home} has no function {name!r}; {suggestion(name, functions)}")
    return function  # type: ignore[no-any-return]


def _arguments(source: str, returned: Any, needed: tuple[str, ...], task: Callable[..., Any]) -> dict[str, Any]:
    if isinstance(returned, tuple | list) and len(returned) == len(needed):
        returned = dict(zip(needed, returned, strict=True))
    allowed = inspect.signature(task).parameters.keys()
    if not isinstance(returned, Mapping) or not {*needed} <= returned.keys() <= allowed:
        raise UsageError(f"{source} must return ({', '.join(needed)}), or a dict of the arguments {', '.join(allowed)}")
    return dict(returned)
