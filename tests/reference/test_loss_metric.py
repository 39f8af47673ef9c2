"""What no framework here can check, against values worked out by hand."""

import math

import numpy as np
import pytest

from layerdiff import reference


def test_contrastive_loss_pulls_pairs_labelled_0_and_pushes_those_labelled_1():
    losses, _ = reference.contrastive_loss([0.5, 3.0, 0.5, 3.0], [0, 0, 1, 1], margin=2, reduction="none")
    assert losses.tolist() == [0.25, 9, 2.25, 0]


def test_cosine_embedding_loss_without_eps_ignores_scale():
    loss, _ = reference.cosine_embedding_loss([3e-9, 4e-9], [1e-9, 0], 1, eps=0)
    assert loss == pytest.approx(0.4)


def test_ntxent_loss_has_one_loss_for_each_ordered_pair():
    x, labels = [[1, 0], [0, 2], [-3, 0]], [0, 0, 1]
    losses, _ = reference.ntxent_loss(x, labels, temperature=0.5, reduction="none")
    np.testing.assert_allclose(losses, [[0, math.log1p(math.exp(-2)), 0], [math.log(2), 0, 0], [0, 0, 0]])
    floored, _ = reference.ntxent_loss(x, labels, temperature=0.5, reduction="sum", eps=2)
    assert floored == pytest.approx(math.log1p(math.exp(-1)) + math.log(2))


def test_circle_loss_can_hold_its_weights_constant():
    # The similarities are 0.6 and 0.8, so the weights are 0.65 and 1.05.
    options = {"gamma": 2, "margin": 0.25, "remove_diagonal": False, "detach_weights": True}
    loss, pullback = reference.circle_loss([[0.6, 0.8]], [0], np.eye(2), [0, 1], **options)
    odds = math.exp(2 * (0.65 * 0.15 + 1.05 * 0.55))
    assert loss == pytest.approx(math.log1p(odds))
    np.testing.assert_allclose(pullback(1)[0], odds / (1 + odds) * 2 * np.array([[-0.65, 1.05]]))
