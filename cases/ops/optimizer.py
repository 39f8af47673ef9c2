"""One step of an optimiser. The theme goes to the gradient, and no derivative of the step is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Options, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe
from layerdiff.reference.definition import DEFINITIONS

from .normalization import seldom
from .styles import Style, in_a_style

INSIDE = "eps under the root"
DECAYS = (0.1, 0.01, 0.7)
STEPS = (2, 3, 10, 1000, 100_000)
EPSILONS = (1e-3, 1e-7, 1e-6, 0.1)
TORCH: Style = {"weight_decay": DECAYS, "maximize": (True,)}
KERAS: Style = {"weight_decay": DECAYS, "decoupled_weight_decay": True, "lr_in_buffer": True, "eps_inside": True}


def _finite(values: Values, precision: Precision) -> bool:
    return bool(np.isfinite(values).all())


def _of_sizes(*sizes: float) -> Callable[[Random, Precision, Shape], Recipe]:
    return lambda random, precision, shape: Recipe("normal", (0, random.choice(sizes)))


def _squares(random: Random, precision: Precision, shape: Shape) -> Recipe:
    """0 at the first step, and later small enough for eps to matter."""
    size = random.choice((1, 1, 0, 1e-2, 1e-4, 1e-8, 1e-14, 100))
    return Recipe("uniform", (0.1 * size, 2 * size))


# Beside a large parameter, a step is lost in the rounding. So most are small, and some are 0.
PARAMETER = Domain(Recipe("normal", (0, 0.125)), _of_sizes(1, 0.02, 0.02, 1e-3, 1e-4, 0, 30), _finite)
SQUARES = replace(NON_NEGATIVE, draw=_squares)
# The square of an average is at most the average of the squares.
AVERAGE = Domain(Recipe("normal", (0, 0.125)), _of_sizes(0.06, 0.06, 1e-3, 1e-5, 0), _finite)
DOMAINS = {"x": PARAMETER, "grad_avg": AVERAGE} | dict.fromkeys(
    ("exp_avg_sq", "max_exp_avg_sq", "square_avg", "state_sum"), SQUARES
)


def other_steps(options: Options) -> list[Convention]:
    flags = ("decoupled_weight_decay", "lr_in_buffer", "eps_inside", "nesterov")
    return [
        *(Convention({name: not options[name]}) for name in flags if name in options),
        *(each("correction", "rate", "none", "moments") if "correction" in options else ()),
        *(each("eps", 1e-7, 1e-8, 1e-6, 1e-10) if "eps" in options else ()),
        *([Convention({"eps": 0.0, "eps_root": options["eps"]}, name=INSIDE)] if "eps_root" in options else ()),
    ]


def updating(declaration: Callable[[Draw], None]) -> Any:
    """Every tensor after the gradient is state. A kernel may write to that, and to the parameter."""
    tensors = tuple(DEFINITIONS[declaration.__name__].tensors)
    return declare(
        outputs=("y", *tensors[2:]),
        state=tensors[2:],
        rewrites=lambda options: ("x",),
        constant=tensors,
        domains={name: domain for name, domain in DOMAINS.items() if name in tensors},
        conventions=other_steps,
    )(declaration)


def _step(d: Draw, *state: str) -> Shape:
    shape = d.shape("x", (1, 2, 2, 4, 0), any_rank=True)
    d.option("lr", (0.1, 0.5, 3e-4, 0.03))
    for name in ("x", "grad", *state):
        d.tensor(name, shape)
    return shape


def _momentum(d: Draw) -> float:
    return float(d.option("momentum", (0.9, 0.9, 0.5, 0.99, 0.0), required=d.narrowing.allows("momentum")))


@updating
def sgd_step(d: Draw) -> None:
    _step(d, "momentum_buffer")
    dampened: Style = {"weight_decay": DECAYS, "dampening": (0.1, 0.5)}
    in_a_style(d, {**TORCH, **dampened}, {}, KERAS, dampened)
    if _momentum(d) and not d.options.get("dampening"):
        d.option("nesterov", (True,))


def _adam(d: Draw) -> None:
    shape = _step(d, "exp_avg", "exp_avg_sq")
    if seldom(d, "max_exp_avg_sq"):
        d.tensor("max_exp_avg_sq", shape)
    decay: Style = {} if d.has_option("decoupled_weight_decay") else {"weight_decay": DECAYS}
    torch: Style = {**TORCH, "decoupled_weight_decay": (True,)}
    optax, mlx = {**decay, "eps_root": (1e-3, 1e-8)}, {**decay, "correction": ("none",)}
    in_a_style(d, torch, optax, {**KERAS, "correction": "rate"}, mlx)
    d.option("step", STEPS)
    d.option("beta1", (0.5, 0.95, 0.0))
    d.option("beta2", (0.95, 0.99, 0.5))
    d.option("eps", EPSILONS)


@updating
def adam_step(d: Draw) -> None:
    _adam(d)


@updating
def adamw_step(d: Draw) -> None:
    _adam(d)


@updating
def rmsprop_step(d: Draw) -> None:
    shape = _step(d, "square_avg")
    if d.options.get("momentum") or seldom(d, "momentum_buffer"):
        d.tensor("momentum_buffer", shape)
        _momentum(d)
    if seldom(d, "grad_avg"):
        d.tensor("grad_avg", shape)
    in_a_style(d, TORCH, {"eps_inside": (True,), "lr_in_buffer": True}, KERAS, {})
    d.option("alpha", (0.9, 0.5))
    d.option("eps", EPSILONS)


@updating
def adagrad_step(d: Draw) -> None:
    _step(d, "state_sum")
    in_a_style(d, {**TORCH, "lr_decay": (0.1, 1e-3), "step": STEPS}, {"eps_inside": True}, KERAS, {})
    d.option("eps", EPSILONS)
