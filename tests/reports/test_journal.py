from contextlib import closing
from dataclasses import replace

import pytest

from layerdiff.reports.store import folder
from layerdiff.reports.store.errors import FolderError
from layerdiff.reports.store.journal import JobRecord, Opening


@pytest.fixture
def entry(hostile_run):
    return JobRecord("relu", "float16", 7, hostile_run.tallies, hostile_run.findings[:1])


@pytest.fixture
def journal(tmp_path, make_run, entry):
    with closing(folder.begin(tmp_path, 7)) as opened:
        opened.append(Opening(make_run(tallies=())))
        opened.append(entry)
    return opened.path


def test_a_torn_line_is_dropped_and_written_over(tmp_path, journal, entry):
    whole = journal.read_bytes()
    journal.write_bytes(whole + whole.splitlines()[-1] * 2)
    killed = folder.load(tmp_path)
    assert (killed.interrupted, killed.findings) == (True, entry.findings)
    with closing(folder.reopen(tmp_path)) as opened:
        opened.append(replace(entry, dtype="float32"))
    assert folder.load(tmp_path).findings[0].count == 2 * entry.findings[0].count


def test_a_round_replaces_only_those_that_it_includes(tmp_path, journal, entry):
    with closing(folder.reopen(tmp_path)) as opened:
        opened.append(replace(entry, seed=8))
        opened.append(replace(entry, seed=9, series="other", finished=False))
        assert [seed for *_, seed in opened.contents.done] == [7, 8]
    assert folder.load(tmp_path).tallies[0].unsupported == 2


def test_a_round_of_some_targets_leaves_the_results_of_the_others(tmp_path, journal, entry):
    ahead = tuple(replace(tally, target="ahead") for tally in entry.tallies)
    with closing(folder.reopen(tmp_path)) as opened:
        for seed in (8, 9):
            opened.append(replace(entry, seed=seed, tallies=ahead, findings=(), targets=("ahead",)))
        assert len(opened.contents.done_by("ahead")) == 2
    stored = folder.load(tmp_path)
    assert stored.findings == entry.findings
    assert set(stored.tallies) == {*entry.tallies, *ahead}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 1', b'"format": 2', "has format 2.*Upgrade"),
        (b'{"entry"', b'{entry"', "damaged: line 2"),
        (b'"finished": true', b'"finished": 1', "line 2: entry.finished should be bool"),
    ],
)
def test_a_journal_that_cannot_be_read_is_left_alone(tmp_path, journal, old, new, message):
    journal.write_bytes(text := journal.read_bytes().replace(old, new))
    for read in (folder.load, folder.reopen):
        with pytest.raises(FolderError, match=message):
            read(tmp_path)
    assert journal.read_bytes() == text
