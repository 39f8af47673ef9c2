"""Entries for defects: how they are read, and how `accept` makes them of an older file's."""

import json
import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import tomlkit

from layerdiff.errors import UsageError
from layerdiff.known import known_file
from layerdiff.known.accept import accept_run
from layerdiff.known.entry import id_of, kind_of
from layerdiff.known.marking import marked
from layerdiff.reports.store import folder

STORED = Path(__file__).parents[2] / "compatibility" / "release-1"
OLD = (STORED / "known.toml").read_text("utf-8")
RUN = folder.load(STORED / "run")
NOTHING = replace(RUN, findings=(), rechecks=(), passed=(), absent=())


def annotated():
    """Each entry with a reason, a link and three comments of its own."""
    head, *entries = OLD.split("[[finding]]\n")
    for n, entry in enumerate(entries):
        entry = re.sub(
            r"reason = .*", f"# inside {n}\nreason = 'why # {n}'  # beside {n}\nlink = 'https://t/{n}'", entry
        )
        head += f"# above {n}\n[[finding]]\n{entry}"
    return head + "\n# the end"


def inline():
    tables = tomllib.loads(annotated())["finding"]
    rows = (", ".join(f"{key} = '{value}'" for key, value in table.items()) for table in tables)
    lines = (f"# above {n}\n# inside {n}\n{{{row}}},  # beside {n}\n" for n, row in enumerate(rows))
    return f"format = 1\nfinding = [\n{''.join(lines)}]\n# the end\n"


@pytest.mark.parametrize("text", [annotated(), inline()], ids=["tables", "inline"])
@pytest.mark.parametrize("run", [RUN, NOTHING], ids=["that met them", "that did not"])
def test_accept_migrates_with_every_comment_and_reason(tmp_path, text, run):
    (path := tmp_path / "known.toml").write_text(text, "utf-16", newline="\r\n")
    assert accept_run(run, path).migrated == 3
    saved = path.read_bytes().decode("utf-16")
    document = tomllib.loads(saved)
    assert (document["format"], "finding" in document, saved.count("\n")) == (2, False, saved.count("\r\n"))
    said = "\n".join(f"{table['reason']}\n{table.get('link')}" for table in document["defect"].values())
    for n in range(3):
        assert all(saved.count(f"# {where} {n}") == 1 for where in ("above", "inside", "beside"))
        assert f"why # {n}" in said
        assert f"https://t/{n}" in said
    assert "# the end" in saved
    assert sum("why" in table["reason"] for table in document["defect"].values()) == 2  # two are one exception
    before = path.read_bytes()
    assert (accept_run(run, path).added, path.read_bytes()) == (0, before)


def test_what_was_known_is_known_after_it(tmp_path):
    path = Path(shutil.copy(STORED / "known.toml", tmp_path))
    plain = replace(RUN, compared=(), rechecks=())

    def known():
        return {f.id for f in marked(plain, known_file.read(path)).findings if f.status == "known"}

    before = known()
    accept_run(NOTHING, path)
    assert before
    assert known() >= before


def test_an_entry_that_says_nothing_of_its_fault_waits_for_a_replay(tmp_path):
    (path := tmp_path / "known.toml").write_text(re.sub(r"(symptom|cause) = .*\n", "", OLD))
    assert accept_run(NOTHING, path).migrated == 0
    assert len(known_file.read(path).entries) == 3


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("trigger =", "triger =", "did you mean 'trigger'"),
        ("{dtype =", "{dtyp =", "is no fact that a trigger can name; did you mean 'dtype'"),
        ("{dtype =", '{"sizes of x" = {least = 9, most = 1}, dtype =', "can never be met"),
        ('["torch:cpu:eager"]', '["torch"]', 'as in "torch:cpu:eager"'),
        ('severity = "major"', 'severity = "mayor"', "did you mean 'major'"),
        ("\nwitness =", "\n#", "witness is missing"),
    ],
)
def test_a_slip_is_named(tmp_path, old, new, advice):
    path = Path(shutil.copy(STORED / "known.toml", tmp_path))
    accept_run(NOTHING, path)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(UsageError, match=r"defect\.[0-9a-f]{12}\.") as raised:
        known_file.read(path)
    assert advice in str(raised.value)


