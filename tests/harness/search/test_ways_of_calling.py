"""Faults of one way of calling are found, shrunk, given a trigger and replayed from their ids."""

import itertools
from dataclasses import replace
from functools import partial
from random import Random

import pytest

import layerdiff
from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.model import ids
from layerdiff.cases.model.ways import Way
from layerdiff.reports.analysis.defects import defects
from layerdiff.repro.attempts import try_on
from layerdiff.repro.load import load_case
from layerdiff.repro.script import bug_script
from layerdiff.search.ways import sample_among
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
QUICK = {"skipped": ("jvp", "second_order", "long", "empty", "high_rank"), "heavy": False, "partners": ()}


def under_vmap(wrong):
    """tanh, but twice as large if `wrong(axis, slices)`."""

    def tanh(x):
        functorch = torch._C._functorch
        x = functorch.get_unwrapped(given) if functorch.is_gradtrackingtensor(given := x) else x
        if functorch.is_batchedtensor(x):
            axis = functorch.maybe_get_bdim(x)
            return given.tanh() * (2 if wrong(axis, functorch.get_unwrapped(x).shape[axis]) else 1)
        return given.tanh()

    return tanh


@pytest.mark.parametrize(
    ("wrong", "details", "words"),
    [
        (lambda axis, slices: slices > 256, {"slices": 257}, "mapped length ≥ 257"),
        (lambda axis, slices: axis == 1, None, "mapped along axis"),
    ],
    ids=["length", "axis"],
)
def test_a_map_is_shrunk_to_what_its_fault_needs(planted, wrong, details, words):
    found = planted("torch", "eager", tanh=under_vmap(wrong))("tanh", "float32", 100, **QUICK).findings
    (defect,) = (one for one in defects(found) if one.severity == "major")
    assert defect.cause == "vmap"
    assert details in (None, Way.of(ids.decode(defect.case).way).details)
    assert words in defect.trigger.words


def test_a_strided_out_of_torch_is_found_with_a_trigger_and_a_script_that_fails(planted):
    if not torch.__version__.startswith("2.13."):
        pytest.skip("torch 2.13's avg_pool3d takes out to be contiguous")
    found = planted("torch", "eager")("avg_pool3d", "float32", 60, **QUICK).findings
    (defect,) = (one for one in defects(found) if one.cause == "out argument")
    assert "called with out=, out is " in defect.trigger.words
    filled, api = load_case(defect.case), "torch.nn.functional.avg_pool3d"
    run = partial(load_driver("torch", "eager").observe, load_bindings("torch")["avg_pool3d", api], refusals=True)
    script = bug_script(filled, try_on(filled, [Subject(parse_target("torch"), api, run)]))
    with pytest.raises(AssertionError):
        exec(script, {})
    exec(script.replace("out=out", "out=(out := out.contiguous())"), {})


def test_a_users_out_is_used_and_its_finding_replays():
    def tanh(x, out=None):
        return torch.tanh(x, out=None if out is None else out.contiguous())

    (finding, *_) = layerdiff.check(tanh, "tanh", framework="torch", dtypes=["float32"], cases=60).findings
    assert finding.cause == "out argument"
    assert not layerdiff.check(tanh, "tanh", framework="torch", case=finding.case)
    assert layerdiff.check(tanh, "tanh", framework="torch", dtypes=["float32"], cases=60, contiguous=True)


@pytest.mark.parametrize(
    "way",
    ["vmap slices=0", "vmap slices=many", "vmap layout=sliced", "out layout=broadcast", "out axis=1", "vmap to=1"],
)
def test_an_id_with_a_way_that_cannot_be_is_refused(make_case, way):
    case = make_case("tanh", x=[1.0])
    assert ids.decode(ids.encode(replace(case, way="vmap_all axis=-1 slices=9"))).way == "vmap_all axis=-1 slices=9"
    with pytest.raises(ids.CaseIdError, match="does not hold a valid case"):
        ids.decode(ids.encode(replace(case, way=way)))


def test_a_long_map_takes_one_sample_that_a_compiler_cannot_simplify():
    few = list(itertools.islice(stream(Request(OPS["linear"], "float32"), 0), 60))
    chosen = [sample_among(few, Random(seed)) for seed in range(20)]
    assert all(len(one.slots[0].shape) == 1 and 1 not in one.slots[1].shape for one in chosen)
    assert sum(len(one.slots) == 2 for one in chosen) > 10
