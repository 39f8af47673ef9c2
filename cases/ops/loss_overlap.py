"""Overlap losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from layerdiff.cases.declare.catalogue import Convention, Domains, Options, Shapes, declare, each
from layerdiff.cases.declare.domains import BINARY, PROBABILITY, Domain, distributions
from layerdiff.cases.declare.draw import Draw, Shape

from .loss import as_in_flux
from .loss_regression import other_epsilons

MASK = Domain(  # hard as often as soft
    PROBABILITY.tame,
    lambda random, *where: random.choice((BINARY, PROBABILITY)).draw(random, *where),
    PROBABILITY.holds,
)
SMOOTHINGS = (1.0, 2.0, 0.1, 1e-5, 0.0)


def axes(dim: int | Shape | None) -> Shape:
    return (dim,) if isinstance(dim, int) else dim or ()


def keeps_classes(rank: int, dim: int | Shape | None) -> bool:
    return not {1, 1 - rank} & set(axes(dim))


def segmentations(shapes: Shapes, options: Options) -> Domains:
    """Where each of several classes has a loss of its own, they exclude each other, as they do after a softmax."""
    shape = shapes["x"]
    exclusive = keeps_classes(len(shape), options.get("dim")) and shape[1] > 1
    labels = {"target": distributions(1) if exclusive else MASK}
    return labels if options["from_logits"] else {"x": distributions(1) if exclusive else PROBABILITY, **labels}


def conventions(options: Options) -> list[Convention]:
    return [*other_epsilons(options), *each("smooth", 2 * options["smooth"], options["smooth"] / 2, 0.0, 1.0)]


def usually(d: Draw, name: str, values: Sequence[Any]) -> Any:
    """Like `option`, with no share set aside for the default: a framework may need several to be set at once."""
    return d.option(name, values, required=d.narrowing.allows(name))


def masks(d: Draw) -> Shape:
    pinned = axes(d.options.get("dim"))
    ranks = [rank for rank in (3, 4, 2, 5) if all(-rank <= axis < rank for axis in pinned)]
    d.require(ranks, "dim is out of range")
    shape = d.shape("x", ranks)
    d.require(len(shape) >= 2, "x must have a batch and a class axis")
    d.tensor("x", shape, axis=1)
    d.tensor("target", shape, "target")
    return shape


def overlap(d: Draw) -> str:
    """The frameworks' forms have little in common, so first draw one of them, or any mixture. Returns which."""
    shape = masks(d)
    space = tuple(range(2, len(shape)))
    whole = (0, 1, *space)
    weighted = "weight" in (*d.narrowing.present, *d.pins.shapes)
    form = "per class" if weighted else d.choice("form", ("plain", "per class", "any"))
    if form == "per class":
        dim = d.option("dim", ((0, *space),))
        usually(d, "smooth", SMOOTHINGS)
        usually(d, "eps", (0.0,))
        usually(d, "from_logits", (True, True, True, False))
    else:
        dim = usually(d, "dim", (whole, None, whole, (1, *space), (0, *space), whole, -1))
    if form == "any":
        d.option("smooth", SMOOTHINGS)
        d.option("eps", (0.0, 0.0, 0.1))
        d.option("from_logits", (True,))
    if form != "plain" and keeps_classes(len(shape), dim):
        d.option("ignore_background", (True,))
        d.optional("weight", shape[1:2], "share")
    d.require("weight" in d.slots or not weighted, "weight needs a dim that leaves out classes")
    usually(d, "reduction", ("none", "mean", "none", "sum", "none"))
    return form


def over_all(d: Draw, **options: Any) -> bool:
    """Now and then Flux's form, which has one loss for the whole batch."""
    whole = tuple(range(len(d.slots["x"].shape)))
    plain = {"dim": whole, "eps": 0.0, "from_logits": False, "ignore_background": False}
    return "weight" not in d.slots and as_in_flux(d, **plain, **options)


@declare(domains=segmentations, conventions=lambda options: [*conventions(options), *each("squared", False, True)])
def dice_loss(d: Draw) -> None:
    if overlap(d) == "any":
        d.option("squared", (True,))
    if over_all(d, squared=True):
        d.options["smooth"] = d.choice("Flux's smooth", SMOOTHINGS)


@declare(
    domains=segmentations,
    conventions=lambda options: [
        *conventions(options),
        Convention({"alpha": options["beta"], "beta": options["alpha"]}, name="alpha and beta swapped"),
    ],
)
def tversky_loss(d: Draw) -> None:
    overlap(d)
    d.option("alpha", (0.3, 0.7, 1.0, 0.0))
    d.option("beta", (0.7, 0.3, 1.0, 2.0))
    over_all(d, smooth=1.0, beta=1 - d.options["alpha"])


@declare(domains=segmentations, conventions=conventions)
def generalized_dice_loss(d: Draw) -> None:
    masks(d)
    d.option("smooth", SMOOTHINGS[1:])
    usually(d, "eps", (1e-7, 1e-7, 1e-7, 0.1))
    usually(d, "from_logits", (True, True, True, False))
    d.option("ignore_background", (True,))
    usually(d, "reduction", ("mean", "mean", "mean", "none", "mean", "sum"))
