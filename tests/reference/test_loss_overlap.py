"""Options that no installed framework can express, against sums done by hand."""

import pytest

from layerdiff import reference

X = [[[0.75, 0.5, 0.25], [0.25, 0.5, 0.75]]]
TARGET = [[[1, 1, 0], [0, 0, 1]]]


def test_squared_dice_with_both_constants():
    y, _ = reference.dice_loss(X, TARGET, dim=(0, 1, 2), smooth=1, eps=0.5, squared=True)
    assert y == pytest.approx(1 - (2 * 2 + 1) / (1.75 + 3 + 1 + 0.5), rel=1e-14)


def test_generalized_dice_of_probabilities():
    y, _ = reference.generalized_dice_loss(X, TARGET, smooth=0, eps=2, reduction="none")
    weights = (2 / 3, 4 / 3)  # 1/(4 + 2) and 1/(1 + 2), scaled to a mean of 1
    assert y[0].tolist() == pytest.approx([weights[0] * (1 - 2.5 / 3.5), weights[1] * (1 - 1.5 / 2.5)], rel=1e-14)
