"""Another package's adapter, made from the files on its page of the manual."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs" / "adapters.md").read_text("utf-8")
PROJECT, MODULE = (re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1] for language in ("toml", "python"))

WRONG_GRADIENT = """
class Driver(Driver):
    gradients = True

    def vjp(self, function, primals, cotangents):
        return function(*primals), [cotangents[0]]
"""


@pytest.fixture
def install(tmp_path):
    """Lay the package out as pip would, and give the environment that finds it."""

    def write(source):
        info = tmp_path / "site" / "toy_layerdiff-0.1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-layerdiff\nVersion: 0.1\n")
        ((group, entries),) = tomllib.loads(PROJECT)["project"]["entry-points"].items()
        (info / "entry_points.txt").write_text(f"[{group}]\ntoy = {entries['toy']}\n")
        if source is not None:
            (info.parent / "toy_layerdiff.py").write_text(source)
        return {"PYTHONPATH": str(info.parent)}

    return write


def findings(cli, tmp_path, env, *arguments):
    done = cli("run", "--target", "toy", "--dtype", "f32", "--out", "run", *arguments, **env)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((tmp_path / "run" / "findings.json").read_text())


def script_fails(cli, finding, env):
    script = cli("repro", finding["case"], "--target", "toy", "--script", **env).stdout
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True)
    return "AssertionError" in done.stderr


def test_from_the_manual_to_a_first_report(cli, install, tmp_path):
    env = install(MODULE)
    run = findings(cli, tmp_path, env, "--op", "leaky_relu", "--op", "softmax", "--cases", 15)
    majors = [finding for finding in run["findings"] if finding["severity"] == "major"]
    assert {(finding["api"], finding["stage"]) for finding in majors} == {("toy.softmax", "forward")}
    assert "the binding takes no dim" in [reason for tally in run["run"]["tallies"] for reason in tally["reasons"]]
    assert script_fails(cli, majors[0], env)
    assert "negative_slope = 0.2" in cli("list", "conventions", "--target", "toy", **env).stdout


def test_its_gradients_are_judged(cli, install, tmp_path):
    env = install(MODULE + WRONG_GRADIENT)
    (finding,) = findings(cli, tmp_path, env, "--op", "leaky_relu", "--cases", 4)["findings"][:1]
    assert finding["stage"] == "gradient"
    assert script_fails(cli, finding, env)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (None, "there is no module toy_layerdiff"),
        ("def (", "SyntaxError"),
        ("", "has no binding"),
        (MODULE.replace('("softmax"', '("sofmax"'), "did you mean 'softmax'"),
        (MODULE.replace('("softmax"', "(name"), "must be literals"),
        (MODULE.replace("softmax(x)", "softmax(x, *, axis)"), "a parameter 'axis'"),
        (MODULE.replace("softmax(x)", "softmax(x, axis)"), "It takes (x, where, *, dim)"),
    ],
    ids=["missing", "syntax", "empty", "op", "literal", "option", "tensor"],
)
def test_a_broken_adapter_says_why(cli, install, source, advice):
    done = cli("run", "--target", "toy", **install(source))
    assert (done.returncode, advice in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr


def test_a_broken_adapter_spoils_no_other(cli, install):
    done = cli("list", "ops", "--json", **install("def ("))
    assert (done.returncode, json.loads(done.stdout)[0]["op"], "SyntaxError" in done.stderr) == (0, "relu", True)


def test_its_build_follows_its_framework_and_not_the_ops(cli, install, tmp_path):
    env = install(f"import toy\n{MODULE}")

    def build(framework, op):
        (tmp_path / "site/toy.py").write_text(framework)
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        return findings(cli, tmp_path, env, "--op", op, "--cases", 1)["run"]["targets"][0]["build"]

    assert build("", "leaky_relu") == build("", "softmax") != build("edited = True", "leaky_relu")
