"""Calls of losses."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .readers import F, Moved, R, Spelt, reads, reshaped

_REDUCTIONS = {0: "none", 1: "mean", 2: "sum", "elementwise_mean": "mean"}


def _reduction(reduction: Any = "mean", size_average: bool | None = None, reduce: bool | None = None) -> str:
    """Either of the two old arguments overrides the new one."""
    if size_average is None and reduce is None:
        return str(_REDUCTIONS.get(reduction, reduction))
    return "none" if reduce is not None and not reduce else "mean" if size_average is None or size_average else "sum"


def _reads_loss(name: str, native: str = "") -> Callable[[R], R]:
    """The reader gets the name, and then by keyword the arguments of F's function, with `reduction` resolved.

    `native` lists the parameters of the native function of this name. Its defaults are F's, but for `reduction`.
    """

    def register(reader: R) -> R:
        if not hasattr(torch.nn.functional, name):
            return reader
        parameters = inspect.signature(getattr(torch.nn.functional, name)).parameters
        defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}

        def read(order: list[str], is_native: bool, /, *arguments: Any, **keywords: Any) -> Spelt | None:
            given = dict(zip(order[: len(arguments)], arguments, strict=True)) | keywords
            if is_native and "reduction" not in given:
                return None  # the schema's default is the mean, but the function in `torch` reduces nothing
            given = defaults | given
            reduction = _reduction(*(given.pop(key, None) for key in ("reduction", "size_average", "reduce")))
            spelling = reader(name, **given)
            return spelling and replace(spelling, options={**spelling.options, "reduction": reduction})

        reads(f"F.{name}", list(parameters), False)(read)
        if native:
            reads(name, native.split(), True)(read)
        return reader

    return register


@_reads_loss("mse_loss", "input target reduction")
@_reads_loss("l1_loss", "input target reduction")
@_reads_loss("huber_loss", "input target reduction delta")
@_reads_loss("smooth_l1_loss", "input target reduction beta")
@_reads_loss("soft_margin_loss", "input target reduction")
@_reads_loss("multilabel_soft_margin_loss")
@_reads_loss("binary_cross_entropy", "input target weight reduction")
def against_target(name: str, input: Any, target: Any, weight: Any = None, **options: float) -> Spelt:
    tensors = {"x": input, "target": target, "weight": weight}
    return Spelt(name, F + name, tensors, {key: float(option) for key, option in options.items()})


def _signs(target: Any) -> bool:
    """The ops are defined for labels of ±1."""
    return bool((target.abs() == 1).all())


def _one_width(*vectors: Any) -> bool:
    """torch takes each norm before it broadcasts, and the ops after."""
    return len({x.shape[-1:] for x in vectors}) == 1


@_reads_loss("hinge_embedding_loss", "input target margin reduction")
def hinge_embedding(name: str, input: Any, target: Any, margin: float) -> Spelt | None:
    return against_target(name, input, target, margin=margin) if _signs(target) else None


@_reads_loss("binary_cross_entropy_with_logits", "input target weight pos_weight reduction")
def with_logits(name: str, input: Any, target: Any, weight: Any, pos_weight: Any) -> Spelt:
    op = name if pos_weight is None else "weighted_binary_cross_entropy"
    return Spelt(op, F + name, {"x": input, "target": target, "weight": weight, "pos_weight": pos_weight})


def _classes(input: Any, target: Any) -> Any:
    """A single example may have its class in a vector."""
    return Moved(target, reshaped()) if input.ndim == 1 else target


@_reads_loss("cross_entropy")
def cross_entropy(name: str, input: Any, target: Any, weight: Any, ignore_index: int, label_smoothing: float) -> Spelt:
    tensors, options = {"x": input, "target": target, "weight": weight}, {"label_smoothing": float(label_smoothing)}
    if target.is_floating_point():
        return Spelt("softmax_cross_entropy", F + name, tensors, options)
    hard = nll_loss(name, input, target, weight, ignore_index)
    return replace(hard, op="sparse_softmax_cross_entropy", options={**hard.options, **options})


@_reads_loss("nll_loss")
def nll_loss(name: str, input: Any, target: Any, weight: Any, ignore_index: int) -> Spelt:
    tensors = {"x": input, "target": _classes(input, target), "weight": weight}
    return Spelt(name, F + name, tensors, {"ignore_index": ignore_index})


@_reads_loss("linear_cross_entropy")
def linear_cross_entropy(
    name: str,
    input: Any,
    linear_weight: Any,
    target: Any,
    weight: Any,
    ignore_index: int | None,
    label_smoothing: float,
    linear_bias: Any = None,
    options: Any = None,
) -> Spelt | None:
    if target.is_floating_point():
        return None
    tensors = {"x": input, "linear_weight": linear_weight, "target": target, "linear_bias": linear_bias}
    own = {"ignore_index": ignore_index, "label_smoothing": float(label_smoothing)}
    plain, chunked = Spelt(name, F + name, {**tensors, "weight": weight}, own), "torch.nn.LinearCrossEntropyOptions"
    if options is None:
        return plain
    if options.acc_policy == "compact":
        return replace(plain, api=f"{chunked}(acc_policy='compact')", trade=("a narrow accumulator", chunked))
    return replace(plain, api=chunked)


@_reads_loss("kl_div", "input target reduction")
def kl_div(name: str, input: Any, target: Any, log_target: bool) -> Spelt | None:
    if torch.broadcast_shapes(input.shape, target.shape)[:1] != input.shape[:1]:
        return None  # "batchmean" would divide by the length that the input had before it was broadcast
    op = "kl_divergence_log_target" if log_target else "kl_divergence"
    return Spelt(op, F + name, {"x": input, "target": target})


@_reads_loss("poisson_nll_loss", "input target log_input full eps reduction")
def poisson(name: str, input: Any, target: Any, log_input: bool, full: bool, eps: float) -> Spelt:
    op, options = ("log_poisson_loss", {}) if log_input else ("poisson_loss", {"eps": float(eps)})
    return Spelt(op, F + name, {"x": input, "target": target}, {"full": full, **options})


@_reads_loss("gaussian_nll_loss")
def gaussian(name: str, input: Any, target: Any, var: Any, full: bool, eps: float) -> Spelt | None:
    tensors, options = {"x": input, "target": target, "var": var}, {"full": full, "eps": float(eps)}
    return Spelt(name, F + name, tensors, options) if isinstance(var, torch.Tensor) else None


@_reads_loss("margin_ranking_loss", "input1 input2 target margin reduction")
def of_pairs(name: str, input1: Any, input2: Any, target: Any, margin: float) -> Spelt:
    return Spelt(name, F + name, {"x": input1, "input2": input2, "target": target}, {"margin": float(margin)})


@_reads_loss("cosine_embedding_loss", "input1 input2 target margin reduction")
def cosine_embedding(name: str, input1: Any, input2: Any, target: Any, margin: float) -> Spelt | None:
    return of_pairs(name, input1, input2, target, margin) if _signs(target) and _one_width(input1, input2) else None


@_reads_loss("multi_margin_loss")
def multi_margin(name: str, input: Any, target: Any, p: int, margin: float, weight: Any) -> Spelt:
    rows = reshaped(*input.shape[:-1])
    tensors = {"x": input if input.ndim else Moved(input, reshaped(1)), "target": Moved(target, rows), "weight": weight}
    outputs = (Moved(0, reshaped()),) if input.ndim < 2 else (Moved(0),)
    return Spelt(name, F + name, tensors, {"p": int(p), "margin": float(margin)}, outputs)


@_reads_loss("multilabel_margin_loss", "input target reduction")
def multilabel_margin(name: str, input: Any, target: Any) -> Spelt:
    rows = reshaped(*input.shape or (1,))
    return Spelt(name, F + name, {"x": Moved(input, rows), "target": Moved(target, rows)})


@_reads_loss("triplet_margin_loss", "anchor positive negative margin p eps swap reduction")
def triplet(
    name: str, anchor: Any, positive: Any, negative: Any, margin: float, p: float, eps: float, swap: bool
) -> Spelt | None:
    if not _one_width(anchor, positive, negative):
        return None
    options = {"margin": float(margin), "p": float(p), "eps": float(eps), "swap": swap}
    return Spelt("triplet_margin_loss", F + name, {"x": anchor, "positive": positive, "negative": negative}, options)


@_reads_loss("triplet_margin_with_distance_loss")
def triplet_with_distance(name: str, distance_function: Any, **others: Any) -> Spelt | None:
    if distance_function is None or distance_function is torch.pairwise_distance:
        return triplet(name, p=2.0, eps=1e-6, **others)
    if type(distance_function) is torch.nn.PairwiseDistance and not distance_function.keepdim:
        return triplet(name, p=distance_function.norm, eps=distance_function.eps, **others)
    return None


@_reads_loss("ctc_loss", "log_probs targets input_lengths target_lengths blank reduction zero_infinity")
def ctc(
    name: str, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, blank: int, zero_infinity: bool
) -> Spelt | None:
    """The op normalises its input and torch does not, so they are one function only of true log-probabilities."""
    excess = log_probs.detach().double().logsumexp(-1).abs()
    if not (excess <= 8 * torch.finfo(log_probs.dtype).eps).all():
        return None
    each = reshaped(*log_probs.shape[1:-1])
    lengths = {"input_lengths": Moved(input_lengths, each), "target_lengths": Moved(target_lengths, each)}
    options = {"blank": blank, "zero_infinity": zero_infinity}
    return Spelt(name, F + name, {"x": log_probs, "targets": targets, **lengths}, options)