def as_minor(run):
    findings = tuple(replace(f, severity="minor", id=minor_id(f)) for f in run.findings)
    return replace(run, findings=findings, rechecks=(), compared=())


def minor_id(f):
    return id_of(kind_of(f), f.api, f.op, f.dtype, f.stage, f.kind, "minor")


def test_a_minor_defect_takes_one_line_which_keeps_what_the_user_wrote_when_it_is_widened(tmp_path):
    path, minor = tmp_path / "known.toml", as_minor(RUN)
    first, *others = sorted(minor.findings, key=lambda finding: finding.op != "huber_loss")
    accept_run(replace(minor, findings=(first,)), path)
    (row,) = (line for line in path.read_text().splitlines() if "witness = " in line)
    mine = row.replace("{reason", "{link = 'https://t/1', reason")
    path.write_text(path.read_text().replace(row, f"# above\n{mine}  # beside"))
    assert accept_run(replace(minor, findings=tuple(others)), path).updated == 1
    (now,) = re.findall(rf"# above\n{row[:12]} = {{link = 'https://t/1', .*  # beside\n", path.read_text())
    assert mine not in now
    plain = replace(RUN, rechecks=(), compared=())
    accept_run(plain, path)
    assert {f.status for run in (minor, plain) for f in marked(run, known_file.read(path)).findings} == {"known"}


def test_two_releases_each_have_an_entry_for_one_defect(tmp_path):
    path, plain = tmp_path / "known.toml", replace(RUN, rechecks=(), compared=())
    count = accept_run(plain, path).added
    path.write_text(
        path.read_text().replace("{reason", '{versions = "<1", reason').replace("\nreason", '\nversions = "<1"\nreason')
    )
    assert accept_run(plain, path).added == count
    named = [entry.defect for entry in known_file.read(path).entries]
    assert sorted(named) == sorted([*set(named)] * 2)


def dotted(document):
    pairs = ((key, pair) for key, table in document["defect"].items() for pair in table.items())
    return "[defect]\n" + "".join(f"{key}.{own} = {inline_value(value)}  # mine\n" for key, (own, value) in pairs)


def inline_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline_value(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(inline_value, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.mark.parametrize(
    "spelt",
    [dotted, tomlkit.dumps, lambda document: f"defect = {inline_value(document['defect'])}  # mine\n"],
    ids=["dotted keys", "nested headers", "inline"],
)
def test_accept_widens_entries_however_toml_spells_them(tmp_path, spelt):
    path, plain = tmp_path / "known.toml", replace(RUN, rechecks=(), compared=())
    first = next(finding for finding in plain.findings if finding.op == "huber_loss")
    accept_run(replace(plain, findings=(first,)), path)
    path.write_text(text := spelt(tomllib.loads(path.read_text())))
    assert accept_run(plain, path).updated == 1
    assert path.read_text().count("# mine") == text.count("# mine")
    assert {finding.status for finding in marked(plain, known_file.read(path)).findings} == {"known"}


def test_the_passed_tables_of_format_1_become_one_row_for_each_op(tmp_path):
    cases = list(dict.fromkeys(finding.case for finding in RUN.findings))
    on = '[{target = "torch:cpu:eager", api = "f"}]'
    (path := tmp_path / "known.toml").write_text(
        "format = 1\n" + "".join(f'# kept {case}\n[[passed]]\non = {on}\ncases = ["{case}"]\n' for case in cases)
    )
    before = {(kept.on, case) for kept in known_file.read(path).kept for case in kept.cases}
    accept_run(NOTHING, path)
    assert {(kept.on, case) for kept in known_file.read(path).kept for case in kept.cases} == before
    assert set(tomllib.loads(path.read_text())["passed"]) == {finding.op for finding in RUN.findings}
    assert path.read_text().count("# kept") == len(cases)
