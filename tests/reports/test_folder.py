import errno
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from layerdiff.reports.store.errors import FolderError
from layerdiff.reports.store.folder import claim, load, release, render, save
from layerdiff.reports.store.upgrades import upgraded

PAGES = {
    "defects.csv",
    "dtype.csv",
    "value.csv",
    "stability.csv",
    "errors.csv",
    "report.html",
    "junit.xml",
    "summary.md",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def race(out):
    barrier = threading.Barrier(8)

    def attempt(_):
        barrier.wait()
        try:
            return claim(out, 3)
        except FolderError:
            return None

    with ThreadPoolExecutor(8) as pool:
        return [folder for folder in pool.map(attempt, range(8)) if folder]


def test_a_saved_run_loads_and_renders_the_same(tmp_path, hostile_run):
    folder = claim(tmp_path / "a" / "b", 0)
    save(upgraded(hostile_run), folder)
    before = contents(folder)
    assert set(before) == PAGES | {"findings.json"}
    for name in PAGES:
        (folder / name).unlink()
    render(load(folder), folder)
    release(folder)
    assert contents(folder) == before


def test_runs_with_no_folder_named_each_get_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = race(None)
    assert len(set(folders)) == 8
    assert all(re.fullmatch(r"layerdiff-runs/\d{8}T\d{6}Z-seed3(-\d)?", folder.as_posix()) for folder in folders)


@pytest.mark.parametrize("name", [".", "new/deeper"])
def test_one_run_wins_a_race(tmp_path, name):
    for attempt in range(20):
        (tmp_path / str(attempt)).mkdir()
        out = tmp_path / str(attempt) / name
        assert race(out) == [out]
        with pytest.raises(FolderError, match="in use by another run"):
            claim(out, 0)


@pytest.mark.parametrize(
    ("existing", "out", "message"),
    [
        ("findings.json", ".", "holds an earlier run"),
        (".notes", ".", "is not empty"),
        ("file", "file", "is a file"),
        ("file", "file/below", "part of that path is a file"),
        ("file", "new/" + "x" * 300, "Cannot write"),
    ],
    ids=["run", "other", "file", "below a file", "too long"],
)
def test_a_refused_folder_is_left_as_it_was(tmp_path, existing, out, message):
    (tmp_path / existing).write_bytes(b"mine")
    with pytest.raises(FolderError, match=f"{message}.*--out"):
        claim(tmp_path / out, 0)
    assert contents(tmp_path) == {existing: b"mine"}


def test_a_read_only_folder_is_refused(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):  # root ignores a folder's mode
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(FolderError, match="Permission denied"):
        claim(tmp_path, 0)


@pytest.mark.parametrize("name", [".", "a", "a/b/c"])
def test_release_removes_only_what_claim_made(tmp_path, name):
    release(claim(tmp_path / name, 0))
    assert contents(tmp_path) == {}


def test_release_keeps_what_was_written(tmp_path):
    folder = claim(tmp_path / "a", 0)
    (folder / "log").write_bytes(b"kept")
    release(folder)
    assert contents(folder) == {"log": b"kept"}


def test_a_full_disk_harms_nothing_stored(tmp_path, monkeypatch, make_run, make_finding):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(make_run(), tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FolderError, match=r"findings\.json: No space left"):
        save(make_run(make_finding()), tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("name", "message"), [(".", "has no findings"), ("no", "does not exist"), ("f", "is a file")])
def test_loading_what_is_not_a_run(tmp_path, name, message):
    (tmp_path / "f").touch()
    with pytest.raises(FolderError, match=message):
        load(tmp_path / name)
