"""Options that no installed framework can express, against the plain formulas."""

import math

import pytest

from layerdiff import reference


@pytest.mark.parametrize(
    ("name", "options", "want"),
    [
        ("msle_loss", {"eps": 0.0, "offset": 0.1}, [math.log(0.1 / 0.35) ** 2, math.log(3.1 / 2.1) ** 2]),
        ("msle_loss", {"eps": 0.5}, [0, math.log(4 / 3) ** 2]),
        ("mape_loss", {"eps": 0.5}, [250, 50]),
    ],
)
def test_floors_and_offsets(name, options, want):
    y, _ = getattr(reference, name)([-1, 3], [0.25, 2], reduction="none", **options)
    assert y.tolist() == pytest.approx(want, rel=1e-14)


@pytest.mark.parametrize(("error", "want"), [(1e-20, 0.5e-40), (-1000, 1000 - math.log(2))])
def test_log_cosh_keeps_its_digits_at_both_ends(error, want):
    assert reference.log_cosh_loss(error, 0)[0] == pytest.approx(want, rel=1e-15, abs=0)
