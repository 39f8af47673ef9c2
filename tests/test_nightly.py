"""The nightly matrix is written in tox.ini, and must stay in step with the files around it."""

import configparser
import itertools
import json
import re
import runpy
import shutil
import subprocess
import tomllib
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.cases.declare.catalogue import OPS

ROOT = Path(__file__).parents[1]
TOX = configparser.ConfigParser(interpolation=None)
TOX.read(ROOT / "tox.ini")
(MATRIX,) = (name for name in TOX.sections() if "oldest" in name)
AXES = [axis.split(",") for axis in re.findall(r"\{(.*?)\}", MATRIX)[:3]]
(FLUX,) = (name for name in TOX.sections() if "flux" in name)
DEPS = TOX[MATRIX]["deps"].strip().splitlines()


def environments(text):
    """The names that tox makes of these."""
    patterns = re.findall(r"(?:\{.*?\}|[\w-])+", text.removeprefix("testenv:"))
    parts = ([part.strip("{}").split(",") for part in pattern.split("-")] for pattern in patterns)
    return {name for axes in parts for name in itertools.product(*axes)}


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
        if framework == "onnxruntime":  # its exporter is no part of its extra
            assert oldest.pop() in (ROOT / "constraints.txt").read_text().splitlines()
        assert releases(oldest, "==") == releases(extras.get(f"{framework}-cpu", extras[framework]), ">=")


def test_every_release_gets_the_pinned_hypothesis():
    assert DEPS[0].startswith("hypothesis==")
    assert TOX[FLUX]["deps"] == DEPS[0]
    assert DEPS[0] in (ROOT / "constraints.txt").read_text().splitlines()


def test_the_workflow_runs_the_whole_matrix_and_a_bare_tox_none_of_it():
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text()
    assert [axis.split(", ") for axis in re.findall(r"(?:framework|release|mode): \[(.*)\]", workflow)] == AXES
    included = re.findall(r"framework: (\w+), release: (\w+), mode: (\w+)", workflow)
    matrix = environments(MATRIX) | environments(FLUX)
    assert {*itertools.product(*AXES), *included} == matrix == environments(TOX["testenv:report"]["depends"])
    for framework in AXES[0]:
        assert {mode for name, _, mode in matrix if name == framework} == set(ADAPTERS[framework].modes)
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


def test_the_nights_take_the_ops_in_turn_and_each_share_is_its_own_baseline(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTLY_RUNS", str(tmp_path))
    name, nights = "jax-pinned-compiled", []
    for day in range(20):
        night = f"{date(2026, 1, 30) + timedelta(day):%Y%m%d}"
        monkeypatch.setenv("NIGHT", night)
        run = runpy.run_path(str(ROOT / ".ci/nightly.py"))["run"]
        arguments = run(name, "--budget", "30m")
        ops = [op for flag, op in itertools.pairwise(arguments) if flag == "--op"]
        if "--baseline" in arguments:
            break
        nights.append([op for op in ops if op in OPS])
        (folder := tmp_path / night / name).mkdir(parents=True)
        (folder / "findings.json").write_text(json.dumps({"run": {"cases": 9, "interrupted": False, "ops": ops}}))
    assert len(nights) > 1
    assert sorted(itertools.chain(*nights)) == sorted(OPS)
    assert arguments[arguments.index("--baseline") + 1] == str(tmp_path / "20260130" / name)
    assert "--op" not in run(name, "--budget=100h") + run(name, "--cases", "5")
    assert run(name, "--budget", "1m", "--op", "relu").count("--op") == 1


def test_dev_leaves_the_default_budget_alone_unless_it_is_given_arguments(tmp_path):
    shutil.copy(ROOT / "dev", tmp_path)
    (python := tmp_path / ".tox/tools/bin/python").parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\n[ "$1" = -c ] || printf "%s|" "$@"\n')
    python.chmod(0o755)

    def passed(*arguments):
        return subprocess.check_output([tmp_path / "dev", "nightly", "a,b", *arguments], text=True)

    assert passed() == "-m|tox|run|-e|a,b|"
    assert passed("--op", "a b") == "-m|tox|run|-e|a,b|--|--op|a b|"


def test_nothing_holds_a_latest_release_back():
    compat = tomllib.loads((ROOT / "adapters/flux/Project.toml").read_text())["compat"]
    assert all(allowed.startswith(">=") for name, allowed in compat.items() if name != "julia")
    assert "matrix.release == 'latest' && '3.13'" in (ROOT / ".github/workflows/nightly.yml").read_text()


def test_no_advice_deletes_an_environment_or_installs_layerdiff_by_its_name():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("harness/*.py")]:
        assert not re.search(r"tox exec -e|pip install ['\"]?layerdiff(?!\S* @)", path.read_text()), path
