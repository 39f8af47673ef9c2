import shlex
import subprocess
import sys

from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.message import describe, repro_command


def test_every_witness_is_described_with_its_own_case(make_finding):
    second = Witness("cancellation", "v1b", 0.0, 1.0, "first line\nsecond line")
    assert describe(make_finding(case="v1a", message="got nan", more=(second,))).splitlines() == [
        "stability  major  jax  gelu_tanh  float16  gradient",
        "  got nan",
        "    x: float16[1]",
        "    approximate='tanh'",
        "  layerdiff repro v1a --target jax",
        "  first line",
        "  second line",
        "  layerdiff repro v1b --target jax",
    ]


def test_replay_takes_the_place_of_the_command(make_finding):
    text = describe(make_finding(case="v1a"), replay=lambda witness: f"case={witness.case!r}")
    assert text.endswith("\n  case='v1a'")
    assert "layerdiff repro" not in text


def test_commands_are_quoted_for_the_shell():
    assert repro_command("v1a", "a $(id); b") == "layerdiff repro v1a --target 'a $(id); b'"
    assert shlex.split(repro_command("v1a", "it's"))[-1] == "it's"
    assert repro_command("-a", "jax") == "layerdiff repro --target jax -- -a"


def test_control_characters_are_spelled_out(hostile_run):
    text = describe(hostile_run.findings[0])
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J" in text


def test_messages_and_folders_import_nothing_heavy():
    code = (
        "import sys, layerdiff.reports.model.message, layerdiff.reports.store.folder;"
        "assert not {'pandas', 'jinja2', 'plotly', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
