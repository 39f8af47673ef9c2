"""Julia scripts, run with the real Flux. One process runs them all, each in a module of its own."""

import subprocess
from dataclasses import replace

import pytest

from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.verdict import Mismatch
from layerdiff.parsing.selection import find_op
from layerdiff.repro.attempts import Attempt, Diagnosed
from layerdiff.repro.script import bug_script
from layerdiff.targets.choice import apis
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

OPS = [
    "linear",
    "conv1d",
    "batch_norm",
    "lstm_cell",
    "gather",
    "label_smoothing",
    "dropout",
    "scaled_dot_product_attention",
]
CHAINS = ["selu>avg_pool1d", "linear>maxout>softmax"]


def attempted(flux, name):
    op = find_op(name)
    subject = Subject(parse_target("flux"), apis("flux", name)[0], flux.observe)
    for number, signature in enumerate(stream(Request(op, "float32"), 0)):
        if isinstance(signature, Signature):
            filled = FilledCase(op, dress(signature, 0, number))
            seen = subject.observe(filled)
            if (verdict := verdict_of(filled, seen)).outcome == "agreed" and filled.case.size > 8:
                return filled, Attempt(subject, seen, verdict, ())
    raise AssertionError


def scripts(filled, attempt):
    """Each asserts what holds: the value of each result, and that the other faults are absent."""
    yield bug_script(filled, [attempt])
    for item, want in filled.expectation.want.items():
        if filled.results(attempt.observation).get(item) and want.size and not filled.random:
            index, stage = tuple(n - 1 for n in want.shape), filled.stage(item)
            value = Mismatch("number", stage, True, 0.0, 0.0, item, index, allowed=1e-4 * (1 + abs(want).max()))
            symptoms = ["dtype", "shape", "missing", "unrepeatable", *["changed"] * (not filled.op.links)]
            others = symptoms * (item in (0, "x"))
            for mismatch in (value, *(replace(value, symptom=symptom, want="float32") for symptom in others)):
                yield bug_script(filled, [replace(attempt, faults=(Diagnosed(mismatch, "", ""),))])


@pytest.mark.xdist_group("flux")
def test_a_script_passes_where_flux_is_right(flux, tmp_path):
    texts = [text for name in (*OPS, *CHAINS) for text in scripts(*attempted(flux, name))]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.jl").write_text(text)
    each = 'for file in readdir(); Base.include(Module(), abspath(file)); println("passed"); end'
    done = subprocess.run(["julia", "--startup-file=no", "-e", each], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.count("passed") == len(texts), done.stderr[-3000:]
