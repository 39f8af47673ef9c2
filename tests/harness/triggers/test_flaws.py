"""The harm that a flaw of arithmetic would do, which needs no framework."""

import itertools
import math

import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import if_valid
from layerdiff.reports.analysis.trigger_words import in_words
from layerdiff.reports.model.trigger import ALWAYS, Clause, Condition
from layerdiff.triggers import flaws
from layerdiff.triggers.facts import GRADIENTS, OUTPUT, Facts, harm_to

UNIT = Recipe("normal", (0, 1), 1)


def equal(value):
    return Recipe("pick", (value,))


def harm(case, result, flaw):
    (number,) = Facts(case, OPS[case.op].dtype(case))[harm_to(result, flaw)].numbers
    return number


def embedding(count, dy):
    tensors = {"x": TensorSpec((count,), "int64", equal(0)), "weight": TensorSpec((1, 1), "bfloat16", UNIT)}
    return Case("embedding", tensors, {}, ("weight",), (TensorSpec((count, 1), "bfloat16", dy),))


def test_a_running_sum_harms_only_many_terms_of_one_sign():
    cases = embedding(2000, equal(1)), embedding(200, equal(1)), embedding(2000, UNIT)
    assert [harm(case, GRADIENTS, flaws.RUNNING_SUMS) >= 1 for case in cases] == [True, False, False]


@pytest.mark.parametrize(("count", "size", "harmed"), [(8, 100, True), (8, 10, False), (800, 10, True)])
def test_length_and_size_make_up_for_each_other_in_a_sum_that_overflows(count, size, harmed):
    tensors = {name: TensorSpec((count,), "float16", equal(value)) for name, value in (("x", size), ("target", 0))}
    assert (harm(Case("mse_loss", tensors, {}, (), ()), OUTPUT, flaws.LARGE_SUMS) >= 1) == harmed


def test_float32_functions_harm_a_mean_of_ones_even_where_their_roundings_cancel():
    def mean(seed):
        key = TensorSpec((2, 1), "float64", Recipe("normal", (0, 0.01), seed))
        query, value = (TensorSpec((rows, 1), "float64", equal(1)) for rows in (1, 2))
        return Case("scaled_dot_product_attention", {"query": query, "key": key, "value": value}, {}, (), ())

    assert sum(harm(mean(seed), OUTPUT, flaws.FUNCTIONS) >= 1 for seed in range(20)) >= 18


@pytest.mark.parametrize(
    ("keys", "width", "harmful"),
    [(1, 3, set()), (3, 4, {flaws.FUNCTIONS}), (3, 3, {flaws.FUNCTIONS, flaws.CONSTANTS})],
)
def test_float32_does_no_harm_to_attention_over_one_key_nor_in_a_scale_that_it_holds(keys, width, harmful):
    lengths = {"query": 2, "key": keys, "value": keys}
    tensors = {name: TensorSpec((1, n, width), "float64", UNIT.seeded(len(name))) for name, n in lengths.items()}
    case = Case("scaled_dot_product_attention", tensors, {}, (), ())
    assert {flaw for flaw in (flaws.FUNCTIONS, flaws.CONSTANTS) if harm(case, OUTPUT, flaw) >= 1} == harmful


def test_a_case_that_is_too_large_to_try_meets_the_condition_and_an_unknown_flaw_meets_none():
    case = embedding(2_000_000, UNIT)
    facts = Facts(case, "bfloat16")
    assert facts.fit(Condition(harm_to(GRADIENTS, flaws.RUNNING_SUMS), least=1))
    assert not facts.fit(Condition(harm_to(GRADIENTS, "gremlins"), least=1))


def test_harm_in_words():
    fact = harm_to("gradient of bias", flaws.RUNNING_SUMS)
    assert [in_words([Clause((Condition(fact, least=least),), ALWAYS)]) for least in (1.5, 30)] == [
        "16-bit sums would spoil the gradient of bias",
        "16-bit sums would give the gradient of bias an error ≥ 30 times its bound",
    ]


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if not op.chance])
def test_every_formula_runs_with_every_flaw_and_nothing_overflows_on_plain_values(name):
    op = OPS[name]
    signatures = (one for one in itertools.islice(stream(Request(op, "float32"), 0), 6) if isinstance(one, Signature))
    cases = (dress(one, 0, 0) for one in signatures)
    first, second, *_ = filter(None, (if_valid(op, case) for case in cases))
    for filled in (first, second):
        harms = {flaw: flaws.harm(filled, flaw, filled.expectation.want) for flaw in flaws.FLAWS}
        assert all(map(math.isfinite, harms.values()))
        assert harms[flaws.LARGE_SUMS] < 1
