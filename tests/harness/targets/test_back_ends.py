"""A quick look takes an op's usual apis, and leaves out the kernels behind them."""

import pytest

from layerdiff.targets.names import parse_target
from layerdiff.targets.workers import started

ATTENTION = "scaled_dot_product_attention"


def test_back_ends_can_be_left_out():
    pytest.importorskip("torch")
    with started([parse_target("torch")], []) as (target,):
        usual, every = ({one.api for one in target.subjects(ATTENTION, back_ends=wanted)} for wanted in (False, True))
    assert usual == {f"torch.nn.functional.{ATTENTION}"}
    assert "torch.nn.attention.sdpa_kernel(MATH)" in every - usual
