"""A short id can ask for terabytes."""

import pytest

from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.errors import UsageError
from layerdiff.repro import size_limit
from layerdiff.repro.load import load_case

HUGE = 10**6


def case_id(op, options=None, **tensors):
    specs = {
        name: given if isinstance(given, TensorSpec) else TensorSpec(given, "float32", Recipe("normal", (0, 1)))
        for name, given in tensors.items()
    }
    return ids.encode(Case(op, specs, options or {}, (), ()))


GROWING = {
    "padding": lambda n: case_id("pad_constant", {"pad": (n, n, n, n)}, x=(1, 1)),
    "window": lambda n: case_id("conv2d", {"padding": n}, x=(1, 1, 1, 1), weight=(1, 1, 1, 1)),
    "scale": lambda n: case_id("resize_nearest", {"scale_factor": float(n)}, x=(1, 1, 2, 2)),
    "product": lambda n: case_id("linear", x=(n, 1), weight=(n, 1)),
    "inside": lambda n: case_id("scaled_dot_product_attention", query=(1, n, 1), key=(1, n, 1), value=(1, n, 1)),
    "index": lambda n: case_id("one_hot", x=TensorSpec((2,), "int64", Recipe("pick", (n * n,)))),
    "chain": lambda n: case_id(
        "pad_constant>pad_constant>global_avg_pool", {"pad_1": (n, n), "pad_2": (0, 0, n, n)}, x=(1, 1, 1, 1)
    ),
}


@pytest.mark.parametrize("way", GROWING)
def test_what_grows_past_the_limit_is_refused(way):
    load_case(GROWING[way](2))
    with pytest.raises(UsageError, match=r"too large: its results may hold 67,108,864 elements"):
        load_case(GROWING[way](HUGE))


def test_endless_work_is_refused():
    endless = case_id("spectral_norm", {"n_power_iterations": 10**12}, x=(2, 2), u=(2,), v=(2,))
    with pytest.raises(UsageError, match=r"may take 1\.0 GiB and 5 s"):
        load_case(endless)


def test_a_small_case_starts_no_process(monkeypatch):
    monkeypatch.setattr(size_limit, "_TRIAL", None)
    assert load_case(case_id("elu", {"alpha": 0.3}, x=(3, 4))).case.size == 12


def test_an_invalid_case_is_not_called_too_large():
    with pytest.raises(UsageError, match="not a valid case of conv2d"):
        load_case(case_id("conv2d", {"stride": 2}, x=(1, 2, 3, 3), weight=(1, 5, 1, 1)))
