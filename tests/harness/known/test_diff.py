"""Release against release, through the command line. Each release of a toy framework is a folder on PYTHONPATH."""

import json

import pytest

from layerdiff.known import known_file

MODULE = """
import numpy as np
from layerdiff.backend import Backend, binding

class Driver(Backend):
    gradients = False
    def tensor(self, values, dtype): return values
    def array(self, tensor): return np.asarray(tensor), tensor.dtype.name
    def versions(self): return dict(toy="{version}")

def right(x): return np.maximum(x, 0)

@binding("relu", api="toy.relu")
def relu(x): return {relu}
@binding("tanh", api="toy.tanh")
def tanh(x): return np.tanh(x) {tanh}
@binding("relu6", api="toy.relu6")
def relu6(x): return np.clip(x, 0, 6) {relu6}
@binding("softsign", api="toy.softsign")
def softsign(x): return x
@binding("leaky_relu", api="toy.leaky_relu")
def leaky_relu(x): return x
"""
RELEASES = {
    "1": {"relu": "np.maximum(x, 0) * np.nan", "tanh": "* 2", "relu6": ""},
    "2": {"relu": "np.maximum(x, 0) + 1", "tanh": "", "relu6": "* 2"},
}
OPS = ("--op", "relu", "--op", "tanh", "--op", "relu6", "--dtype", "f32", "--cases", "8")


@pytest.fixture(scope="module")
def home(tmp_path_factory, cli_in):
    """Gives the folder, and a command line on which release 2 is installed."""
    folder = tmp_path_factory.mktemp("releases")
    for version, faults in RELEASES.items():
        (info := folder / version / "toy-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[layerdiff.adapters]\ntoy = toy_layerdiff\n")
        (info.parent / "toy_layerdiff.py").write_text(MODULE.format(version=version, **faults))
    (folder / "old.toml").write_text('[targets.toy-old]\nadapter = "toy"\nenv = { PYTHONPATH = "1" }\n')

    def cli(*arguments, release="2", status=0):
        done = cli_in(folder, *arguments, PYTHONPATH=str(folder / release))
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    cli("run", "--target", "toy-old", "--config", "old.toml", *OPS, "--op", "leaky_relu", "--out", "old")
    cli("run", "--target", "toy", *OPS, "--op", "softsign", "--seed", "1", "--out", "new")
    return folder, cli


def ops(data, key, field="op"):
    return {item[field] for item in data[key] if item.get("severity") != "minor"}


def test_diff_replays_on_both_releases(home):
    data = json.loads(home[1]("diff", "old", "new", "--json", "--config", "old.toml"))
    assert (ops(data, "fixed"), ops(data, "worse"), ops(data, "not_run")) == ({"tanh"}, {"relu"}, {"leaky_relu"})
    origins = {f["op"]: f["origin"] for f in data["new"] if f["severity"] == "major"}
    assert (origins["relu6"], origins["softsign"]) == ("regression", "newly found")
    assert data["targets"][0]["changes"] == ["toy 1 -> 2"]


def test_diff_claims_nothing_that_it_could_not_replay(home):
    data = json.loads(home[1]("diff", "old", "new", "--json", release="1"))
    assert (ops(data, "fixed"), ops(data, "not_verified")) == (set(), {"relu", "tanh"})
    new = json.loads(home[1]("diff", "old", "new", "--json"))["new"]  # the old release is not at hand
    assert {(f["op"], f["note"]) for f in new if f["origin"] == "regression"} == {("relu6", "this case passed before")}
    assert {f["origin"] for f in new if f["op"] == "softsign"} == {"undecided"}


def test_accept_tries_witnesses_in_other_dtypes(home):
    folder, cli = home
    document = json.loads((folder / "new" / "findings.json").read_text())
    document["run"]["dtypes"].append("float64")  # as if those draws had missed every fault
    (folder / "wide").mkdir()
    (folder / "wide" / "findings.json").write_text(json.dumps(document))
    cli("accept", "wide", "--known", "known.toml", "--other-dtypes")
    entries = (entry for entry in known_file.read(folder / "known.toml").entries if entry.op == "relu6")
    assert "float64" in {word for entry in entries for clause in entry.trigger for word in clause.words_of("dtype")}


def test_accept_tries_witnesses_on_other_targets(home):
    folder, cli = home
    document = json.loads((folder / "new" / "findings.json").read_text())
    (target,) = document["run"]["targets"]
    document["run"]["targets"].append({**target, "name": "toy-old", "versions": {"toy": "1"}, "env": {}, "build": ""})
    (folder / "both").mkdir()
    (folder / "both" / "findings.json").write_text(json.dumps(document))
    cli("accept", "both", "--known", "both.toml", "--other-targets", "--config", "old.toml")
    entries = known_file.read(folder / "both.toml").entries
    clauses = (clause for entry in entries if entry.op == "relu" for clause in entry.trigger)
    assert {word for clause in clauses for word in clause.words_of("symptom")} >= {"wrong number", "NaN or inf"}


def test_a_run_with_a_baseline_fails_on_what_is_new_alone(home):
    folder, cli = home
    arguments = ("run", "--target", "toy", *OPS, "--seed", "2", "--fail-on", "major", "--baseline")
    cli(*arguments, "new", "--out", "same")
    cli(*arguments, "old", "--out", "later", status=1)
    text = (folder / "later" / "summary.md").read_text()
    assert 0 < text.index("relu6") < text.index("## Fixed") < text.index("tanh")
    assert "toy 1 -&gt; 2" in (folder / "later" / "report.html").read_text()
    assert "Fixed" in cli("diff", "old", "later", release="1")


def test_only_what_may_have_broken_is_red_for_a_regression_and_it_stays_red(home):
    folder, cli = home
    sound = ("run", "--target", "toy", "--op", "relu6", "--dtype", "f32", "--cases", "8")
    gated = ("run", "--target", "toy", "--dtype", "f32", "--cases", "8", "--known", "1.toml", "--fail-on", "regression")

    def origins(name):
        return {
            (d["ops"][0], d["origin"])
            for d in json.loads((folder / name / "findings.json").read_text())["defects"]
            if d["severity"] == "major"
        }

    cli(*sound, "--out", "first", release="1")
    cli("accept", "first", "--known", "1.toml", release="1")
    assert "newly found" in cli(*gated, "--op", "softsign", "--out", "deeper", release="1")
    changed = (*gated, "--op", "softsign", "--op", "relu6")
    assert "the build has changed" in cli(*changed, "--out", "upgraded", status=1)
    assert origins("upgraded") == {("relu6", "regression"), ("softsign", "undecided")}
    cli(*changed, "--seed", "1", "--baseline", "upgraded", "--out", "next", status=1)
    assert origins("next") >= {("relu6", "regression"), ("softsign", "undecided")}
    cli("accept", "next", "--known", "1.toml")
    cli(*changed, "--seed", "2", "--baseline", "next", "--out", "accepted")
