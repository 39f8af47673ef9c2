"""Activations."""

from __future__ import annotations

import math

from layerdiff.cases.declare.catalogue import Convention, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE
from layerdiff.cases.declare.draw import Draw

TANH_FORM = Convention(op="gelu_tanh", name="the tanh form")
EXACT_FORM = Convention({"approximate": "none"}, op="gelu", name="the exact form")
ROUNDED_SELU = {"alpha": 1.67326, "scale": 1.0507}


def elementwise(d: Draw) -> None:
    d.tensor("x", d.shape("x", range(5), longest=5000, any_rank=True))


@declare(kinks=(0,))
def relu(d: Draw) -> None:
    elementwise(d)


@declare(kinks=(0,), conventions=lambda _: each("negative_slope", 0.1, 0.2, 0.3))
def leaky_relu(d: Draw) -> None:
    elementwise(d)
    d.option("negative_slope", (0.1, 0.2, 0.3, 0.5, 0.0, 1.7, -0.3))


@declare(kinks=(0,))
def elu(d: Draw) -> None:
    elementwise(d)
    d.option("alpha", (0.3, 0.1, 0.5, 1.7, 3.0))


@declare(conventions=lambda _: (Convention(op="elu", name="elu"),))
def celu(d: Draw) -> None:
    elementwise(d)
    d.option("alpha", (0.3, 0.1, 0.5, 1.7, 3.0))


@declare(kinks=(0,), conventions=lambda _: (Convention(ROUNDED_SELU, name="its constants rounded"),))
def selu(d: Draw) -> None:
    elementwise(d)
    if d.choice("the constants are rounded", (False, False, True)):
        for name in filter(d.narrowing.allows, ROUNDED_SELU):
            d.option(name, (ROUNDED_SELU[name],), required=True)


@declare(conventions=lambda _: (TANH_FORM, EXACT_FORM))
def gelu(d: Draw) -> None:
    elementwise(d)
    if d.narrowing.names is not None:  # a whole run meets the tanh form as gelu_tanh, and must not report it twice
        d.option("approximate", ("tanh",))


@declare(conventions=lambda _: (EXACT_FORM,))
def gelu_tanh(d: Draw) -> None:
    elementwise(d)


@declare(conventions=lambda _: each("cubic", False, True))
def gelu_sigmoid(d: Draw) -> None:
    elementwise(d)
    d.option("cubic", (True,))


@declare()
def silu(d: Draw) -> None:
    elementwise(d)


@declare()
def sigmoid(d: Draw) -> None:
    elementwise(d)


@declare(kinks=(-3, 3))
def hard_sigmoid(d: Draw) -> None:
    elementwise(d)


@declare()
def tanh(d: Draw) -> None:
    elementwise(d)


@declare(
    points=lambda options: (options["threshold"] / options["beta"],),
    # So high a threshold is only a permission to return x. The exact value is right too.
    also_right=lambda options: [{"threshold": math.inf}] if options["threshold"] >= 20 else [],
)
def softplus(d: Draw) -> None:
    elementwise(d)
    d.option("beta", (2.0, 0.3, 0.1, 10.0))
    d.option("threshold", (5.0, 50.0, 1.3))


@declare()
def log_sigmoid(d: Draw) -> None:
    elementwise(d)


@declare()
def mish(d: Draw) -> None:
    elementwise(d)


@declare()
def softsign(d: Draw) -> None:
    elementwise(d)


@declare()
def tanh_shrink(d: Draw) -> None:
    elementwise(d)


@declare()
def lisht(d: Draw) -> None:
    elementwise(d)


@declare()
def log_cosh(d: Draw) -> None:
    elementwise(d)


@declare()
def exponential(d: Draw) -> None:
    elementwise(d)


@declare()
def squareplus(d: Draw) -> None:
    elementwise(d)
    d.option("b", (1.0, 0.3, 1.52, 0.01, 25.0))


@declare(domains={"x": NON_NEGATIVE})
def log1mexp(d: Draw) -> None:
    elementwise(d)
