"""A run's folder: claim it, fill it, read it back. A run never overwrites what is not its own."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from . import stored
from .run import Run
from .text import one_line

FINDINGS = "findings.json"
REPORT = "report.html"

_RUNS = Path("layerdiff-runs")
# Made exclusively, so it settles a race. It holds how many levels of folders the claim made, for `release`.
_CLAIM = ".layerdiff-claim"
_ADVICE = "Name a new or empty folder with --out."


class FolderError(Exception):
    """A run's folder cannot be used. The message says why, and what to do."""


def claim(out: Path | None, seed: int) -> Path:
    """Take a folder before the run starts, so that a bad one costs no work."""
    try:
        if out is None:
            return _claim_fresh(seed)
        _refuse_unless_empty(out)
        _take(out)
    except (OSError, ValueError, RuntimeError) as error:  # the last two: a NUL in the path, a loop of links
        raise FolderError(f"Cannot write to {_name(out or _RUNS)}: {_reason(error)}. {_ADVICE}") from error
    return out


def release(folder: Path) -> None:
    """Undo a claim. Only folders that the claim made are removed, and only while they are empty."""
    with contextlib.suppress(OSError, ValueError):
        folder = folder.resolve()
        levels = int((folder / _CLAIM).read_text(encoding="ascii"))
        (folder / _CLAIM).unlink()
        for made in [folder, *folder.parents][:levels]:
            made.rmdir()


def save(run: Run, folder: Path) -> None:
    """findings.json goes first: everything else can be made again from it."""
    _write(folder / FINDINGS, stored.dumps(run))
    with contextlib.suppress(OSError):  # findings.json guards the folder from here on
        (folder / _CLAIM).unlink()
    render(run, folder)


def render(run: Run, folder: Path) -> None:
    """Write every file but findings.json."""
    for name, text in _pages(run):
        _write(folder / name, text)


def load(folder: Path) -> Run:
    path = folder / FINDINGS
    try:
        return stored.loads(path.read_bytes())
    except stored.NewerFormatError as error:
        raise FolderError(f"Cannot read {_name(path)}: {error}. Upgrade layerdiff.") from error
    except stored.DamagedError as error:
        raise FolderError(f"{_name(path)} is damaged: {error}. Restore it, or run again.") from error
    except (FileNotFoundError, NotADirectoryError) as error:
        cause = f"has no {FINDINGS}" if folder.is_dir() else "is a file" if folder.exists() else "does not exist"
        raise FolderError(f"{_name(folder)} {cause}. Name a folder that `layerdiff run` wrote.") from error
    except (OSError, ValueError) as error:
        raise FolderError(f"Cannot read {_name(path)}: {_reason(error)}.") from error


def _claim_fresh(seed: int) -> Path:
    stem = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-seed{seed}"
    attempts = itertools.count(1)
    while True:
        attempt = next(attempts)
        folder = _RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
        if not os.path.lexists(folder):
            with contextlib.suppress(FolderError):  # another run was quicker
                _take(folder)
                return folder


def _take(folder: Path) -> None:
    """Make the folder and mark it as ours, or leave everything as it was."""
    real = folder.resolve()
    missing = list(itertools.takewhile(lambda path: not path.exists(), [real, *real.parents]))
    with contextlib.ExitStack() as undo:
        undo.callback(_remove_if_empty, missing)
        real.mkdir(parents=True, exist_ok=True)
        try:
            with (real / _CLAIM).open("x", encoding="ascii") as marker:
                undo.callback((real / _CLAIM).unlink)
                marker.write(str(len(missing)))
        except FileExistsError:
            raise _in_use(folder) from None
        # A rival may have claimed, saved and dropped its mark since we last looked.
        _refuse_unless_empty(folder, ours=True)
        undo.pop_all()


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _refuse_unless_empty(folder: Path, *, ours: bool = False) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FolderError(f"{_name(folder)} is a file, not a folder. {_ADVICE}")
    names = {entry.name for entry in folder.iterdir()}
    if FINDINGS in names:
        raise FolderError(f"{_name(folder)} holds an earlier run, which is never overwritten. {_ADVICE}")
    if _CLAIM in names and not ours:
        raise _in_use(folder)
    if others := names - {_CLAIM}:
        raise FolderError(f"{_name(folder)} is not empty (it holds {one_line(min(others))}). {_ADVICE}")


def _in_use(folder: Path) -> FolderError:
    return FolderError(
        f"{_name(folder)} is in use by another run. Name another folder with --out, "
        f"or delete {_name(folder / _CLAIM)} if that run was killed."
    )


def _pages(run: Run) -> Iterator[tuple[str, str]]:
    # Imported late: claiming or loading a run should not wait for pandas and Jinja2.
    from . import html, junit, summary, tables

    for kind, name in tables.FILES.items():
        yield name, tables.to_csv(tables.table(run, kind))
    yield REPORT, html.page(run)
    yield "junit.xml", junit.document(run)
    yield "summary.md", summary.markdown(run)


def _write(path: Path, text: str) -> None:
    """A reader sees the old file or the whole new one, even if the disk fills."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)  # a folder deleted during the run should not cost the run
        with partial.open("wb") as file:
            file.write(text.encode("utf-8"))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise FolderError(f"Cannot write {_name(path)}: {_reason(error)}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _name(path: Path) -> str:
    return one_line(str(path))


def _reason(error: Exception) -> str:
    if isinstance(error, FileExistsError | NotADirectoryError):
        return "part of that path is a file"
    return one_line(getattr(error, "strerror", None) or str(error))
