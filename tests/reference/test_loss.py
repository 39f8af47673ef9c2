"""Options of the cross-entropies that no framework can express, against calculations by hand."""

import itertools
import math

import numpy as np
import pytest

from layerdiff import reference

P = np.array([[0.5, 0.25, 0.0], [0.1, 0.6, 0.3]])
LABELS = np.array([[0.0, 1.0, 0.0], [0.5, 0.0, 0.5]])
CLASSES = np.array([1, 2])


def focal(p):
    return -0.25 * (1 - p) ** 2 * math.log(p)


@pytest.mark.parametrize(
    ("name", "target", "options", "want"),
    [
        ("categorical_cross_entropy", LABELS, {}, (math.log(4) - math.log(0.03) / 2) / 2),
        ("categorical_cross_entropy", LABELS, {"eps": 0.26, "reduction": "sum"}, -math.log(0.26**3 * 0.3) / 2),
        ("categorical_focal_loss", LABELS, {}, (focal(0.25) + focal(0.1) / 2 + focal(0.3) / 2) / 2),
        ("sparse_categorical_focal_loss", CLASSES, {"ignore_index": 2}, focal(0.25)),
        ("generalized_cross_entropy", CLASSES, {"q": 1.0}, (0.75 + 0.7) / 2),
    ],
)
def test_a_loss_of_two_samples(name, target, options, want):
    assert getattr(reference, name)(P, target, **options)[0] == pytest.approx(want, rel=1e-14)


def test_the_divergence_of_probabilities_is_averaged_over_the_batch():
    y, _ = reference.kl_divergence(P[1:], LABELS[1:], "batchmean", log_input=False)
    assert y == pytest.approx(math.log(5 * 5 / 3) / 2, rel=1e-14)


@pytest.mark.parametrize("labels", [[], [1], [2, 2], [1, 2, 1]])
def test_ctc_adds_up_every_path_that_spells_the_labels(labels):
    p = np.random.default_rng(0).dirichlet(np.ones(3), 4)
    paths = itertools.product(range(3), repeat=4)
    total = sum(p[range(4), path].prod() for path in paths if [c for c, _ in itertools.groupby(path) if c] == labels)
    y, _ = reference.ctc_loss(np.log(p), np.array(labels, int), 4, len(labels), reduction="sum")
    assert y == pytest.approx(-math.log(total), rel=1e-14)
