import math
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.run import Comparison, Run, Tally, TargetRecord
from layerdiff.reports.store import folder

CASE = "v1" + "aB3_-x" * 50
MESSAGE = "jax.nn.gelu at x = 148: got nan, want 1.0 (overflow; right in float32)"


def _finding(*, target="jax", cause="overflow", case=CASE, got=math.inf, want=1.0, message=MESSAGE, more=(), **changes):
    key = {
        "adapter": "jax",
        "device": "cpu",
        "mode": "compiled",
        "api": "jax.nn.gelu",
        "op": "gelu_tanh",
        "dtype": "float16",
        "stage": "gradient",
        "kind": "stability",
        "severity": "major",
    } | changes
    first = {"cause": cause, "case": case, "got": got, "want": want, "message": message}
    causes = (Witness(**first, inputs="x: float16[1]\napproximate='tanh'"), *more)
    return Finding(id=finding_id(**key), target=target, count=3, causes=causes, **key, **first)


def _run(*findings, **changes):
    """One op for each way in which a cell can end: failed, agreed, inconclusive, unsupported and not run."""
    fields = {
        "seed": 7,
        "cases_per_op": 10,
        "version": "0.1.0",
        "started": "2026-03-01T02:00:00Z",
        "seconds": 1.5,
        "targets": (TargetRecord("jax", "jax", "cpu", "compiled", {"jax": "0.10.2"}),),
        "ops": ("gelu_tanh", "relu", "softmax", "lstm", "conv2d"),
        "dtypes": ("float16",),
        "tallies": (
            Tally("jax", "jax.nn.gelu", "gelu_tanh", "activation", "float16", agreed=7, failed=3 if findings else 0),
            Tally("jax", "jax.nn.relu", "relu", "activation", "float16", agreed=10),
            Tally("jax", "jax.nn.softmax", "softmax", "softmax", "float16", inconclusive=10),
            Tally("jax", "flax.LSTM", "lstm", "recurrent", "float16", unsupported=10, reasons=("no kernel",)),
        ),
    }
    fields |= changes
    fields.setdefault("families", {tally.op: tally.family for tally in fields["tallies"]})
    return Run(findings=findings, **fields)


@pytest.fixture
def make_finding():
    return _finding


@pytest.fixture
def make_marked():
    """A finding of a run that was compared. Each op is a defect of its own."""

    def make(op, status="new", origin="", note="", **changes):
        finding = _finding(op=op, api=f"jax.nn.{op}", case=f"case-{op}", **changes)
        first = replace(finding.causes[0], status=status, origin=origin, note=note)
        return replace(finding, status=status, causes=(first, *finding.causes[1:]))

    return make


@pytest.fixture
def gated_run(make_marked):
    """One defect of each standing, in the reverse of the order in which they matter."""
    return _run(
        make_marked("old", "known"),
        make_marked("slight", severity="minor"),
        make_marked("found", origin="newly found"),
        make_marked("unsure", origin="undecided", note="the old build is gone"),
        make_marked("broke", origin="regression", severity="minor", note="this case passed before"),
        compared=(Comparison("jax", "known", "known.toml"),),
        fail_on="regression",
    )


@pytest.fixture
def make_run():
    return _run


@pytest.fixture
def hostile_run():
    """Markup for every format, in every field that a user or a framework can fill."""
    text = '=1+1 <img src=x onerror="f()"> [/bold] [a](b) | \x1b[2J\x9b \x00 \ud800 \uffff ]]> α\n# $(id) `x`'
    fields = dict.fromkeys(("target", "cause", "case", "got", "want", "message", "api", "op", "dtype", "stage"), text)
    return _run(
        _finding(**fields, more=(Witness(text, text, text, text, text, text, text),)),
        _finding(**fields, severity="minor"),
        _finding(**fields, kind="error"),
        version=text,
        started=text,
        targets=(TargetRecord(text, text, text, text, {text: text}),),
        tallies=(Tally(text, text, "relu", text, text, unsupported=1, reasons=(text,)),),
        problems=(text,),
    )


@pytest.fixture(scope="session")
def real_folder(tmp_path_factory):
    """An elementwise op, on a target that compiles and on one that does not."""
    if version("jax") != "0.10.2":
        pytest.skip("it is jax 0.10.2 that is known to lose the negative tail of gelu in float16")
    out = tmp_path_factory.mktemp("real") / "run"
    flags = "--target torch --target jax --op gelu_tanh --dtype float16 --cases 24 --jobs 1"
    subprocess.run([sys.executable, "-m", "layerdiff", "run", *flags.split(), "--out", out], check=True)
    return out


@pytest.fixture
def real_run(real_folder):
    return folder.load(real_folder)
