"""Regression losses."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, Options, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE
from layerdiff.cases.declare.draw import Draw, Narrowing, Shape

from .loss import as_in_flux
from .reduction import other_reductions, reduction


def pairs(d: Draw) -> Shape:
    """A prediction and a target of one shape, and a reduction."""
    shape = d.shape("x", range(5), any_rank=True)
    reduction(d)
    d.tensor("x", shape)
    d.tensor("target", shape, "target")
    return shape


def regression(d: Draw) -> None:
    d.optional("weight", pairs(d), "share")


def other_epsilons(options: Options) -> list[Convention]:
    return [*other_reductions(options), *each("eps", 1e-6, 1e-7, 1e-8, 0.0)]


@declare(constant=("weight",), conventions=other_reductions)
def mse_loss(d: Draw) -> None:
    regression(d)


@declare(
    constant=("weight",),
    points=lambda options: (options["delta"], -options["delta"]),
    conventions=other_reductions,
)
def huber_loss(d: Draw) -> None:
    regression(d)
    d.option("delta", (0.3, 0.1, 2.0, 5.0))


@declare(constant=("weight",), conventions=other_reductions)
def l1_loss(d: Draw) -> None:
    regression(d)


@declare(conventions=other_reductions)
def l2_loss(d: Draw) -> None:
    shape = d.shape("x", range(5), any_rank=True)
    d.tensor("x", shape)
    d.optional("target", shape, "target")
    if "target" in d.slots:
        reduction(d)
    else:  # a penalty on weights, which is usually a sum
        d.option("reduction", ("sum", "none", "sum", "mean"), required=d.narrowing.allows("reduction"))


@declare(points=lambda options: (options["beta"], -options["beta"]), conventions=other_reductions)
def smooth_l1_loss(d: Draw) -> None:
    pairs(d)
    d.option("beta", (0.3, 0.1, 2.0, 5.0, 0.0))


@declare(conventions=other_reductions)
def log_cosh_loss(d: Draw) -> None:
    pairs(d)


@declare(
    domains=lambda shapes, options: {} if options["clamp"] else dict.fromkeys(shapes, NON_NEGATIVE),
    conventions=other_epsilons,
)
def msle_loss(d: Draw) -> None:
    pairs(d)
    d.option("eps", (0.0, 0.0, 0.1))
    d.option("offset", (0.1, 1e-3, 2.0))
    if d.narrowing != Narrowing():
        d.option("clamp", (False,))
    as_in_flux(d, clamp=False)


@declare(conventions=other_epsilons)
def mape_loss(d: Draw) -> None:
    pairs(d)
    d.option("eps", (0.1, 1e-3))
