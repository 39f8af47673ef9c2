from dataclasses import replace

import pytest

from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import ROTATION, THEMES, non_finite, offset
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.plan import Planner
from layerdiff.search.theme_order import ThemeOrder
from layerdiff.targets.subject import Subject

OFFSET, NON_FINITE = THEMES.index(offset), THEMES.index(non_finite)  # the turns of two themes


@pytest.fixture
def turns():
    return ThemeOrder(next(stream(Request(OPS["tanh"], "float32"), 0)), first=0, planned=4)


def test_a_theme_that_only_failed_does_not_come_again(turns):
    assert len(turns.cases(100)) == ROTATION
    turns.passed(OFFSET, 0.0)
    turns.passed(NON_FINITE, 0.0)
    turns.failed(OFFSET)
    later = turns.cases(80).values()
    assert len(later) == 80
    assert all(case.specs[0].recipe.sprinkle for case in later)


def test_a_theme_near_its_bound_comes_more_often(turns):
    turns.cases(ROTATION)
    turns.passed(OFFSET, 1.0)
    turns.passed(NON_FINITE, 0.0)
    assert 0.7 < sum(not case.specs[0].recipe.sprinkle for case in turns.cases(500).values()) / 500 < 0.9


def test_eager_jax_gets_many_values_for_each_shape():
    compiles = {name: Subject(TargetRecord("t", name, "cpu", "eager"), "", None).compiles for name in ADAPTERS}
    assert {name for name in compiles if compiles[name]} == {"jax", "keras-jax", "flux"}


def test_only_a_budget_with_time_to_spare_adds_cases_and_only_to_small_signatures(turns):
    (job,) = Planner([OPS["tanh"]], ["float32"], 0, 200).share()
    small = turns.cases(1)[0]
    large = small.map(lambda spec: replace(spec, shape=(50_000,)))
    eager, compiled = (Subject(TargetRecord("t", "torch", "cpu", mode), "", None) for mode in ("eager", "compiled"))
    ample = replace(job, leisure=10)
    assert 0 == job.spare(small, eager, 0) == ample.spare(large, eager, 0) < ample.spare(small, eager, 0)
    assert 0 == ample.spare(small, eager, 1) < ample.spare(small, compiled, 1)
    short = replace(ample, leisure=ample.leisure / 2)
    assert replace(short, cases=25).spare(small, eager, 0) < short.spare(small, eager, 0) / 2
