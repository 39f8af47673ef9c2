import os
import shutil

import pytest

from layerdiff.targets import content
from layerdiff.targets.content import content_digest


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(content, "SETTLED", -1)
    (tmp_path / "one/inner").mkdir(parents=True)
    (tmp_path / "one/inner/kernel.py").write_text("y = x + 1")
    return tmp_path / "one"


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], content._read
    monkeypatch.setattr(content, "_read", lambda path: paths.append(path) or read(path))
    return paths


def test_only_names_and_bytes_count(package, tmp_path):
    copy = shutil.copytree(package, tmp_path / "two", copy_function=shutil.copy)
    (copy / "__pycache__").mkdir()
    (copy / "__pycache__/kernel.cpython-311.pyc").write_text("compiled")
    assert content_digest(copy) == content_digest(package)
    (copy / "inner").rename(copy / "outer")
    assert content_digest(copy) != content_digest(package)


def test_an_edit_that_keeps_the_size_and_the_date_shows(package):
    file, before = package / "inner/kernel.py", content_digest(package)
    facts = file.stat()
    while file.stat().st_ctime_ns == facts.st_ctime_ns:
        file.write_text("y = x - 1")
        os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert content_digest(package) != before


def test_the_next_process_reads_nothing_unless_the_cache_is_damaged(package, tmp_path, reads):
    first = content_digest(package)
    content._remembered.clear()
    assert (content_digest(package), len(reads)) == (first, 1)
    content._remembered.clear()
    (store,) = (tmp_path / "cache").rglob("*.json")
    store.write_text("{")
    assert (content_digest(package), len(reads)) == (first, 2)


def test_a_file_that_was_just_written_is_not_remembered(package, monkeypatch, reads):
    monkeypatch.setattr(content, "SETTLED", 60)
    assert (content_digest(package) == content_digest(package), len(reads)) == (True, 2)


def test_links_are_followed_but_not_in_a_circle(package, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/inner").symlink_to(package / "inner")
    before = content_digest(package)
    assert content_digest(tmp_path / "links") == before
    (package / "inner/again").symlink_to(package)
    assert content_digest(package) != before
