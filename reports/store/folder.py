"""A run's folder: claim it, fill it, read it back. A run never overwrites what is not its own."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from layerdiff.reports.model.run import Run
from layerdiff.reports.model.serialize import DamagedError
from layerdiff.reports.model.text import one_line

from . import findings_file, journal
from .atomic_write import write_atomically
from .errors import FolderError, NewerFormatError, WriteError
from .journal import JobRecord, Journal, Opening
from .upgrades import upgraded

FINDINGS = "findings.json"
JOURNAL = "journal.jsonl"
REPORT = "report.html"

_RUNS = Path("layerdiff-runs")
# Made exclusively, so it settles a race. It holds how many levels of folders the claim made, for `release`.
_CLAIM = ".layerdiff-claim"
_ADVICE = "Name a new or empty folder with --out."
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def claim(out: Path | None, seed: int) -> Path:
    """Take a folder before the run starts, so that a bad one costs no work."""
    try:
        if out is None:
            return _claim_fresh(seed)
        _refuse_unless_empty(out)
        _take(out)
    except (OSError, ValueError, RuntimeError) as error:  # the last two: a NUL in the path, a loop of links
        if isinstance(error, OSError) and error.errno in _FULL:
            raise _unwritten(out or _RUNS, error) from error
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


def begin(out: Path | None, seed: int) -> Journal:
    """Claim a folder, and open a journal in it."""
    folder = claim(out, seed)
    try:
        return _open_journal(folder)
    except WriteError:
        release(folder)
        raise


def _open_journal(folder: Path) -> Journal:
    try:
        with _reading(folder / JOURNAL):
            return Journal(folder / JOURNAL)
    except BlockingIOError:
        raise FolderError(f"{_name(folder)} is in use by a run that is still going. Stop it, or wait.") from None
    except OSError as error:
        raise _unwritten(folder / JOURNAL, error) from error


def reopen(folder: Path) -> Journal | None:
    """The journal of a run that has not finished, if the folder holds one."""
    begun = os.path.lexists(folder / _CLAIM) and not os.path.lexists(folder / FINDINGS)
    if not begun and not os.path.lexists(folder / JOURNAL):
        return None
    opened = _open_journal(folder)
    with contextlib.suppress(OSError):
        for torn in folder.glob(".*.partial"):
            torn.unlink()
    return opened


def record(opened: Journal, what: Opening | JobRecord) -> None:
    try:
        opened.append(what)
    except OSError as error:
        raise _unwritten(opened.path, error) from error


def save(run: Run, folder: Path) -> None:
    """findings.json goes first: everything else can be made again from it."""
    if run.model:  # a layer's witness may lack a measure, and a reader would fill that in
        run = upgraded(run)
    _write(folder / FINDINGS, findings_file.dumps(run))
    with contextlib.suppress(OSError):  # findings.json guards the folder from here on
        (folder / _CLAIM).unlink()
    render(run, folder)


def render(run: Run, folder: Path, earlier: Sequence[Run] = ()) -> None:
    """Write every file but findings.json. `earlier` are the runs of the trend, oldest first."""
    for name, text in _pages(run, earlier):
        _write(folder / name, text)


def load(folder: Path) -> Run:
    """Of a run that was killed or is still going, what its journal holds."""
    try:
        with contextlib.suppress(FileNotFoundError), _reading(folder / JOURNAL):
            so_far = journal.read(folder / JOURNAL).run()
            if not (folder / FINDINGS).exists() or so_far.cases > _saved(folder).cases:
                return so_far
        return _saved(folder)
    except (FileNotFoundError, NotADirectoryError) as error:
        cause = f"has no {FINDINGS}" if folder.is_dir() else "is a file" if folder.exists() else "does not exist"
        raise FolderError(f"{_name(folder)} {cause}. Name a folder that `layerdiff run` wrote.") from error
    except (OSError, ValueError) as error:
        raise FolderError(f"Cannot read the run in {_name(folder)}: {_reason(error)}.") from error


def load_ops(folder: Path, use: str) -> Run:
    """A run of ops, for a `use` such as "merged", which goes by its cases."""
    run = load(folder)
    if run.model:
        raise FolderError(
            f"{_name(folder)} holds {one_line(run.model.subject, 200)}, which cannot be {use}: that needs the cases "
            "of `layerdiff run`, and a model's folder holds neither the model nor its inputs. "
            "Give it alone to `layerdiff report`, or read it with layerdiff.load."
        )
    return run


def _saved(folder: Path) -> Run:
    with _reading(folder / FINDINGS):
        return findings_file.loads((folder / FINDINGS).read_bytes())


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except NewerFormatError as error:
        raise FolderError(f"Cannot read {_name(path)}: {error}. Upgrade layerdiff.") from error
    except DamagedError as error:
        raise FolderError(f"{_name(path)} is damaged: {error}. Restore it, or run again.") from error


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
    if JOURNAL in names and not ours:
        raise _in_use(folder)
    if FINDINGS in names:
        raise FolderError(f"{_name(folder)} holds an earlier run, which is never overwritten. {_ADVICE}")
    if _CLAIM in names and not ours:
        raise _in_use(folder)
    if others := names - {_CLAIM}:
        raise FolderError(f"{_name(folder)} is not empty (it holds {one_line(min(others))}). {_ADVICE}")


def _in_use(folder: Path) -> FolderError:
    return FolderError(
        f"{_name(folder)} is in use by another run, or holds one that was stopped. "
        "Go on with that one by adding --resume, or name another folder with --out."
    )


def _pages(run: Run, earlier: Sequence[Run]) -> Iterator[tuple[str, str]]:
    # Imported late: claiming or loading a run should not wait for pandas and Jinja2.
    from layerdiff.reports.html.page import page
    from layerdiff.reports.render import junit, summary, tables

    yield tables.DEFECTS, tables.to_csv(tables.defects(run))
    for kind, frame in tables.tables(run).items():
        yield tables.FILES[kind], tables.to_csv(frame)
    if run.model:
        yield tables.LAYERS, tables.layers_csv(run)
    yield REPORT, page(run, earlier)
    yield "junit.xml", junit.document(run)
    yield "summary.md", summary.markdown(run)


def _write(path: Path, text: str) -> None:
    try:
        write_atomically(path, text.encode("utf-8"))
    except OSError as error:
        raise _unwritten(path, error) from error


def _unwritten(path: Path, error: OSError) -> WriteError:
    advice = " The disk is full: free some space. What was stored before is unharmed." if error.errno in _FULL else ""
    return WriteError(f"Cannot write {_name(path)}: {_reason(error)}.{advice}")


def _name(path: Path) -> str:
    return one_line(str(path))


def _reason(error: Exception) -> str:
    if isinstance(error, FileExistsError | NotADirectoryError):
        return "part of that path is a file"
    return one_line(getattr(error, "strerror", None) or str(error))
