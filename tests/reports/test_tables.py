import csv
import io
import math

import pytest

from layerdiff.reports.render.tables import COLUMNS, table, tables, to_csv


def rows(run):
    return list(csv.DictReader(io.StringIO(to_csv(table(run, "stability")))))


def test_each_finding_is_in_its_table_with_majors_first(make_run, make_finding):
    found = tables(make_run(make_finding(severity="minor", op="elu"), make_finding(), make_finding(kind="error")))
    assert {kind: len(frame) for kind, frame in found.items()} == {"dtype": 0, "value": 0, "stability": 2, "error": 1}
    assert list(found["stability"]["severity"]) == ["major", "minor"]


def test_an_empty_table_keeps_its_header(make_run):
    assert to_csv(table(make_run(), "value")) == ",".join(COLUMNS) + "\n"


@pytest.mark.parametrize("got", [-1.5e-8, 0.1 + 0.2, -math.inf, math.nan, "-inf", "-3.5e-2", 'a,"b"\nc', "float32"])
def test_numbers_and_plain_text_are_unchanged(make_run, make_finding, got):
    assert rows(make_run(make_finding(got=got)))[0]["got"] == str(got)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "-inf+A1", "@SUM(A1)", "\tx", " =A1"])
def test_formulas_stay_text(make_run, make_finding, text):
    [row] = rows(make_run(make_finding(message=text, target=text)))
    assert row["message"] == row["target"] == f"'{text}"


def test_an_unknown_kind_is_refused(make_run):
    with pytest.raises(ValueError, match="'errors'"):
        table(make_run(), "errors")
