"""float8: its values, its bounds, who gets it, and what a refusal counts as."""

import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.discovery.float8 import declined
from layerdiff.adapters.discovery.registry import load_bindings, load_driver
from layerdiff.adapters.worker.answer import answer
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.source import tensor_source
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import E4M3, E5M2, FLOAT8, USUAL_DTYPES, round_to
from layerdiff.cases.model.recipes import Recipe
from layerdiff.errors import UsageError
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.parsing.selection import select_dtypes
from layerdiff.search.plan import Planner
from layerdiff.targets.choice import apis


def outcome(case, got, dtype=None, **stated):
    seen = Observation(outputs=(Tensor(np.array(got, np.float32), dtype or case.precision.name),), **stated)
    return verdict_of(FilledCase(OPS[case.op], case), seen).outcome


def observed(adapter, mode, case):
    pytest.importorskip(adapter)
    call = FilledCase(OPS[case.op], case).call(apis(adapter, case.op)[0])
    return answer(adapter, load_driver(adapter, mode), load_bindings(adapter), call)


def test_an_input_beyond_the_range_saturates_only_where_there_is_no_infinity():
    values = np.array([-np.inf, -1e9, 0.3, 1e-4, np.nan])
    np.testing.assert_equal(round_to(values, E4M3.name), [-448, -448, 0.3125, 0, np.nan])
    np.testing.assert_equal(round_to(values, E5M2.name), [-np.inf, -np.inf, 0.3125, 7 * 2.0**-16, np.nan])


@pytest.mark.parametrize("dtype", FLOAT8)
def test_a_script_makes_the_same_values_with_numpy_alone(dtype):
    spec = TensorSpec((5000,), dtype, Recipe("binades", (-20, 18), sprinkle=(np.inf, np.nan, 0.0), share=0.01))
    variables = {"np": np}
    exec("\n".join(tensor_source("x", spec, spec.values())), variables)
    np.testing.assert_equal(variables["x"], spec.values())


@pytest.mark.parametrize(
    ("dtype", "right", "wrong"),
    [(E4M3.name, (448, np.nan), (-448, 0, 256)), (E5M2.name, (57344, np.inf), (-57344, 0, 4096))],
)
def test_a_result_beyond_the_range_may_saturate_or_not(make_case, dtype, right, wrong):
    top = float(ml_dtypes.finfo(dtype).max)
    case = make_case("rescale", dtype, options={"factor": 8}, gradients=False, x=[top])
    assert [outcome(case, [got]) for got in right] == ["agreed"] * 2
    assert [outcome(case, [got]) for got in wrong] == ["failed"] * 3


def test_nan_and_a_flush_are_wrong_within_the_range(make_case):
    case = make_case("relu", E4M3.name, gradients=False, x=[7 * E4M3.quantum])
    assert [outcome(case, [got]) for got in (7 * E4M3.quantum, 0, np.nan)] == ["agreed", "failed", "failed"]


def test_a_long_sum_must_be_added_up_in_a_wider_dtype(make_case):
    case = make_case("linear", E5M2.name, gradients=False, x=np.ones((1, 4096)), weight=np.ones((1, 4096)))
    assert [outcome(case, [[got]]) for got in (4096, 2048)] == ["agreed", "failed"]


def test_a_wider_result_is_held_to_its_own_precision(make_case):
    case = make_case("linear", E4M3.name, gradients=False, x=[[1.125, 3]], weight=[[1.125, 1]])
    verdicts = [outcome(case, [[got]], "bfloat16", returns="bfloat16") for got in (4.25, 4.5)]
    assert verdicts == ["agreed", "failed"]
    assert outcome(case, [[4.5]]) == "agreed"


def test_float8_names_both_dtypes_and_gets_a_small_share_of_a_budget():
    assert select_dtypes(["FP8"]) == select_dtypes([ml_dtypes.float8_e5m2, "e4m3"]) == list(FLOAT8)
    planner = Planner([OPS["relu"]], select_dtypes([*USUAL_DTYPES, "float8"]), 0, budget=60)
    jobs = list(itertools.islice(planner.queue(planner.share()), 16))
    assert [(job.dtype, job.glance) for job in jobs[8:10]] == [(dtype, True) for dtype in FLOAT8]  # a round behind
    assert jobs[-1].cases < jobs[4].cases / 3


@pytest.mark.parametrize(("adapter", "mode"), [("torch", "eager"), ("tensorflow", "eager"), ("mlx", "eager")])
def test_a_missing_kernel_or_dtype_is_unsupported(make_case, adapter, mode):
    seen = observed(adapter, mode, make_case("softplus", E4M3.name, x=[1.0]))
    assert (seen.status, seen.refused) == ("unsupported", False)


def test_so_is_a_missing_backward_pass_while_the_forward_one_is_judged(make_case):
    case = make_case("linear", E4M3.name, x=[[1.5], [2]], weight=[[3.0]], bias=[1.0])
    assert observed("torch", "eager", case).status == "unsupported"
    forward = replace(case, differentiate=())
    assert ids.decode(ids.encode(forward)) == forward
    assert verdict_of(FilledCase(OPS["linear"], forward), observed("torch", "eager", forward)).outcome == "agreed"


def test_check_takes_float8_by_name_and_from_the_inputs():
    torch = pytest.importorskip("torch")

    def sound(x):
        return x.float().tanh().to(x.dtype)

    def faulty(x):
        return x.float().sigmoid().to(x.dtype)

    by_name = {"op": "tanh", "framework": "torch", "dtypes": "float8", "cases": 16, "shapes": [(9,)]}
    by_inputs = {"against": sound, "inputs": (torch.linspace(-2, 2, 9).to(torch.float8_e4m3fn),), "cases": 6}
    for given in (by_name, by_inputs):
        assert layerdiff.check(sound, **given).agreed > 3
        assert layerdiff.check(sound, **given)
        assert not layerdiff.check(faulty, **given)
    with pytest.raises(UsageError, match="say float8_e4m3fn or float8_e5m2"):
        layerdiff.check(sound, **by_name, returns="fp8")


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("ValueError: dtype='float8_e5m2' is not a valid dtype for Keras type promotion.", "unsupported"),
        ("failed to legalize operation 'chlo.erfc': (tensor<3xf8E5M2>) -> tensor<3xf8E5M2>", "unsupported"),
        ("TypeError: scan body's carry has type float8_e5m2[2] going in and float32[2] coming out", "raised"),
        ("JaxRuntimeError: INTERNAL: bad constant of type f8e5m2", "raised"),
    ],
)
def test_only_a_complaint_about_the_dtype_is_a_refusal(make_case, message, status):
    call = FilledCase(OPS["relu"], make_case("relu", E5M2.name, x=[1.0])).call("")
    assert declined(call, Observation("raised", message=message)).status == status
