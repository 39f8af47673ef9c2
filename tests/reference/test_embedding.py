"""The options of embeddings that the tests of every op cannot certify."""

import numpy as np
import pytest

from layerdiff.reference import embedding, embedding_bag

X = np.array([[2, 0], [2, 1]])
WEIGHT = np.array([[3.0, -4.0], [0.3, 0.4], [6.0, 8.0], [1.0, 1.0]])
DY = np.array([[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]])


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, [[3, 4], [7, 8], [6, 8], [0, 0]]),
        ({"padding_idx": 0}, [[0, 0], [7, 8], [6, 8], [0, 0]]),
        ({"padding_idx": -2}, [[3, 4], [7, 8], [0, 0], [0, 0]]),
        ({"scale_grad_by_freq": True}, [[3, 4], [7, 8], [3, 4], [0, 0]]),
        ({"scale_grad_by_freq": True, "padding_idx": 1}, [[3, 4], [0, 0], [3, 4], [0, 0]]),
    ],
)
def test_options_that_change_only_the_gradient(options, want):
    y, pullback = embedding(X, WEIGHT, **options)
    assert y.tolist() == WEIGHT[X].tolist()
    assert pullback(DY)[1].tolist() == want


@pytest.mark.parametrize(("norm_type", "first", "third"), [(2.0, 5, 10), (1.0, 7, 14), (np.inf, 4, 8)])
def test_max_norm_shortens_long_rows_and_the_pullback_ignores_it(norm_type, first, third):
    y, pullback = embedding(X, WEIGHT, max_norm=2.0, norm_type=norm_type)
    scales = np.array([2 / (first + 1e-7), 1, 2 / (third + 1e-7), 1])
    np.testing.assert_allclose(y, (WEIGHT * scales[:, None])[X], rtol=1e-15)
    assert pullback(DY)[1].tolist() == [[3, 4], [7, 8], [6, 8], [0, 0]]


def test_a_row_of_exactly_max_norm_is_kept():
    assert embedding(np.array([0]), WEIGHT, max_norm=5.0)[0].tolist() == [[3, -4]]


@pytest.mark.parametrize(
    ("mode", "y", "dw"),
    [("mean", 11 / 7, [-4 / 49, 3 / 49]), ("sqrtn", 11 / 5, [-8 / 125, 6 / 125]), ("max", 8, [0, 2])],
)
def test_a_bag_whose_weights_do_more_than_scale_a_sum(mode, y, dw):
    got, pullback = embedding_bag([[0, 1]], [[1.0], [2.0]], mode=mode, per_sample_weights=[[3.0, 4.0]])
    np.testing.assert_allclose([got[0, 0], *pullback([[1.0]])[3][0]], [y, *dw], rtol=1e-14)
