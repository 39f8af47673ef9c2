"""What is drawn is valid, and depends on the request and the seed alone."""

import itertools
import os
import random
import subprocess
import sys

import hypothesis
import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import cases, stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.case import LAYOUTS, PLACEMENTS
from layerdiff.cases.model.dtypes import PRECISIONS

PRINT_IDS = """
import itertools, sys
if sys.argv[1] == "with literals":
    import literals
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.model.ids import encode
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress

many = Narrowing(options={"alpha": [n / 7 for n in range(1, 600)]})  # Hypothesis treats 100 or more choices apart
requests = [(Request(OPS["elu"], "float32", "small", many), 240)]  # and only a few in a hundred take a literal
requests += [(Request(OPS["conv2d"], "float16", "simd"), 12), (Request(OPS["softmax"], "float16", "long"), 24)]
for request, count in requests:
    for turn, signature in enumerate(itertools.islice(stream(request, 1), count)):
        print(encode(dress(signature, turn, turn)) if isinstance(signature, Signature) else "discarded")
"""


def assert_valid(op, case):
    y, pullback = op.definition.function(**{name: spec.values() for name, spec in case.tensors.items()}, **case.options)
    outputs = y if isinstance(y, tuple) else (y,)
    inert = op.outputs if op.discrete else (*op.state, *op.positions)
    want = [None if name in inert else np.shape(x) for name, x in zip(op.outputs, outputs, strict=True)]
    assert [spec and spec.shape for spec in case.cotangents] == want
    dy = tuple(spec and spec.values() for spec in case.cotangents)
    gradients = dict(zip(op.definition.tensors, pullback(dy if isinstance(y, tuple) else dy[0]), strict=True))
    assert all(gradients[name] is not None and name not in op.constant for name in case.differentiate)
    assert list(case.tensors) == [name for name in op.definition.tensors if name in case.tensors]
    assert all(value != op.definition.options[name] for name, value in case.options.items())
    assert op.admits(case)
    assert all(len(spec.shape) >= LAYOUTS[spec.layout] for spec in case.specs)


def test_every_drawn_case_is_valid_for_the_reference(op, corpus):
    for case in corpus(op.name):
        assert_valid(op, case)
    assert len(corpus(op.name, "small")) >= 30, "the declaration discards too many of its own choices"


@pytest.mark.parametrize("op", [OPS["relu"], OPS["conv2d"], OPS["lstm"]], ids=lambda op: op.name)
def test_the_strategy_for_hypothesis_tests_gives_valid_cases(op):
    @hypothesis.settings(
        max_examples=4, database=None, derandomize=True, deadline=None, suppress_health_check=hypothesis.HealthCheck
    )
    @hypothesis.given(cases(Request(op, "bfloat16")))
    def check(case):
        assert (case.op, op.dtype(case)) == (op.name, "bfloat16")
        assert_valid(op, case)

    check()


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_values_are_rounded_before_a_framework_sees_them(drawn, dtype):
    precision = PRECISIONS[dtype]
    for turn, signature in enumerate(drawn(Request(OPS["linear"], dtype), 24)):
        for spec in dress(signature, turn, turn).specs:
            x = spec.values().astype(np.float64)
            significands = np.ldexp(np.frexp(x[np.isfinite(x)])[0], precision.digits)
            assert (spec.dtype, x.shape) == (dtype, spec.shape)
            assert (significands == np.rint(significands)).all()


def test_a_stream_depends_on_its_seed_and_not_on_what_else_is_drawn():
    request = Request(OPS["conv2d"], "float32")

    def first(seed, between=lambda: None):
        return [(repr(signature), between())[0] for signature in itertools.islice(stream(request, seed), 30)]

    other = stream(Request(OPS["lstm"], "float16"), 5)
    alone = first(5)
    assert first(5, between=lambda: (next(other), random.random(), np.random.random())) == alone
    assert first(6) != alone
    assert len(set(alone)) > 24  # later batches do not repeat the first


def test_a_stream_leaves_the_global_generators_alone(drawn):
    before = random.getstate(), repr(np.random.get_state())
    drawn(Request(OPS["relu"], "float32"), 1)
    assert (random.getstate(), repr(np.random.get_state())) == before


def test_a_stream_ignores_imported_literals_and_the_hash_seed(tmp_path):
    numbers = [*range(0, 700, 3), *range(700, 70_000, 970), 0.25, 1e-3]  # Hypothesis skips a module of over 1024
    (tmp_path / "literals.py").write_text("".join(f"N{i} = {n}\n" for i, n in enumerate(numbers)))

    def ids(how, hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        command = [sys.executable, "-c", PRINT_IDS, how]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    plain = ids("plain", "1")
    assert len(set(plain)) > 250
    assert ids("with literals", "2") == plain


def test_every_placement_is_drawn_if_asked_for(drawn):
    assert {s.placement for s in drawn(Request(OPS["relu"], "float32", placed=True), 12)} == set(PLACEMENTS)
    assert {s.placement for s in drawn(Request(OPS["relu"], "float32"), 12)} == {"first"}
