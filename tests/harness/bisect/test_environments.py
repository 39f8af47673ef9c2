import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.version import Version

from layerdiff.bisect.environments import EnvironmentCache, releases_folder
from layerdiff.bisect.installer import Pip
from layerdiff.bisect.releases import releases_between
from layerdiff.errors import Missing, UsageError

PIP = Pip(sys.executable)


@pytest.fixture
def cache(tmp_path):
    return EnvironmentCache(tmp_path, PIP, inherit=False)


def test_two_at_once_install_once_and_apart_from_our_packages(cache):
    said = []
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: cache.get("toy", ["toy==1.1"], said.append), range(2))
    assert (one, one.versions()) == (other, {"toy": "1.1", "toylib": "1.1"})
    assert sorted(line.split()[0] for line in said) == ["installing", "waiting"]
    done = subprocess.run([one.python, "-I", "-c", "import toylib, pytest"], capture_output=True, text=True)
    assert "No module named 'pytest'" in done.stderr


def test_an_installation_that_was_killed_is_made_again(cache):
    first = cache.get("toylib", ["toylib==1.0"], print)
    for lost in (first.folder / "complete", first.packages / "toylib.py"):
        lost.unlink()
    assert (cache.get("toylib", ["toylib==1.0"], print).packages / "toylib.py").exists()


def test_ctrl_c_leaves_no_environment(cache, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Pip, "install", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cache.get("toy", ["toy==1.0"], print)
    assert [path.suffix for path in cache.root.iterdir()] == [".lock"]


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LAYERDIFF_CACHE", str(tmp_path / "file"))
    with pytest.raises(Missing, match="Set LAYERDIFF_CACHE"), releases_folder():
        pass


@pytest.mark.parametrize(
    ("pip", "package", "message"),
    [
        (PIP, "toy", r"no toy 1\.5 .* nearest that it has: 1\.2, 1\.3, 1\.10, 2\.0"),
        (PIP, "absent", "cannot list the releases of absent: No matching distribution"),
        (Pip("./no-python"), "toy", "cannot run ./no-python"),
    ],
)
def test_releases_that_pip_does_not_have(pip, package, message):
    with pytest.raises(UsageError, match=message):
        releases_between(pip, package, Version("1.0"), Version("1.5"))
