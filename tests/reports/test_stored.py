import json
import math
from pathlib import Path

import numpy as np
import pytest

from layerdiff.reports.store import findings_file, folder
from layerdiff.reports.store.errors import FolderError
from layerdiff.reports.store.upgrades import upgraded

SAMPLE = Path(__file__).parent / "format-1"


def test_a_format_1_run_still_loads():
    """Users keep their runs. Never regenerate this sample: add one for each new format."""
    run = folder.load(SAMPLE)
    assert (run.seed, run.cases, run.targets[0].versions) == (7, 20, {"jax": "0.10.2"})
    overflow, promotion = run.findings
    assert math.isnan(overflow.got)
    assert overflow.causes[1].got == -math.inf
    assert (promotion.got, promotion.want) == ("float32", "float16")


def test_round_trip(make_run, make_finding, hostile_run):
    for run in (make_run(), make_run(make_finding(want=-math.inf), interrupted=True), hostile_run):
        assert findings_file.loads(findings_file.dumps(run).encode()) == upgraded(run)


def test_the_json_is_strict(make_run, make_finding):
    text = findings_file.dumps(make_run(make_finding(got=np.float32("nan"), want=np.float32(0.5), cause="inf")))
    document = json.loads(text, parse_constant=pytest.fail)
    assert (document["format"], document["run"]["seed"], document["run"]["cases"]) == (1, 7, 30)
    assert (document["findings"][0]["got"], document["findings"][0]["want"]) == ("nan", 0.5)
    assert findings_file.loads(text).findings[0].cause == "inf"  # only numbers are read as numbers


def test_unknown_fields_and_a_byte_order_mark_are_ignored(make_run):
    document = json.loads(findings_file.dumps(make_run()))
    document["run"]["added_later"] = 1
    assert findings_file.loads(json.dumps(document).encode("utf-8-sig")) == upgraded(make_run())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(format=2), "format 2.*Upgrade layerdiff"),
        (lambda d: d.pop("format"), '"format"'),
        (lambda d: d.pop("findings"), "findings should be a list"),
        (lambda d: d["run"].pop("seed"), "run.seed is missing"),
        (lambda d: d["run"].update(seconds=10**400), "run.seconds should be float"),
        (lambda d: d["run"]["tallies"][1].update(agreed="9"), r"run.tallies\[1\].agreed should be int"),
        (lambda d: d["findings"][0].update(severity="huge"), "severity should be one of major, minor"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    document = json.loads((SAMPLE / "findings.json").read_bytes())
    damage(document)
    (tmp_path / "findings.json").write_text(json.dumps(document))
    with pytest.raises(FolderError, match=message):
        folder.load(tmp_path)


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "ru', b"\x80\x81", b"[]", b"[" * 100_000], ids=len)
def test_a_file_that_is_no_run_is_damaged(tmp_path, content):
    (tmp_path / "findings.json").write_bytes(content)
    with pytest.raises(FolderError, match="is damaged"):
        folder.load(tmp_path)
