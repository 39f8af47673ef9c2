"""Losses in Flux and NNlib.

Several add an eps to a probability, where ours clip it. So they get an eps of 0, and no probability that needs one.
"""

import math
from typing import Any

import numpy as np

from ..binding import binding, require
from .program import Array, Program, axis, julia, reduced_axes, typed, values_of, without

AGGREGATES = {"mean": "", "sum": "agg=sum", "none": "agg=identity"}
# A keyword hides from Julia's inference what a loss's gradient is, so one that says nothing new is left out.
DEFAULTS = {"dims": 1, "delta": 1, "margin": 1, "smooth": 1, "beta": 0.7}
LEAST_PROBABILITY = math.exp(-100)  # below it, our binary cross-entropies are flat


def _loss(name: str, x: Array, target: Array, reduction: str, **options: Any) -> Program:
    require(reduction in AGGREGATES, "there is no such reduction")
    options = {option: value for option, value in options.items() if value != DEFAULTS.get(option)}
    keywords = ", ".join(filter(None, [*(f"{option}=${option}" for option in options), AGGREGATES[reduction]]))
    plain = julia(f"Flux.Losses.{name}($x, $target)", x=x, target=target)
    if not keywords:
        return plain
    return julia(f"Flux.Losses.{name}($x, $target; {keywords})", x=x, target=target, **options).having(plain=plain)


def _over_classes(name: str, x: Array, target: Array, reduction: str, **options: Any) -> Program:
    dims = axis(min(1, x.ndim - 1), x)
    program = _loss(name, x, target, reduction, dims=dims, **options)
    return program.having(shape=lambda shape: without(shape, [dims]))


def _positive(x: Array, *, below_one: bool = False) -> bool:
    p = values_of(x).astype(float)
    return bool((p > LEAST_PROBABILITY).all() and (not below_one or (p < 1).all()))


def _whole(x: Array, dim: int | tuple[int, ...] | None) -> bool:
    return dim is not None and len(reduced_axes(dim, x)) == x.ndim


@binding("mse_loss", api="Flux.Losses.mse")
def mse_loss(x: Array, target: Array, weight: Array | None, *, reduction: str) -> Program:
    require(weight is None, "there is no weight")
    return _loss("mse", x, target, reduction)


@binding("l1_loss", api="Flux.Losses.mae")
def l1_loss(x: Array, target: Array, weight: Array | None, *, reduction: str) -> Program:
    require(weight is None, "there is no weight")
    return _loss("mae", x, target, reduction)


@binding("huber_loss", api="Flux.Losses.huber_loss")
def huber_loss(x: Array, target: Array, weight: Array | None, *, reduction: str, delta: float) -> Program:
    require(weight is None, "there is no weight")
    return _loss("huber_loss", x, target, reduction, delta=delta)


@binding(
    "msle_loss", api="Flux.Losses.msle", defaults={"clamp": False}, note="its eps is our offset: that of the dtype"
)
def msle_loss(x: Array, target: Array, *, reduction: str, eps: float, offset: float, clamp: bool) -> Program:
    require(not clamp, "it does not clamp")
    return _loss("msle", x, target, reduction, eps=typed(offset, x))


@binding("poisson_loss", api="Flux.Losses.poisson_loss", defaults={"eps": 0.0})
def poisson_loss(x: Array, target: Array, *, full: bool, eps: float, reduction: str) -> Program:
    require(not full and not eps, "there is no Stirling term, and no eps")
    return _loss("poisson_loss", x, target, reduction)


