"""The generator reaches the values at which real defects sit. Judged from the arrays, never from the recipes."""

import functools
import math
from collections import Counter

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.features import types
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.themes import ROTATION, dress
from layerdiff.cases.model.dtypes import PRECISIONS, round_to

ROUNDS = 10  # times through the themes, of which there are about twenty


@pytest.fixture(scope="module")
def dressed(drawn):
    """dressed(name, dtype, shape, names): cases whose first tensor has this shape."""

    @functools.cache
    def cases(name, dtype, shape=(6, 16), names=()):
        first = next(iter(OPS[name].definition.tensors))
        signatures = drawn(Request(OPS[name], dtype, narrowing=Narrowing(names, shapes=[{first: shape}])), 12)
        return [dress(signatures[turn % len(signatures)], turn, turn) for turn in range(20 * ROUNDS)]

    return cases


def values(cases, name="x"):
    return [case.tensors[name].values().astype(np.float64) for case in cases if name in case.tensors]


def straddles(x, edge):
    """Whether x has elements just on each side of the edge."""
    return ((0.7 * edge < x) & (x < edge)).any() and ((edge < x) & (x < 1.5 * edge)).any()


def smallest_gap(x):
    return np.diff(np.unique(x) / np.abs(x).max()).min(initial=np.inf)


FEATURES = {
    "unit normal": lambda x, p: abs(x.mean()) < 0.3 and 0.7 < x.std() < 1.3,
    "all tiny": lambda x, p: 0 < np.abs(x).max() < max(1e-7, 10 * p.tiny),
    "huge": lambda x, p: np.isfinite(x).all() and np.abs(x).max() >= min(1e20, p.largest / 2),
    "subnormal": lambda x, p: ((x != 0) & (np.abs(x) < p.tiny)).any(),
    "where the square overflows": lambda x, p: straddles(np.abs(x), math.sqrt(p.largest)),
    "where exp overflows": lambda x, p: straddles(x, math.log(p.largest)) and np.abs(x).max() < 2 * math.log(p.largest),
    "large mean, small spread": lambda x, p: 0.3 < x.std() < 2 and abs(x.mean()) > min(900, 0.2 / p.eps),
    "constant rows that differ": lambda x, p: (x == x[:, :1]).all() and len(np.unique(x)) > 2,
    "both zeros": lambda x, p: set(np.signbit(x[x == 0])) == {False, True} and x.std() > 0.5,
    "tied maxima": lambda x, p: (
        (np.sum(x == x.max(1, keepdims=True), 1) > 1).all() and (x == np.rint(x)).all() and x.std()
    ),
    "near ties": lambda x, p: 0 < np.ptp(x) <= 128 * p.eps * np.abs(x).min() and smallest_gap(x) <= 2 * p.eps,
    "inf": lambda x, p: (x == np.inf).any() and 0 < np.abs(x[np.isfinite(x)]).max(initial=0) < 9,
    "-inf": lambda x, p: (x == -np.inf).any() and 0 < np.abs(x[np.isfinite(x)]).max(initial=0) < 9,
    "NaN": lambda x, p: np.isnan(x).any() and np.isfinite(x).any(),
}


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_each_kind_of_trouble_is_reached(dressed, dtype):
    arrays = values(dressed("layer_norm", dtype))
    with np.errstate(all="ignore"):
        missed = [name for name, has in FEATURES.items() if not any(has(x, PRECISIONS[dtype]) for x in arrays)]
    assert missed == ([] if PRECISIONS[dtype].infinite else ["inf", "-inf"])


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_every_decade_from_1e_minus_8_to_1e20_is_reached(dressed, dtype):
    sizes = np.abs(values(dressed("layer_norm", dtype)))
    decades = set(np.floor(np.log10(sizes[np.isfinite(sizes) & (sizes > 0)])))
    least, most = (math.floor(math.log10(x)) for x in (PRECISIONS[dtype].quantum, PRECISIONS[dtype].largest))
    assert decades >= set(range(max(least, -8), min(most, 20) + 1))


