"""`layerdiff bisect` on the releases of a toy framework, whose adapter is a plug-in."""

import re

import pytest

from layerdiff.cases.model import ids

ADAPTER = """
import numpy as np, toy
from layerdiff.backend import Backend, binding

class Driver(Backend):
    gradients = False
    refusals = ("no kernel",)

    def tensor(self, values, dtype):
        return values

    def array(self, tensor):
        return np.asarray(tensor), tensor.dtype.name

    def versions(self):
        return {"toy": toy.VERSION}

@binding("leaky_relu", api="toy.leaky_relu")
def leaky_relu(x, *, negative_slope):
    return toy.leaky_relu(x, negative_slope)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    info = tmp_path_factory.mktemp("site") / "toy_layerdiff-0.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-layerdiff\nVersion: 0.1\nRequires-Dist: toy\n")
    (info / "entry_points.txt").write_text("[layerdiff.adapters]\ntoy = toy_layerdiff\n")
    (info.parent / "toy_layerdiff.py").write_text(ADAPTER)
    (info.parent / "toy.py").write_text("raise ImportError('the installed release is never the one that is tried')")
    return info.parent


@pytest.fixture
def bisect(cli, site, make_case):
    case = ids.encode(make_case("leaky_relu", x=[-2.0, 3.0], options={"negative_slope": 0.5}, gradients=False))

    def run(good, bad, *more, **env):
        return cli("bisect", case, "--target", "toy", "--good", good, "--bad", bad, *more, PYTHONPATH=str(site), **env)

    return run


def marks(done):
    return dict(re.findall(r"^  ([\d.]+) +(.*)", done.stdout, re.MULTILINE))


def test_the_first_bad_release_and_a_second_time_without_installing(bisect):
    done = bisect("1.0", "1.10")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The first bad release is toy 1.2. The last good one is 1.1." in done.stdout
    assert "toylib 1.1 -> 1.2" in done.stdout
    assert (list(marks(done)), "installing toy==1.2" in done.stderr) == (["1.0", "1.10", "1.2", "1.1"], True)
    again = bisect("1.0", "1.10")
    assert (again.stdout, "installing" in again.stderr, "releases-1" in again.stderr) == (done.stdout, False, True)


def test_skipped_releases_leave_a_range_for_the_first_good_one(bisect):
    done = bisect("2.4", "1.10")
    assert done.returncode == 3, done.stdout + done.stderr
    assert "The first good release of toy is one of 2.0, 2.1, 2.2, 2.3, 2.4." in done.stdout
    reasons = {
        "2.0": "fails in another way.*another fault",
        "2.1": "does not start: SyntaxError",
        "2.2": "cannot be installed.*toylib==2.2",
        "2.3": "unsupported.*no kernel",
    }
    for release, reason in reasons.items():
        assert re.match(f"skipped .*{reason}", marks(done)[release])


def test_ends_that_are_the_wrong_way_round(bisect):
    done = bisect("1.2", "1.1")
    assert (done.returncode, "does not fail on toy 1.1" in done.stderr, "swap" in done.stderr) == (2, True, True)


def test_a_copy_that_hides_the_release_is_noticed(bisect, tmp_path):
    (tmp_path / "toy.py").write_text("VERSION = '9.0'")
    (tmp_path / "layerdiff.toml").write_text("[targets.toy]\nenv = { PYTHONPATH = '.' }")
    done = bisect("1.1", "1.2", LAYERDIFF_CACHE="off")
    assert (done.returncode, "runs toy 9.0 in its place" in done.stderr, "kept in" in done.stderr) == (3, True, False)
