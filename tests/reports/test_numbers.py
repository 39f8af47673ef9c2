"""The numbers that a run stores for its page, against calculations that share nothing with them."""

import json
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from layerdiff.adapters.discovery.registry import load_driver, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import literal
from layerdiff.explain.scene import Scene
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.reports.analysis.combine import combined
from layerdiff.reports.html.page_numbers import curve_middles, quantiles
from layerdiff.reports.model.exhibit import key_of
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.run import ApiConvention
from layerdiff.reports.store.merge import StoredRun, merge
from layerdiff.repro import exhibits
from layerdiff.repro.load import load_case
from layerdiff.run import illustration
from layerdiff.search import accuracy
from layerdiff.targets.conventions import stored_conventions
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

pytestmark = pytest.mark.xdist_group("report")


def subject(function, name="torch", mode="eager", shapes=None):
    """Eager torch, whatever mode it is said to have."""
    driver = load_driver("torch", "eager")

    def run(call):
        if shapes is not None:
            shapes.append(call.tensors["x"].values.shape)
        return driver.observe(function, call)

    return Subject(replace(parse_target("torch"), name=name, mode=mode), "tanh", run)


def off_above_one(x):
    return torch.tanh(x) + 0.25 * (x > 1)


def gelu_tanh(x):
    inner = 2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return x / (1 + math.exp(-inner))


def test_each_witness_has_every_targets_answer_and_a_script(real_run):
    keys = {key_of(finding, witness) for finding in real_run.findings for witness in finding.causes}
    assert {exhibit.key for exhibit in real_run.exhibits} == keys != set()
    for exhibit in real_run.exhibits:
        assert exhibit.replies[0].target == exhibit.target
        assert {reply.target for reply in exhibit.replies if reply.outcome != "not asked"} == {"torch", "jax"}
        assert exhibit.case in exhibit.script
        compile(exhibit.script, "script", "exec")


def test_a_run_stores_the_conventions_of_its_own_targets():
    stored = stored_conventions([OPS["layer_norm"]], [parse_target("jax"), parse_target("jax:eager")])
    assert [one.api for one in stored] == list(routes("jax")["layer_norm"])
    assert {(one.adapter, one.defaults) for one in stored} == {("jax", ("eps = 1e-06 (ours: 1e-05)",))}


def test_an_exhibit_has_the_true_value_and_the_errors_in_ulps(real_run):
    tails = [e for e in real_run.exhibits if (e.api, e.stage, e.symptom) == ("jax.nn.gelu", "forward", "wrong number")]
    exhibit, at = tails[0], tails[0].focus
    x = load_case(exhibit.case).inputs.stored["x"][tuple(json.loads(exhibit.indices[at]))]
    want, ours, theirs = gelu_tanh(float(x)), *exhibit.replies
    assert float(exhibit.want[at]) == pytest.approx(want, rel=1e-5)
    assert float(np.float16(theirs.values[at])) == torch.nn.functional.gelu(torch.tensor(x), approximate="tanh").item()
    error = abs(float(np.float16(ours.values[at])) - want) / float(np.spacing(np.float16(abs(want))))
    assert ours.ulps[at] == pytest.approx(error, rel=0.01)
    assert theirs.ulps[at] < exhibit.allowed[at] < ours.ulps[at]
    assert (at in ours.wrong, theirs.wrong) == (True, ())


def test_only_the_wrong_elements_are_marked():
    exhibit = exhibited([0.5] * 9 + [2, -2, 3, 4, 5, 6], subject(torch.tanh, "sound"))
    assert exhibit.indices == ("[0]", "[1]", "[9]", "[11]", "[12]", "[14]")
    assert [(reply.wrong, reply.wrong_in_all) for reply in exhibit.replies] == [((2, 3, 4, 5), 5), ((), 0)]


@pytest.mark.parametrize(
    ("adapter", "allowance", "leads", "outcome"),
    [
        ("jax", 0, False, "not asked"),
        ("jax", 1, False, "agreed"),
        ("jax", 0, True, "agreed"),
        ("torch", 1, False, "not asked"),
        ("torch", 0, True, "agreed"),
    ],
)
def test_a_target_that_compiles_is_asked_within_its_allowance_or_for_a_defect(adapter, allowance, leads, outcome):
    dear = subject(torch.tanh, "dear")
    dear = replace(dear, target=replace(dear.target, adapter=adapter, mode="compiled"))
    assert exhibited([2.0], dear, allowance, leads=leads).replies[1].outcome == outcome


def test_each_major_defect_is_shown_to_every_target_even_in_a_glance(make_finding):
    faulty, dear = subject(off_above_one), subject(torch.tanh, "dear")
    dear = replace(dear, target=replace(dear.target, adapter="jax", mode="compiled"))
    scenes, findings = {}, []
    for size, cause in enumerate(["overflow", "overflow", "masking"], 1):
        where = {"target": "torch", "api": "tanh", "stage": "forward", "dtype": f"float{size}"}
        findings.append(make_finding(**where, cause=cause, case="c" * size))
        scene = replace(scene_of(faulty, filled_with([2.0] * size)), witness=findings[-1].causes[0])
        scenes[scene.key] = scene
    panel = illustration.panel(SimpleNamespace(quick=False, glance=True), 100, lambda _: [faulty, dear])
    shown = illustration.exhibited(SimpleNamespace(findings=findings), scenes, (), panel)
    assert [exhibit.replies[1].outcome for exhibit in shown] == ["agreed", "not asked", "agreed"]


