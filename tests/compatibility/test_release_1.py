"""What users stored with the first release, and the names that its manual showed.

That release (commit 425e6b5) wrote the files in release-1/. Never regenerate them: add a folder for each new format.
"""

import hashlib
import importlib
import inspect
import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import typer.main

import layerdiff
from layerdiff.cases.model import ids
from layerdiff.cli.app import app
from layerdiff.known import known_file
from layerdiff.known.expectations import gather
from layerdiff.reports.model.serialize import encode
from layerdiff.reports.store import findings_file, folder, journal

STORED = Path(__file__).with_name("release-1")
FLAGS = {
    "run": "target op dtype cases budget seed jobs out resume shard scheduler known baseline fail-on reference-device "
    "config timeout memory",
    "repro": "target script config timeout memory",
    "list": "op target config json",
    "report": "baseline config",
    "merge": "out fail-on",
    "diff": "json config",
    "accept": "known reason other-dtypes other-targets config",
}


def lost(old, new, path=""):
    """Where the new JSON lacks something that the old one had."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for pair in zip(old, new, strict=True) for place in lost(*pair, f"{path}[]")]
    return [] if old == new else [path]


def test_a_run_folder_opens_whole():
    old = json.loads((STORED / "run" / "findings.json").read_text("utf-8"))
    assert all(old["run"][name] for name in ("exhibits", "rechecks", "compared", "tallies"))
    assert lost(old, json.loads(findings_file.dumps(folder.load(STORED / "run")))) == []


@pytest.mark.parametrize("name", ["run", "stopped"])
def test_its_pages_can_be_written_again(tmp_path, name):
    home = shutil.copytree(STORED / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "layerdiff", "report", home], check=True, capture_output=True)
    assert "gelu" in (home / "summary.md").read_text("utf-8")


def test_a_journal_opens_whole_and_still_fits_its_known_findings():
    path = STORED / "stopped" / "journal.jsonl"
    old = [record["entry"] for record in map(json.loads, path.read_text("utf-8").splitlines()) if "entry" in record]
    contents = journal.read(path)
    assert len(old) == len(contents.done) == 2
    assert lost(old, [encode(record) for record in contents.entries.values()]) == []
    assert contents.opening.digest == gather(STORED / "known.toml", None).digest  # or --resume would refuse


def test_a_known_file_opens_whole():
    tables = tomllib.loads((STORED / "known.toml").read_text("utf-8"))["finding"]
    entries = known_file.read(STORED / "known.toml").entries
    assert len(tables) == 3
    for table, entry in zip(tables, entries, strict=True):
        del table["about"]
        assert lost(table, vars(entry) | vars(entry.measure)) == []


def test_case_ids_give_the_same_values():
    for case, digest in json.loads((STORED / "case-ids.json").read_text("utf-8")).items():
        values = b"".join(spec.values().tobytes() for spec in ids.decode(case).specs)
        assert hashlib.sha256(values).hexdigest()[:16] == digest, case


def test_the_python_names_still_work():
    backend = importlib.import_module("layerdiff.backend")
    for name in (STORED / "ops.txt").read_text("utf-8").split():
        assert callable(getattr(layerdiff.reference, name))
    assert all(callable(getattr(backend, name)) for name in ("Backend", "binding", "require", "unbound"))
    assert all(callable(getattr(layerdiff, name)) for name in ("check", "assert_matches", "CheckResult", "Finding"))
    arguments = "framework dtypes options shapes gradients seed cases case reference fail_fast require skip"
    assert {*arguments.split(), "reference_device"} <= inspect.signature(layerdiff.check).parameters.keys()
    counts = "findings cases agreed failed inconclusive unsupported dtypes axes drawn pinned defaults notes"
    assert set(counts.split()) <= {*dir(layerdiff.CheckResult), *layerdiff.CheckResult.__annotations__}


def test_the_commands_and_their_options_still_work(pytestconfig):
    (script,) = entry_points(group="console_scripts", name="layerdiff")
    assert callable(script.load())
    commands = typer.main.get_command(app).commands
    for command, flags in FLAGS.items():
        offered = {flag for parameter in commands[command].params for flag in parameter.opts}
        assert {f"--{flag}" for flag in flags.split()} <= offered
    for option in ("--layerdiff-seed", "--layerdiff-effort"):
        pytestconfig.getoption(option)  # it raises if there is none
