"""What an api documents is no major finding, and is no reason to skip a case either."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import ADAPTERS, installed
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.judge.filled_case import FilledCase
from layerdiff.repro.attempts import try_on
from layerdiff.targets.names import parse_target
from layerdiff.targets.workers import started


@pytest.fixture(scope="module")
def attempts():
    """attempts(adapter, case) gives each route's attempt, by its api."""
    names = [name for name in ("jax", "tensorflow", "mlx") if installed(ADAPTERS[name])]
    with started([parse_target(name) for name in names], []) as targets:

        def attempt(adapter, case):
            if adapter not in names:
                pytest.skip(f"needs {adapter}")
            subjects = targets[names.index(adapter)].subjects(case.op)
            return {one.subject.api: one for one in try_on(FilledCase(OPS[case.op], case), subjects)}

        yield attempt


def unit(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(
    ("op", "fast", "stable"),
    [
        ("layer_norm", "flax.nnx.LayerNorm", "flax.nnx.LayerNorm(use_fast_variance=False)"),
        ("standardize", "jax.nn.standardize", "jax.nn.standardize(algorithm='stable')"),
    ],
)
def test_a_fast_variance_is_a_documented_trade_and_the_stable_one_is_right(attempts, make_case, op, fast, stable):
    done = attempts("jax", make_case(op, x=3000 + unit(2, 8), gradients=False))
    (fault,) = done[fast].faults
    assert not fault.mismatch.major
    assert "documented trade" in fault.message
    assert stable in fault.message
    assert done[stable].verdict.outcome == "agreed"


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16"])
def test_a_documented_float32_result_is_judged_and_hides_no_backward_pass_that_raises(attempts, make_case, dtype):
    if pytest.importorskip("tensorflow").__version__ != "2.22.0":
        pytest.skip("the defect is known in tensorflow 2.22.0")
    case = make_case("resize_bilinear", dtype, x=unit(1, 1, 4, 4), options={"size": 2, "antialias": True})
    forward = replace(case, differentiate=(), cotangents=())
    assert attempts("tensorflow", forward)["tf.image.resize"].verdict.outcome == "agreed"
    faults = attempts("tensorflow", case)["tf.image.resize"].faults
    assert ("raised", "gradient", True) in {fault.mismatch.key for fault in faults}


def test_bias_add_on_a_matrix_is_no_finding_in_either_format(attempts, make_case):
    for dim in (1, -1):
        done = attempts("tensorflow", make_case("bias_add", x=unit(2, 3), bias=unit(3), options={"dim": dim}))
        assert {one.verdict.outcome for one in done.values()} <= {"agreed", "unsupported"}
        assert done["tf.nn.bias_add"].verdict.outcome == "agreed"


def test_grouped_query_attention_gets_inputs_of_one_width(attempts, make_case):
    weights = {f"{name}_proj_weight": unit(n, n) for name, n in {"q": 4, "k": 2, "v": 2, "out": 4}.items()}
    case = make_case(
        "grouped_query_attention", query=unit(1, 2, 3, 2), key=unit(1, 1, 3, 2), value=unit(1, 1, 3, 2), **weights
    )
    assert attempts("tensorflow", case)["keras.layers.GroupQueryAttention"].verdict.outcome == "agreed"


@pytest.mark.parametrize("adapter", ["jax", "tensorflow", "mlx"])
def test_a_rank_that_an_attention_api_rules_out_is_no_finding(attempts, make_case, adapter):
    x = unit(2, 1, 2, 3, 2)
    done = attempts(adapter, make_case("scaled_dot_product_attention", query=x, key=x, value=x))
    assert {one.verdict.outcome for one in done.values()} <= {"agreed", "unsupported"}


def test_an_op_that_tensorflow_cannot_map_without_a_loop_is_no_finding(attempts, make_case):
    case = replace(make_case("l2_loss", x=unit(3)), way="vmap")
    assert attempts("tensorflow", case)["tf.nn.l2_loss"].verdict.outcome != "failed"