@binding("softmax_cross_entropy", api="Flux.Losses.logitcrossentropy")
def softmax_cross_entropy(
    x: Array, target: Array, weight: Array | None, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Program:
    require(weight is None and not label_smoothing, "there is no weight or smoothing")
    require(not safe and not top_up, "it is the plain sum")
    return _over_classes("logitcrossentropy", x, target, reduction)


@binding("categorical_cross_entropy", api="Flux.Losses.crossentropy", note="it adds the dtype's eps to x")
def categorical_cross_entropy(
    x: Array, target: Array, *, reduction: str, label_smoothing: float, normalize: bool, eps: float
) -> Program:
    require(not label_smoothing and not normalize, "there is no smoothing or normalizing")
    require(not eps and _positive(x), "it adds its eps, and does not clip")
    return _over_classes("crossentropy", x, target, reduction, eps=0)


@binding("binary_cross_entropy", api="Flux.Losses.binarycrossentropy", note="it adds the dtype's eps to x and 1 - x")
def binary_cross_entropy(
    x: Array, target: Array, weight: Array | None, *, reduction: str, label_smoothing: float, eps: float
) -> Program:
    require(weight is None and not label_smoothing, "there is no weight or smoothing")
    require(not eps and _positive(x, below_one=True), "it adds its eps, and does not clip")
    return _loss("binarycrossentropy", x, target, reduction, eps=0)


@binding("binary_cross_entropy_with_logits", api="Flux.Losses.logitbinarycrossentropy")
def binary_cross_entropy_with_logits(
    x: Array, target: Array, weight: Array | None, pos_weight: Array | None, *, reduction: str, label_smoothing: float
) -> Program:
    require(weight is None and pos_weight is None and not label_smoothing, "there is no weight or smoothing")
    return _loss("logitbinarycrossentropy", x, target, reduction)


@binding(
    "binary_focal_loss",
    api="Flux.Losses.binary_focal_loss",
    defaults={"from_logits": False},
    note="it adds the dtype's eps to x, and takes the logarithm after mixing by a soft label",
)
def binary_focal_loss(
    x: Array,
    target: Array,
    *,
    alpha: float | None,
    gamma: float,
    reduction: str,
    label_smoothing: float,
    from_logits: bool,
    eps: float,
) -> Program:
    require(alpha is None and not label_smoothing and not from_logits, "there is no alpha or smoothing, and no logits")
    require(not eps and _positive(x, below_one=True), "it adds its eps, and does not clip")
    require(bool(np.isin(values_of(target), (0, 1)).all()), "it is another function of soft labels")
    program = _loss("binary_focal_loss", x, target, reduction, gamma=gamma if gamma % 1 else int(gamma), eps=0)
    return program.having(constant=("target",))


@binding(
    "categorical_focal_loss", api="Flux.Losses.focal_loss", defaults={"alpha": 1.0}, note="it adds the dtype's eps to x"
)
def categorical_focal_loss(
    x: Array,
    target: Array,
    *,
    alpha: float | tuple[float, ...],
    gamma: float,
    reduction: str,
    label_smoothing: float,
    from_logits: bool,
    normalize: bool,
    eps: float,
) -> Program:
    require(alpha == 1 and not label_smoothing, "there is no alpha or smoothing")
    require(not from_logits and not normalize, "it takes probabilities as they are")
    require(not eps and _positive(x), "it adds its eps, and does not clip")
    return _over_classes("focal_loss", x, target, reduction, gamma=gamma if gamma % 1 else int(gamma), eps=0)


@binding("label_smoothing", api="Flux.Losses.label_smoothing")
def label_smoothing(x: Array, *, alpha: float, dim: int) -> Program:
    require(0 < alpha < 1, "alpha is strictly between 0 and 1")
    axes = list(range(x.ndim - 1))
    axes.insert(dim % x.ndim, x.ndim - 1)
    program = julia("Flux.Losses.label_smoothing($x, $alpha)", x=np.moveaxis(x, dim, -1), alpha=typed(alpha, x))
    return program.having(axes=tuple(axes))


@binding(
    "kl_divergence",
    api="Flux.Losses.kldivergence",
    defaults={"dim": -1, "log_input": False},
    note="it adds the dtype's eps to x",
)
def kl_divergence(x: Array, target: Array, *, reduction: str, dim: int | None, log_input: bool, eps: float) -> Program:
    require(not log_input, "it takes probabilities")
    require(not eps and _positive(x), "it adds its eps, and does not clip")
    # It always sums over an axis, which may be a new one.
    p, q, dims = (x[..., None], target[..., None], 1) if dim is None else (x, target, axis(dim, x))
    return _loss("kldivergence", p, q, reduction, dims=dims, eps=0).having(shape=lambda shape: without(shape, [dims]))


@binding("ctc_loss", api="NNlib.ctc_loss", defaults={"blank": -1}, note="it takes one sequence, and the blank is last")
def ctc_loss(
    x: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    *,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Program:
    require(input_lengths.size == 1, "it takes one sequence")
    frames, labels = input_lengths.item(), targets.ravel()[: target_lengths.item()]
    require(frames > 0 and labels.size > 0, "it needs a frame and a label")
    require(not zero_infinity and (reduction != "mean" or labels.size == 1), "the loss is not scaled or zeroed")
    order = [*(label for label in range(x.shape[-1]) if label != blank), blank]
    scores = x.reshape(len(x), x.shape[-1])[:frames, order]
    program = julia("NNlib.ctc_loss($x, $labels)", x=scores, labels=np.argsort(order)[labels] + 1)
    return program.having(shape=lambda shape: input_lengths.shape if reduction == "none" else shape, kernel=True)


@binding("hinge_loss", api="Flux.Losses.hinge_loss")
def hinge_loss(x: Array, target: Array, *, reduction: str) -> Program:
    return _loss("hinge_loss", x, target, reduction)


@binding("squared_hinge_loss", api="Flux.Losses.squared_hinge_loss")
def squared_hinge_loss(x: Array, target: Array, *, reduction: str) -> Program:
    return _loss("squared_hinge_loss", x, target, reduction)


@binding("contrastive_loss", api="Flux.Losses.siamese_contrastive_loss")
def contrastive_loss(x: Array, target: Array, *, margin: float, reduction: str) -> Program:
    return _loss("siamese_contrastive_loss", x, target, reduction, margin=1 if margin == 1 else typed(margin, x))


@binding(
    "dice_loss",
    api="Flux.Losses.dice_coeff_loss",
    defaults={"smooth": 1.0, "eps": 0.0, "squared": True},
    note="the sums run over every axis",
)
def dice_loss(
    x: Array,
    target: Array,
    weight: Array | None,
    *,
    dim: int | tuple[int, ...] | None,
    smooth: float,
    eps: float,
    squared: bool,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Program:
    require(_whole(x, dim) and weight is None and not ignore_background, "the sums run over every axis")
    require(squared and not eps and not from_logits, "it has squares below, no eps and no logits")
    return _loss("dice_coeff_loss", x, target, "mean", smooth=smooth)


@binding(
    "tversky_loss",
    api="Flux.Losses.tversky_loss",
    defaults={"alpha": 0.7, "beta": 0.3, "smooth": 1.0, "eps": 0.0},
    note="the sums run over every axis, and its beta is our alpha",
)
def tversky_loss(
    x: Array,
    target: Array,
    weight: Array | None,
    *,
    alpha: float,
    beta: float,
    dim: int | tuple[int, ...] | None,
    smooth: float,
    eps: float,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Program:
    require(_whole(x, dim) and weight is None and not ignore_background, "the sums run over every axis")
    require(alpha + beta == 1, "the two weights add up to 1")
    require(smooth == 1 and not eps and not from_logits, "it smooths by 1, and has no eps and no logits")
    return _loss("tversky_loss", x, target, "mean", beta=alpha)
