"""Graphs: their reference and wiring, how they are drawn, and how a failure is blamed, cut down and written out."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.chain import bound
from layerdiff.adapters.discovery.registry import ADAPTERS, load_bindings, load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.chain_choice import drawn_graphs
from layerdiff.cases.generate.chain_patterns import PATTERNS
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model import ids
from layerdiff.deadline import Stopped
from layerdiff.errors import UsageError
from layerdiff.judge.filled_case import FilledCase
from layerdiff.parsing.selection import find_op
from layerdiff.reports.model.causes import Cause
from layerdiff.repro.attempts import try_on
from layerdiff.repro.load import checked
from layerdiff.repro.script import bug_script
from layerdiff.run.scope import scope
from layerdiff.search.record import Record
from layerdiff.targets.choice import apis
from layerdiff.targets.names import parse_target
from layerdiff.targets.subject import Subject, twin

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")

ATTENTION = "batched_matmul>rescale>softmax>batched_matmul"
GATED = "linear>silu>linear>multiply"
NEAR_MISS = Narrowing(options={"dim_3": [-2]}, shapes=[{"x": (2, 2, 3, 4)}])


def signatures(name, count, narrowing=None):
    drawn = itertools.islice(stream(Request(find_op(name), "float32", "small", narrowing or Narrowing()), 0), count)
    return [signature for signature in drawn if isinstance(signature, Signature)]


def majors(result):
    return [finding for finding in result.findings if finding.severity == "major"]


def test_the_reference_adds_up_the_gradients_of_a_value_that_two_links_read():
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=(3, 3)) for name in ("x", "weight_1", "weight_3")}
    y, pullback = find_op(f"{GATED}>add").definition.function(**arrays, x_from_3=0, other_from_4=2, alpha_5=2)
    x, gate, up = (torch.tensor(array, requires_grad=True) for array in arrays.values())
    want, dy = torch.nn.functional.silu(x @ gate.T) * (x @ up.T) + 2 * x, rng.normal(size=(3, 3))
    gradients = [gradient for gradient in pullback(dy) if gradient is not None]
    np.testing.assert_allclose(y, want.detach())
    np.testing.assert_allclose(gradients, torch.stack(torch.autograd.grad(want, (x, gate, up), torch.tensor(dy))))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_most_signatures_of_a_pattern_are_valid_and_their_ids_replay(pattern):
    name = ">".join(place.ops[0] for place in PATTERNS[pattern])
    drawn = signatures(name, 12)
    assert len(drawn) >= 8
    for signature in drawn:
        case = dress(signature, 0, 0)
        assert checked(find_op(name), ids.decode(ids.encode(case))).case == case
        assert signature.with_choices(signature.choices) == signature


def test_attention_is_drawn_as_it_is_fused_and_with_each_kind_of_near_miss():
    def kind(signature):
        options, rank = signature.options, len(signature.slots[0].shape)
        shaped = [name for name in options if name.startswith("transpose")] == ["transpose_other_1"]
        return shaped, options.get("dim_3", -1) % rank == rank - 1

    assert {(True, True), (True, False), (False, True)} <= set(map(kind, signatures(ATTENTION, 36)))


def test_a_chain_brings_the_patterns_of_its_ops_and_a_run_can_be_named_by_its_own_ops():
    names = [op.name for op in scope(["batched_matmul>softmax>batched_matmul"], None, None).ops]
    assert ATTENTION in names[1:]
    names = [op.name for op in scope(["linear", "relu", "chain", "graph"], None, None).ops]
    assert [op.name for op in scope(names, None, None).ops] == names


def test_drawn_graphs_keep_to_the_ops_of_the_run():
    graphs = drawn_graphs([OPS["linear"], OPS["gelu"]], 6, seed=1)
    assert len(graphs) == 6
    assert {link.name for op in graphs for link in op.links if link.family != "wiring"} == {"linear", "gelu"}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"x_from_3": 3}, "x_from_3 is 3"),
        ({"other_from_4": "x"}, "other_from_4 is 'x'"),
        ({"x_from_3": 0}, "no link reads the result of link 2"),
    ],
)
def test_bad_wiring_is_refused(options, problem):
    case = dress(signatures(GATED, 12)[0], 0, 0)
    with pytest.raises(UsageError, match=problem):
        checked(find_op(GATED), replace(case, options=options))


def test_a_fault_of_the_fusion_is_reported_under_the_links_that_it_needs(planted):
    def ignores_the_axis(function, call):
        if "rescale>softmax" not in call.op:
            return function
        return lambda *tensors, **options: function(
            *tensors, **{k: -1 if "dim" in k else v for k, v in options.items()}
        )

    result = planted("torch", "eager", ignores_the_axis)(ATTENTION, "float32", cases=4, narrowing=NEAR_MISS)
    assert {finding.op for finding in majors(result)} == {"rescale>softmax"}
    assert all(ids.decode(finding.case).tensors["x"].size <= 8 for finding in majors(result))


def test_a_failure_stands_if_the_run_ends_while_its_links_compile():
    driver, bindings = load_driver("torch", "eager"), load_bindings("torch")

    def eager(call):
        return driver.observe(bound(bindings, call), call)

    def compiled(call):
        if call.op != ATTENTION:
            raise Stopped
        return eager(replace(call, options={**call.options, "dim_3": -1}))

    baseline = twin(Cause.MODE, parse_target("torch"), eager)
    subject = Subject(parse_target("torch:compiled"), apis("torch", ATTENTION)[0], compiled, (baseline,))
    record, signature = Record(find_op(ATTENTION), subject), signatures(ATTENTION, 12, NEAR_MISS)[0]
    assert record.examine(FilledCase(record.op, dress(signature, 0, 0)), None).major
    assert record.failures.confirmed


def test_a_branch_is_kept_while_the_fault_needs_it(planted):
    def badly_fused(function, call):
        branches = any(name.startswith("x_from") and value is not None for name, value in call.options.items())
        return (lambda *tensors, **options: 1.5 * function(*tensors, **options)) if branches else function

    result = planted("torch", "eager", badly_fused)(GATED, "float32", cases=4)
    assert majors(result)
    assert {finding.op for finding in majors(result)} <= {"linear>linear>multiply", "linear>silu>multiply"}


def test_a_join_that_fails_alone_gets_the_blame(planted):
    run = planted("torch", "eager", multiply=lambda x, other: x * other.detach())
    assert {(one.op, one.stage) for one in majors(run(GATED, "float32", cases=12))} == {("multiply", "gradient")}


def test_a_fused_kernel_is_checked_as_a_graph():
    def sound(x, weight_1):
        return torch.tanh(x @ weight_1.T) + x

    given = {"op": "linear>tanh>add", "framework": "torch", "dtypes": "float32", "cases": 30, "shapes": [(3, 4)]}
    result = layerdiff.check(sound, **given)
    assert result
    assert result.agreed > 15
    assert not layerdiff.check(lambda x, weight_1: torch.tanh(x @ weight_1.T + x), **given)


@pytest.mark.parametrize("adapter", ["torch", "jax", "tensorflow", "mlx"])
def test_a_graph_has_a_script(adapter):
    name = "linear>silu>linear>multiply>transpose"
    driver, bindings = load_driver(adapter, ADAPTERS[adapter].modes[0]), load_bindings(adapter)
    subject = Subject(
        parse_target(adapter), apis(adapter, name)[0], lambda call: driver.observe(bound(bindings, call), call)
    )
    filled = FilledCase(find_op(name), dress(next(s for s in signatures(name, 12) if "x_from_3" in s.options), 0, 0))
    variables = {}
    exec(bug_script(filled, try_on(filled, [subject])), variables)
    assert abs(variables["got"] - variables["want"]) <= variables["allowed"] < 0.01
