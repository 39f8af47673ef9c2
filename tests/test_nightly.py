"""The nightly matrix is written in tox.ini, and must stay in step with the files around it."""

import configparser
import json
import re
import runpy
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
TOX = configparser.ConfigParser(interpolation=None)
TOX.read(ROOT / "tox.ini")
(MATRIX,) = (name for name in TOX.sections() if "oldest" in name)
AXES = [axis.split(",") for axis in re.findall(r"\{(.*?)\}", MATRIX)]
(FLUX,) = (name for name in TOX.sections() if "flux" in name)
DEPS = TOX[MATRIX]["deps"].strip().splitlines()


def releases(lines, operator):
    return {
        (requirement.name, str(requirement.marker), Version(specifier.version))
        for requirement in map(Requirement, lines)
        for specifier in requirement.specifier
        if specifier.operator == operator
    }


def test_the_oldest_releases_are_the_least_that_the_extras_allow():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for framework in AXES[0]:
        oldest = [line.partition(": ")[2] for line in DEPS if line.startswith(f"{framework}-oldest:")]
        assert releases(oldest, "==") == releases(extras[framework], ">=")


def test_every_release_gets_the_pinned_hypothesis():
    assert DEPS[0].startswith("hypothesis==")
    assert TOX[FLUX]["deps"] == DEPS[0]
    assert DEPS[0] in (ROOT / "constraints.txt").read_text().splitlines()


def test_the_workflow_runs_the_whole_matrix_and_a_bare_tox_none_of_it():
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text()
    assert [axis.split(", ") for axis in re.findall(r"(?:framework|release|mode): \[(.*)\]", workflow)] == AXES
    included = re.findall(r"framework: flux, release: (\w+), mode: eager", workflow)
    assert f"testenv:flux-{{{','.join(included)}}}-eager" == FLUX
    assert [f"testenv:{names}" for names in TOX["testenv:report"]["depends"].split(", ")] == [MATRIX, FLUX]
    assert TOX["tox"]["env_list"] == "lint, frameworks"


def test_the_baseline_is_the_last_whole_run_before_tonight(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTLY_RUNS", str(tmp_path))
    monkeypatch.setenv("NIGHT", "20260105")
    name, run = "jax-oldest-eager", runpy.run_path(str(ROOT / ".ci/nightly.py"))["run"]
    assert run(name)[:5] == ["run", "--target", "jax:eager", "--seed", "20260105"]
    assert not {"--baseline", "--resume"} & set(run(name))
    for day, cases, interrupted in ((1, 9, False), (2, 9, False), (3, 0, False), (4, 9, True), (5, 9, False)):
        (folder := tmp_path / f"2026010{day}" / name).mkdir(parents=True)
        (folder / "findings.json").write_text(json.dumps({"run": {"cases": cases, "interrupted": interrupted}}))
    assert run(name)[-3:] == ["--baseline", str(tmp_path / "20260102" / name), "--resume"]
