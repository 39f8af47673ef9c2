import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from layerdiff.adapters.binding import taking_all
from layerdiff.adapters.chain import bound
from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.adapters.worker.series import observed
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.parsing.selection import find_op
from layerdiff.search.plan import Planner
from layerdiff.search.record import Record
from layerdiff.search.search import search
from layerdiff.targets.choice import apis
from layerdiff.targets.names import baselines, parse_target
from layerdiff.targets.subject import Subject, twin


@pytest.fixture
def make_case():
    """A case from literal values or recipes, with cotangents of ones unless `dy` is given."""

    def make(op, dtype="float32", *, options=None, dy=None, gradients=True, dtypes=None, **tensors):
        def spec(values, dtype):
            if isinstance(values, TensorSpec):
                return values
            return TensorSpec(np.shape(values), dtype, literal(np.array(values, float)))

        specs = {name: spec(values, (dtypes or {}).get(name, dtype)) for name, values in tensors.items()}
        y, _ = OPS[op].definition.function(**{name: s.values() for name, s in specs.items()}, **(options or {}))
        floats = tuple(name for name, s in specs.items() if "float" in s.dtype and name not in OPS[op].constant)
        wide = dtype if "float" in dtype else "float32"
        cotangent = TensorSpec(np.shape(y), wide, Recipe("pick", (1,))) if dy is None else spec(dy, wide)
        return Case(op, specs, options or {}, floats if gradients else (), (cotangent,) if gradients else ())

    return make


@pytest.fixture(scope="session")
def command():
    return [sys.executable, "-m", "layerdiff"]


@pytest.fixture(scope="session")
def cli_in(tmp_path_factory):
    """cli_in(folder, *arguments, **env) runs the command line in a process of its own.

    That is a fork of launcher.py, so a test of what happens as Python starts needs `command`.
    """
    home = tmp_path_factory.mktemp("launcher")
    own = {"OPENBLAS_NUM_THREADS": "1", "HYPOTHESIS_STORAGE_DIRECTORY": str(home)}  # as the command line sets them
    program = [sys.executable, "-P", Path(__file__).with_name("launcher.py")]
    streams = {name: home / name for name in ("stdout", "stderr")}

    def run(folder, *arguments, **env):
        for path in streams.values():
            path.write_bytes(b"")
        words, env = list(map(str, arguments)), {**os.environ, "COLUMNS": "160", **env}
        asked = json.dumps({"arguments": words, "cwd": folder, "env": env, **streams}, default=str)
        print(asked, file=launcher.stdin, flush=True)
        code = int(launcher.stdout.readline())
        return subprocess.CompletedProcess(words, code, *(path.read_text() for path in streams.values()))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program, env=os.environ | own, text=True, **pipes) as launcher:
        yield run


@pytest.fixture
def cli(cli_in, tmp_path):
    """The command line, in an empty folder."""
    return partial(cli_in, tmp_path)


@pytest.fixture
def planted():
    """planted(adapter, mode, op=binding) gives run(op, dtype), which searches with those bindings for the real ones.

    Like those, one names only the tensors and options that it takes, and a case with any other is unsupported.
    `fault(function, call)` may put another function in the place of a whole call's.
    """

    def plant(adapter, mode, fault=lambda function, call: function, **replaced):
        replaced = {op: taking_all(function) for op, function in replaced.items()}
        bindings = {key: replaced.get(key[0], function) for key, function in load_bindings(adapter).items()}

        def runner(mode):
            driver = load_driver(adapter, mode)
            return lambda call: driver.observe(fault(bound(bindings, call), call), call, refusals=True)

        record = parse_target(f"{adapter}:{mode}")
        twins = tuple(twin(cause, other, runner(other.mode)) for cause, other in baselines(record).items())

        def run(op, dtype, cases, hunted=(), **changes):
            (job,), observe = Planner([find_op(op)], [dtype], 0, cases).share(), runner(mode)
            subject = Subject(record, apis(adapter, op)[0], observe, twins, run_all=partial(observed, observe=observe))
            return search(replace(job, **changes), [Record(job.op, subject, hunted)])

        return run

    return plant
