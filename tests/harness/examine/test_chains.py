"""Chains of ops: how they are drawn, judged, shrunk to the fewest links, and written as scripts."""

import itertools

import numpy as np
import pytest

import layerdiff
from layerdiff import reference
from layerdiff.adapters.chain import bound
from layerdiff.adapters.discovery.registry import ADAPTERS, load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.chain_choice import drawn_chains
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model import ids
from layerdiff.errors import UsageError
from layerdiff.judge.filled_case import FilledCase
from layerdiff.parsing.selection import find_op
from layerdiff.repro.attempts import try_on
from layerdiff.repro.load import load_case
from layerdiff.repro.script import bug_script
from layerdiff.run.scope import scope
from layerdiff.targets.choice import apis
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def filled_cases(name, dtype="float32"):
    op = find_op(name)
    signatures = (s for s in stream(Request(op, dtype), 0) if isinstance(s, Signature))
    return (FilledCase(op, dress(signature, 0, seed)) for seed, signature in enumerate(signatures))


def majors(result):
    return [finding for finding in result.findings if finding.severity == "major"]


def test_the_reference_of_a_chain_is_its_links_in_a_row():
    rng = np.random.default_rng(0)
    x, weight, gain, dy = (rng.normal(size=shape) for shape in ((2, 3), (4, 3), (4,), (2, 4)))
    y, pullback = find_op("linear>rms_norm").definition.function(x=x, weight_1=weight, weight_2=gain, eps_2=0.1)
    middle, first = reference.linear(x, weight)
    want, second = reference.rms_norm(middle, weight=gain, eps=0.1)
    dmiddle, *own = second(dy)
    np.testing.assert_equal((y, pullback(dy)[:4]), (want, (*first(dmiddle), own[0])))


def test_drawn_chains_have_two_to_four_ops_and_valid_cases_with_ids_that_a_shell_leaves_alone():
    chains = drawn_chains(list(OPS.values()), 9, seed=3)
    assert {len(op.links) for op in chains} == {2, 3, 4}
    for op in chains:
        case = next(filled_cases(op.name)).case
        assert ">" not in ids.encode(case)
        assert load_case(ids.encode(case)).case == case


def test_chains_are_drawn_only_when_asked_for_or_when_no_op_is_named():
    assert not any(op.links for op in scope(["relu", "linear"], None, None).ops)
    drawn = [op for op in scope(["relu", "linear", "Chain"], None, None).ops if op.family == "chain"]
    assert {link.name for op in drawn for link in op.links} == {"relu", "linear"}
    assert [op.name for op in scope(["Selu > max_pool2d"], None, None).ops] == ["selu>max_pool2d"]


@pytest.mark.parametrize(
    ("name", "problem"),
    [("relu>dropout", "is random"), ("relu>slu", "did you mean"), ("relu>" * 4 + "relu", "at most 4"), ("relu>", "")],
)
def test_a_bad_chain_is_refused(name, problem):
    with pytest.raises(UsageError, match=problem or "unknown op"):
        find_op(name)


def test_rounding_that_flips_a_relu_or_a_winner_is_no_finding(planted):
    result = planted("torch", "eager")("layer_norm>relu>max_pool1d", "bfloat16", cases=60)
    assert not majors(result)
    assert sum(tally.agreed for tally in result.tallies) > 15


def test_a_fault_of_two_links_together_shrinks_to_those(planted):
    def badly_fused(function, call):
        return (lambda *tensors, **options: function(*tensors, **options) * 1.5) if "tanh>silu" in call.op else function

    result = planted("torch", "eager", badly_fused)("linear>tanh>silu>softplus", "float32", cases=12)
    assert {(finding.op, finding.kind) for finding in majors(result)} == {("tanh>silu", "value")}
    assert ids.decode(majors(result)[0].case).tensors["x"].size == 1


def test_one_links_fault_is_reported_under_its_op_unless_that_has_jobs_of_its_own(planted):
    run = planted("torch", "eager", tanh=lambda x: 1.5 * x.tanh())
    assert {finding.op for finding in majors(run("linear>tanh>silu", "float32", cases=12))} == {"tanh"}
    assert not majors(run("linear>tanh>silu", "float32", cases=12, hunted={"tanh"}))


def test_a_fused_kernel_is_checked_as_a_chain():
    def sound(x, weight_1, bias_1=None):
        return F.linear(x, weight_1, bias_1).clamp(min=0)  # its slope at 0 is 1, unlike the reference's

    def faulty(x, weight_1, bias_1):
        return F.linear(x, weight_1).relu() + bias_1

    given = {"op": "linear>relu", "framework": "torch", "dtypes": "float32", "cases": 80}
    assert layerdiff.check(sound, **given).agreed > 40
    assert layerdiff.check(sound, **given)
    assert {finding.op for finding in majors(layerdiff.check(faulty, **given))} == {"linear>relu"}


@pytest.mark.parametrize("adapter", ["torch", "jax", "tensorflow", "mlx", "onnxruntime"])
def test_a_chain_has_a_script(adapter):
    name = "conv2d>relu>avg_pool2d>layer_norm"
    driver, bindings = load_driver(adapter, ADAPTERS[adapter].modes[0]), load_bindings(adapter)
    subject = Subject(
        parse_target(adapter), apis(adapter, name)[0], lambda call: driver.observe(bound(bindings, call), call)
    )
    plain = itertools.islice(filled_cases(name), 150)
    filled = next(filled for filled in plain if subject.observe(filled).status == "ok")
    variables = {}
    exec(bug_script(filled, try_on(filled, [subject])), variables)
    assert abs(variables["got"] - variables["want"]) <= variables["allowed"] < 0.1
