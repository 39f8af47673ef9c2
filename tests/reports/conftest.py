import math
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.run import Comparison, Run, Tally, TargetRecord
from layerdiff.reports.model.whole_model import AUDIT, COMPARISON, LayerRow, ModelRecord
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


def _layer_finding(layer, **changes):
    finding = _finding(case=f"layerdiff.check(model.get_submodule({layer!r}))", **changes)
    return replace(finding, id=f"{finding.id}-{layer}", layer=layer)


def _model_run(rows, findings=(), task=AUDIT, **changes):
    summary = ("float16\n  Keep these in float32:\n    h.1.act\n    h.2.act", "All else agrees.")
    record = ModelRecord(
        **{"task": task, "name": "Net", "verdict": "Net has a fault", "summary": summary, **changes}, layers=tuple(rows)
    )
    return _run(*findings, ops=(), tallies=(), cases_per_op=0, model=record)


def _audit(blocks=3):
    """Each block has a norm, an activation and a step of its own. From the second on, one gradient overflows."""
    findings = {f"h.{block}.act": _layer_finding(f"h.{block}.act") for block in range(1, blocks)}
    steps = ((".norm", "layer_norm"), (".act", "gelu_tanh"), ("", "add"))
    calls = [
        ("", "mul"),
        *((f"h.{block}{part}", op) for block in range(blocks) for part, op in steps),
        ("drop", "dropout"),
    ]
    rows = []
    for dtype, rounding in (("float16", 2e-4), ("bfloat16", 2e-3)):
        for stage in ("forward", "gradient"):
            for depth, (layer, op) in enumerate(calls):
                row = LayerRow(
                    layer, op, dtype, stage, rounding * (depth > 0), rounding * depth, 100.0 + depth, "agreed", depth
                )
                if layer == "drop":
                    row = replace(row, own_error=None, headroom=math.inf, status="not judged", note="it is random")
                elif (dtype, stage) == ("float16", "gradient") and layer in findings:
                    limit = {
                        "headroom": 0.9999,
                        "defect_headroom": 0.9999,
                        "limit": "the NaN from 148",
                        "largest": 149.0,
                    }
                    row = replace(row, own_error=math.nan, status="major", finding=findings[layer].id, **limit)
                rows.append(replace(row, module="Part", shapes="(1, 8) -> (1, 8)", held_to="the reference"))
    return _model_run(rows, findings.values())


@pytest.fixture
def make_audit():
    return _audit


@pytest.fixture
def make_model_run():
    return _model_run


@pytest.fixture
def comparison():
    """The norm differs first, and the head on its own account."""
    where = {"dtype": "float32", "stage": "forward", "kind": "value", "got": 2.0}
    norm = _layer_finding("norm", op="layer_norm", cause="convention", message="the port has eps = 0.001", **where)
    head = _layer_finding("head", op="linear", cause="wrong formula", message="the weight is transposed", **where)
    rows = [
        LayerRow("embed", "embedding", "float32", "forward", 0.0, 0.0, None, "agreed", 0, partner="Embed_0"),
        LayerRow("", "mul", "float32", "forward", None, None, None, "fused", 1),
        LayerRow(
            "norm",
            "layer_norm",
            "float32",
            "forward",
            0.01,
            0.01,
            None,
            "major",
            2,
            partner="LayerNorm_0",
            finding=norm.id,
        ),
        LayerRow(
            "head", "linear", "float32", "forward", 1.4, 1.4, None, "major", 3, partner="Dense_0", finding=head.id
        ),
    ]
    return _model_run(rows, (norm, head), COMPARISON, port="FlaxNet")


@pytest.fixture
def hostile_model(hostile_run):
    """That markup in every field of a model, and names that mean something to a script or to the tree."""
    finding = hostile_run.findings[0]
    text = finding.message
    words = dict.fromkeys(("module", "shapes", "held_to", "limit", "partner", "note"), text)
    rows = [LayerRow(text, text, text, text, math.inf, math.nan, 0.0, "major", 0, finding=finding.id, **words)]
    names = ("__proto__.constructor", "</script><b>x</b>", "a..b.", ".a", "a@1,2&open=all#")
    rows += [LayerRow(name, "op", text, text, 0.0, None, math.nan, text, depth) for depth, name in enumerate(names, 1)]
    summary = (text, f"{text}\n  {text}\n    {text}")
    record = ModelRecord(COMPARISON, text, text, summary, tuple(rows), text)
    return replace(hostile_run, tallies=(), findings=(replace(finding, layer=text),), model=record)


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