def test_plain_normal_values_have_none_of_the_troubles():
    x = np.random.default_rng(0).standard_normal((6, 16))
    assert [name for name, has in FEATURES.items() if has(x, PRECISIONS["float32"])] == ["unit normal"]


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
@pytest.mark.parametrize(
    "name", [name for name, op in OPS.items() if op.branch_points(dict.fromkeys(op.definition.options, 1))]
)
def test_each_branch_point_is_hit_exactly_and_from_both_sides(dressed, name, dtype):
    op = OPS[name]
    cases = dressed(name, dtype)
    x = np.concatenate(values(cases), axis=None)
    for point in round_to(np.array(op.branch_points(cases[0].options), float), dtype).tolist():
        near = x[np.abs(x - point) <= (2 * PRECISIONS[dtype].eps * abs(point) or 1e-8)]
        assert set(np.sign(near - point)) == {-1, 0, 1}, point


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if "x" in op.logits])
def test_logits_are_masked_in_part_and_by_whole_rows(dressed, name):
    arrays = values(dressed(name, "float32"))
    for mask in (-np.inf, -1e9):
        assert any((x == mask).all(1).any() and (x == mask).mean() < 0.6 for x in arrays), mask
        assert any((x == mask).any() and not (x == mask).all(1).any() for x in arrays), mask


def test_attention_gets_a_blind_query_beside_seeing_ones_from_both_kinds_of_mask(dressed):
    kinds = set()
    for case in dressed("scaled_dot_product_attention", "float32", (2, 2, 5, 4), names=("attn_mask",)):
        if spec := case.tensors.get("attn_mask"):
            blind = (spec.values() == (False if spec.dtype == "bool" else -np.inf)).all(axis=-1)
            kinds |= {spec.dtype} if blind.any() and not blind.all() else set()
    assert kinds == {"bool", "float32"}


def test_cotangents_are_mostly_random_and_always_finite(dressed):
    cotangents = [case.cotangents[0].values() for case in dressed("softmax", "float16")]
    assert all(np.isfinite(dy).all() for dy in cotangents)
    assert np.mean([np.ptp(dy) > 0 for dy in cotangents]) > 0.8


@pytest.mark.parametrize(
    ("name", "other"), [("mse_loss", "target"), ("kl_divergence", "target"), ("rms_norm", "weight")]
)
def test_special_values_meet_a_zero_within_one_rotation(drawn, name, other):
    narrowing = Narrowing((other,), present=(other,), shapes=[{"x": (2, 4)}])
    (signature,) = drawn(Request(OPS[name], "float32", narrowing=narrowing), 1)
    met = Counter()
    for seed in range(20):
        cases = [dress(signature, turn, 100 * seed + turn) for turn in range(ROTATION)]
        pairs = zip(values(cases), values(cases, other), strict=True)
        beside_zero = np.abs([np.where(b == 0, a, np.where(a == 0, b, 0)) for a, b in pairs])
        met["infinite"] += int(np.isinf(beside_zero).any())
        met["huge"] += int(((beside_zero > 100) & (beside_zero < np.inf)).any())
    assert min(met["infinite"], met["huge"]) >= 16


def test_inference_is_probed_anew_for_any_lone_dtype_and_for_a_window_beyond_the_input(drawn):
    mixed = drawn(Request(OPS["layer_norm"], "float32", "mixed", partners=("float64",)), 40)
    apart = {
        frozenset(name for name, dtype in one.dtypes.items() if dtype == "float64")
        for one in mixed
        if len(one.slots) == 3
    }
    assert apart == {frozenset(names) for names in (["weight"], ["bias"], ["weight", "bias"])}
    assert len({types(one) for one in mixed}) >= len({(len(one.slots[0].shape), *one.dtypes.items()) for one in mixed})
    pools = drawn(Request(OPS["avg_pool1d"], "float32"), 60)
    beyond = [one for one in pools if np.max(one.options["kernel_size"]) > one.slots[0].shape[-1]]
    assert {bool(one.options.get("padding")) for one in beyond} == {False, True}  # without padding, by ceil_mode
    assert {types(one) for one in beyond}.isdisjoint(types(one) for one in pools if one not in beyond)
