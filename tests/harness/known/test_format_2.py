"""Entries for defects: how they are read, and how `accept` makes them of an older file's."""

import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from layerdiff.errors import UsageError
from layerdiff.known import known_file
from layerdiff.known.accept import accept_run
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
    said = "\n".join(f"{table['reason']}\n{table.get('link')}" for table in document["defect"])
    for n in range(3):
        assert all(saved.count(f"# {where} {n}") == 1 for where in ("above", "inside", "beside"))
        assert f"why # {n}" in said
        assert f"https://t/{n}" in said
    assert "# the end" in saved
    assert sum("why" in table["reason"] for table in document["defect"]) == 2  # two are one exception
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
    with pytest.raises(UsageError, match=r"defect\[1\]") as raised:
        known_file.read(path)
    assert advice in str(raised.value)
