"""What others call an op leads to ours."""

import re

import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.errors import UsageError
from layerdiff.parsing.op_names import IN_USE
from layerdiff.parsing.selection import CHECK_HINT, find_op, select_ops


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("cross_entropy", "sparse_softmax_cross_entropy"),
        ("CrossEntropyLoss", "sparse_softmax_cross_entropy"),
        ("cross_entropi", "sparse_softmax_cross_entropy"),
        ("quick_gelu", "gelu_sigmoid"),
        ("QuickGELU", "gelu_sigmoid"),
        ("sdpa", "scaled_dot_product_attention"),
        ("flash_attn_func", "scaled_dot_product_attention"),
        ("gqa", "grouped_query_attention"),
        ("bce", "binary_cross_entropy"),
        ("torch.nn.RMSNorm", "rms_norm"),
        ("fused_layer_norm", "layer_norm"),
        ("LayerNormalization", "layer_norm"),
        ("swish", "silu"),
        ("bmm", "batched_matmul"),
        ("kl_div", "kl_divergence"),
        ("linear>swish", "silu"),
        ("sofmax", "softmax"),
    ],
)
def test_the_likeliest_op_comes_first(name, op):
    for find in (find_op, lambda name: select_ops([name])):
        with pytest.raises(UsageError, match=f"did you mean '{op}'"):
            find(name)


def test_a_name_of_several_ops_lists_them():
    with pytest.raises(
        UsageError, match=re.escape("'max_pool1d', 'max_pool2d', 'max_pool3d' or 'max_pool_with_indices'?")
    ):
        find_op("max_pool")


def test_the_names_in_use_lead_to_ops_and_are_none():
    assert {op for ops in IN_USE.values() for op in ops} <= set(OPS)
    assert set(IN_USE).isdisjoint(OPS)


def test_a_check_is_told_that_it_needs_no_op():
    with pytest.raises(UsageError, match=r"unknown op 'mamba'.*against="):
        find_op("mamba", CHECK_HINT)
