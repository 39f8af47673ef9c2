"""Losses take tensors that broadcast, and so do their standard algorithms."""

import numpy as np
import pytest

from layerdiff import reference
from layerdiff.cases.declare.catalogue import OPS

LOSSES = """
    huber_loss poisson_loss log_poisson_loss gaussian_nll_loss kl_divergence soft_margin_loss
    multilabel_soft_margin_loss cosine_embedding_loss
"""


def test_a_column_against_a_row_is_the_loss_of_every_pair():
    y, pullback = reference.mse_loss([[1.0], [2.0]], [0.0, 1.0, 4.0], reduction="sum")
    dx, dtarget, _ = pullback(1.0)
    assert y == 1 + 0 + 9 + 4 + 1 + 4
    assert dx.tolist() == [[-4], [2]]
    assert dtarget.tolist() == [-6, -2, 10]


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(ValueError, match=r"x has shape \(2,\), target has shape \(3,\)"):
        reference.mse_loss(np.ones(2), np.ones(3))


@pytest.mark.parametrize("op", LOSSES.split())
def test_standard_algorithms_broadcast_as_the_reference_does(op):
    shapes = {"x": (4, 3), "input2": (1, 3), "target": (1,), "var": (4,), "weight": None}
    random = np.random.default_rng(0)
    tensors = {name: shapes.get(name) and random.uniform(0.1, 1, shapes[name]) for name in OPS[op].definition.tensors}
    options = OPS[op].complete({})
    want, want_back = OPS[op].definition.function(**tensors, **options)
    assert OPS[op].standard
    for algorithm in OPS[op].standard:
        got, got_back = algorithm(**tensors, **options)
        np.testing.assert_allclose(got, want)
        for ours, theirs in zip(got_back(np.ones(())), want_back(np.ones(())), strict=True):
            if theirs is not None:
                np.testing.assert_allclose(ours, theirs, strict=True)