def test_one_value_gets_one_verdict_against_the_bound_that_is_shown():
    """1 - tanh(x)² loses digits by degrees. A target that loses few passes, and shares those with one that fails."""
    x = np.array([3.3, 3.5, 3.7, 3.9, 7.0, 8.0])
    spec = TensorSpec(x.shape, "float32", literal(x))
    filled = FilledCase(OPS["tanh"], Case("tanh", {"x": spec}, {}, ("x",), (replace(spec, recipe=literal(x * 0 + 1)),)))
    mended = subject(lambda x: torch.where(x > 4, torch.tanh(x.double()).to(x.dtype), torch.tanh(x)), "mended")
    scene = scene_of(lossy := subject(torch.tanh), filled)
    exhibit = next(exhibits.Panel(lambda _: [lossy, mended], 0, 0).exhibits({scene.key: scene}))
    ours, theirs = exhibit.replies
    assert (scene.mismatch.symptom, theirs.outcome, theirs.wrong) == (Symptom.LOST_DIGITS, "agreed", ())
    shared = [place for place in range(6) if ours.values[place] == theirs.values[place]]
    assert any(ours.ulps[place] > exhibit.allowed[place] / exhibit.leeway for place in shared)
    assert list(ours.wrong) == [place for place in range(6) if ours.ulps[place] > exhibit.allowed[place]] != []
    assert set(shared).isdisjoint(ours.wrong)


def test_a_witness_that_has_no_numbers_still_holds_the_others_to_one_bound():
    raising, others = subject(lambda x: x.no_such), [subject(off_above_one, "off"), subject(torch.tanh, "sound")]
    scene = scene_of(raising, filled_with([0.5, 2.0]))
    exhibit = next(exhibits.Panel(lambda _: others, 0, 0).exhibits({scene.key: scene}))
    assert ([reply.wrong for reply in exhibit.replies], exhibit.focus) == ([(), (1,), ()], None)
    assert exhibit.replies[2].ulps[1] < exhibit.allowed[1] < exhibit.replies[1].ulps[1]
    assert exhibit.units == tuple(np.spacing(np.tanh(np.float32([0.5, 2.0]))))


def filled_with(x):
    spec = TensorSpec((len(x),), "float32", literal(np.array(x, float)))
    return FilledCase(OPS["tanh"], Case("tanh", {"x": spec}, {}, (), ()))


def scene_of(faulty, filled):
    seen = faulty.observe(filled)
    (mismatch,) = verdict_of(filled, seen).mismatches
    return Scene(faulty, filled, seen, mismatch, Witness("", "case", 0.0, 0.0, ""))


def exhibited(x, other, allowance=0, leads=False):
    scene = scene_of(faulty := subject(off_above_one), filled_with(x))
    panel = exhibits.Panel(lambda _: [faulty, other], allowance, 0)
    return next(panel.exhibits({scene.key: scene}, [scene.key] * leads))


def test_a_curve_shows_where_the_error_is_whatever_shape_it_is_measured_in():
    whole, pieces, shapes = accuracy.Accuracy(), accuracy.Accuracy(roomiest=(3, 11)), []
    pairs = [(subject(off_above_one), whole), (subject(off_above_one, mode="compiled", shapes=shapes), pieces)]
    accuracy.sweep(OPS["tanh"], "float16", pairs)
    assert (pieces.curves, set(shapes)) == (whole.curves, {(3, 11)})
    for x, error in zip(curve_middles(), map(float, whole.curves["float16"]["forward"].split()), strict=True):
        assert 250 <= error <= 520 if x > 1 else error <= 0.51  # the last place is 2**-11 below 1, and 2**-10 at it


def test_nan_is_infinitely_wrong_and_no_answer_is_a_gap():
    measured = accuracy.Accuracy()
    accuracy.sweep(OPS["log1mexp"], "float32", [(subject(lambda x: x * math.nan), measured)])
    assert measured.curves["float32"]["forward"].split() == ["-"] * 56 + ["inf"] * 56


def test_the_spread_is_in_ulps_of_the_largest_result_and_samples_a_long_job():
    measured, coarse = accuracy.Accuracy(), subject(lambda x: torch.tanh(x) + 3 * 2**-24)
    for x in [[0.0, 0.75]] * (accuracy.ALWAYS + 70) + [[1e30]] * accuracy.THEN_EVERY:
        filled = filled_with(x)
        measured.add(filled, coarse.observe(filled))
    spread = quantiles(measured.spread("float32")["forward"])
    assert spread["cases"] == accuracy.ALWAYS + 10
    assert 3 <= spread["low"] == spread["worst"] <= 4  # the last place of tanh(0.75) is 2**-24


def test_the_numbers_survive_merging(real_run):
    real_run = replace(real_run, conventions=(ApiConvention("gelu_tanh", "api", "jax"),))
    other = replace(real_run, seconds=0.0)
    whole = merge([StoredRun(Path("a"), real_run), StoredRun(Path("b"), other)])
    assert {e.key for e in whole.exhibits} == {key_of(f, w) for f in whole.findings for w in f.causes}
    assert {reply.target for e in whole.exhibits for reply in e.replies} == {"torch@a", "jax@a", "torch@b", "jax@b"}
    assert (whole.conventions, whole.families) == (real_run.conventions, real_run.families)
    twice = combined(real_run, [real_run, other])
    assert twice.exhibits == real_run.exhibits
    once, doubled = (next(tally for tally in run.tallies if tally.curves) for run in (real_run, twice))
    assert doubled.spread["forward"] == {edge: 2 * count for edge, count in once.spread["forward"].items()}
    assert doubled.curves == once.curves
