"""Regression by negative log-likelihood."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE
from layerdiff.cases.declare.draw import Draw

from .loss import as_in_flux
from .loss_regression import other_epsilons, pairs
from .reduction import other_reductions


@declare(domains={"x": NON_NEGATIVE, "target": NON_NEGATIVE}, conventions=other_epsilons)
def poisson_loss(d: Draw) -> None:
    pairs(d)
    d.option("full", (True,))
    d.option("eps", (1e-7, 1e-7, 0.1, 1e-7, 0.0, 1e-7))  # Keras has only 1e-7
    as_in_flux(d, full=False, eps=0.0)


@declare(
    domains={"target": NON_NEGATIVE},
    conventions=lambda options: [*other_reductions(options), *each("full", False, True)],
)
def log_poisson_loss(d: Draw) -> None:
    pairs(d)
    d.option("full", (True,))


@declare(
    derivative_under={"straight_through": False},
    conventions=lambda options: [
        *other_epsilons(options),
        Convention({"straight_through": False}, name="a clamp that stops the gradient"),
        Convention({"straight_through": True}, name="a clamp that lets the gradient through"),
    ],
)
def gaussian_nll_loss(d: Draw) -> None:
    shape = pairs(d)
    d.option("full", (True,))
    d.option("eps", (0.3, 1e-3, 1e-7))
    d.option("straight_through", (False,))
    shared = [shape[:-1], (*shape[:-1], 1), (1, *shape[1:])] if shape else []
    d.tensor("var", d.pins.shapes.get("var", d.choice("var's shape", [shape] * 5 + shared)), "variance")
