"""A check whose device becomes unusable, whose memory runs out, or whose kernel adds in any order."""

import re

import numpy as np
import pytest

import layerdiff
from layerdiff.cases.model import ids

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")


def check(function, op="relu", **more):
    return layerdiff.check(function, op, **{"framework": "torch", "cases": 40} | more)


@pytest.mark.parametrize("backward", [False, True])
def test_it_stops_with_the_case_that_spoils_the_device(backward):
    spoilt, later = [], []

    def spoil(x):
        spoilt.append(x.shape)
        raise RuntimeError("CUDA error: device-side assert triggered")

    def kernel(x):
        if spoilt:
            later.append(x.shape)
            spoil(x)
        y = x.relu()
        if x.ndim == 3 and not backward:
            spoil(x)
        if x.ndim == 3 and y.requires_grad:
            y.register_hook(spoil)
        return y

    result = check(kernel)
    (finding,) = result.findings
    assert (finding.severity, finding.cause, result.failed) == ("major", "crash", 1)
    assert ids.decode(finding.case).tensors["x"].shape == spoilt[0]
    assert set(later) <= {spoilt[0]}
    assert "the check stopped" in str(result)
    spoilt.clear()
    assert not eval(re.search(r"layerdiff\.check\(.*\)", str(result))[0].replace("(...", "(kernel"))


def test_it_stops_on_the_users_own_tensors_too():
    def kernel(x):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    result = layerdiff.check(kernel, against=torch.relu, inputs=(torch.ones(3, 4),))
    assert ([(f.severity, f.cause) for f in result.findings], result.cases) == ([("major", "crash")], 1)


def test_a_lack_of_memory_is_unsupported():
    def kernel(x):
        return x.relu() if x.numel() < 100 else torch.empty(1 << 50)

    result = check(kernel, dtypes="float32")
    assert (result.findings, result.unsupported > 0) == ([], True)


def test_sums_in_any_order_are_no_finding():
    random = np.random.default_rng(0)

    def linear(x, weight):
        order = torch.from_numpy(random.permutation(x.shape[-1]))
        return x[..., order] @ weight[:, order].T

    assert check(linear, "linear", dtypes="float32", shapes={"x": (8, 64), "weight": (8, 64)}).findings == []


def test_an_unknown_name_points_to_a_reference_of_ones_own():
    with pytest.raises(ValueError, match="against="):
        check(torch.relu, "rope")
