import csv
import io
import math
import subprocess
import sys
from pathlib import Path

import pytest

import layerdiff
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.render.tables import COLUMNS, defects, tables, to_csv
from layerdiff.reports.store import folder


def rows(run):
    return list(csv.DictReader(io.StringIO(to_csv(tables(run)["stability"]))))


def test_each_finding_is_in_its_table_with_majors_first(make_run, make_finding):
    found = tables(make_run(make_finding(severity="minor", op="elu"), make_finding(), make_finding(kind="error")))
    assert {kind: len(frame) for kind, frame in found.items()} == {"dtype": 0, "value": 0, "stability": 2, "error": 1}
    assert list(found["stability"]["severity"]) == ["major", "minor"]


def test_an_empty_table_keeps_its_header(make_run):
    assert to_csv(tables(make_run())["value"]) == ",".join(COLUMNS) + "\n"


@pytest.mark.parametrize("got", [-1.5e-8, 0.1 + 0.2, -math.inf, math.nan, "-inf", "-3.5e-2", 'a,"b"\nc', "float32"])
def test_numbers_and_plain_text_are_unchanged(make_run, make_finding, got):
    assert rows(make_run(make_finding(got=got)))[0]["got"] == str(got)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "-inf+A1", "@SUM(A1)", "\tx", " =A1"])
def test_formulas_stay_text(make_run, make_finding, text):
    [row] = rows(make_run(make_finding(message=text, target=text)))
    assert row["message"] == row["target"] == f"'{text}"


def test_a_defects_text_stays_text(make_run, make_finding):
    [row] = csv.DictReader(io.StringIO(to_csv(defects(make_run(make_finding(api="=A1", op="@x"))))))
    assert (row["title"][:4], row["apis"], row["ops"]) == ("'=A1", "'=A1", "'@x")


def test_a_stored_run_loads_as_frames_that_join(make_run, make_finding, tmp_path):
    two = make_finding(more=(Witness("masking", "other", 0.0, 1.0, "m"),))
    folder.save(make_run(two, make_finding(dtype="float32", kind="value")), folder.claim(tmp_path, 0))
    folder.render(folder.load(tmp_path), tmp_path)
    run = layerdiff.load(str(tmp_path))
    ids = dict(zip(run.defects["cause"], run.defects["id"], strict=True))
    assert list(run.findings["defect"]) == [ids["overflow"]] * 2
    assert list(run.tables["stability"]["other_defects"]) == [(ids["masking"],)]
    assert (tmp_path / "defects.csv").read_text() == to_csv(run.defects)
    assert (tmp_path / "value.csv").read_text() == to_csv(run.tables["value"])


def test_a_run_of_the_first_release_loads_and_only_then_is_pandas_imported():
    code = (
        "import sys, layerdiff; assert not {'pandas', 'numpy'} & set(sys.modules); run = layerdiff.load(sys.argv[1]);"
        "assert set(run.findings['id']) == {one for ids in run.defects['findings'] for one in ids} != set()"
    )
    subprocess.run([sys.executable, "-c", code, Path(__file__).with_name("format-1")], check=True)
