"""Recurrent layers."""

from __future__ import annotations

import math

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.reference.windows import per_axis

from .masks import lengths, with_pinned_batch
from .windows import spans_of, uneven

ACTIVATIONS = ("activation", "gate_activation")
COURSE = ("lengths", "mask", "reverse")


def weights(d: Draw, gates: int, *biases: str, cell: bool = False) -> Shape:
    """Draw x, the weights of so many gates, and the biases. Gives the shape of the state."""
    if cell:
        shape = d.shape("x", (2,), longest=(2100, 2100), least=(1,), later=1)
        d.require(len(shape) == 2, "x must be (batch, features)")
    else:
        shape = d.shape("x", (3,), longest=(513, 33, 513), least=(1, 1), later=1)
        d.require(len(shape) == 3, "x must be (batch, time, features)")
    shape = with_pinned_batch(d, shape, "lengths")
    hidden = d.size("weight_hh", 1, longest=67, empty=False)
    d.afford(math.prod(shape[:-1]) * hidden * 16)
    d.tensor("x", shape)
    d.tensor("weight_ih", (gates * hidden, shape[-1]), "weight")
    d.tensor("weight_hh", (gates * hidden, hidden), "weight")
    for name in biases:
        d.optional(name, (gates * hidden,), "bias")
    return shape[0], hidden


def lstm_state(d: Draw, shape: Shape) -> None:
    """Frameworks take the two halves of the state together or not at all."""
    names = [name for name in ("h0", "c0") if d.narrowing.allows(name)]
    if any(name in (*d.narrowing.present, *d.pins.shapes) for name in names) or (names and d.present(names[0])):
        for name in names:
            d.tensor(name, shape)


def variants(d: Draw, *names: str) -> None:
    """Other activations, and other ways through time."""
    used, (batch, time, *_) = d.extras(*names), d.slots["x"].shape
    for name, value in {"activation": "relu", "gate_activation": "hard_sigmoid", "reverse": True}.items():
        if name in used:
            d.extra(name, (value,), used)
    if "lengths" in used:
        lengths(d, "lengths", batch, time, used)
    if "mask" in used:
        d.tensor("mask", (batch, time), "keep")
    if "reverse" in names and used & {"lengths", "mask"}:
        d.option("hold_output", (True,) if "mask" in used else (True, False, False))


@declare(outputs=("y", "h"), constant=("mask",), composite=True)
def rnn(d: Draw) -> None:
    d.optional("h0", weights(d, 1, "bias"), "data")
    d.option("nonlinearity", ("relu",))
    variants(d, *COURSE)


@declare(outputs=("y", "h", "c"), constant=("mask",), composite=True)
def lstm(d: Draw) -> None:
    lstm_state(d, weights(d, 4, "bias"))
    variants(d, *COURSE, *ACTIVATIONS)


@declare(
    outputs=("y", "h"),
    constant=("mask",),
    conventions=lambda options: each("reset_after", not options["reset_after"]),
    composite=True,
)
def gru(d: Draw) -> None:
    d.optional("h0", weights(d, 3, "bias_ih", "bias_hh"), "data")
    d.option("reset_after", (False, True))
    variants(d, *COURSE, *ACTIVATIONS)


@declare(outputs=("y", "h"), constant=("mask",), composite=True)
def bidirectional_rnn(d: Draw) -> None:
    batch, hidden = weights(d, 1, "bias", "bias_reverse")
    for name in ("weight_ih", "weight_hh"):
        d.tensor(f"{name}_reverse", d.slots[name].shape, "weight")
    d.optional("h0", (2, batch, hidden), "data")
    d.option("nonlinearity", ("relu",))
    d.option("merge", ("sum", "mean", "product", "concat"))
    variants(d, "lengths", "mask")


@declare(composite=True)
def rnn_cell(d: Draw) -> None:
    d.optional("h0", weights(d, 1, "bias", cell=True), "data")
    d.option("nonlinearity", ("relu",))


@declare(outputs=("h", "c"), composite=True)
def lstm_cell(d: Draw) -> None:
    lstm_state(d, weights(d, 4, "bias", cell=True))
    variants(d, *ACTIVATIONS)


@declare(composite=True)
def gru_cell(d: Draw) -> None:
    d.optional("h0", weights(d, 3, "bias_ih", "bias_hh", cell=True), "data")
    variants(d, *ACTIVATIONS)


@declare(composite=True)
def gru_reset_before_cell(d: Draw) -> None:
    d.optional("h0", weights(d, 3, "bias", cell=True), "data")


@declare(outputs=("y", "h", "c"), constant=("mask",), composite=True)
def conv_lstm(d: Draw) -> None:
    rank = len(d.pins.shapes["x"]) - 3 if "x" in d.pins.shapes else _spatial_rank(d)
    d.require(1 <= rank <= 3, "x must be (batch, time, channels) and 1 to 3 spatial axes")
    stride = d.option("stride", (2, *uneven(rank, 1, 2)))
    steps = per_axis("stride", stride, rank)
    strided = max(steps) > 1
    dilation = d.option("dilation", () if strided else (2, *uneven(rank, 1, 2)))
    padding = d.option("padding", (1, "valid") if strided else ("same",))
    if "weight_ih" in d.pins.shapes:
        kernel = tuple(d.pinned("weight_ih", axis - rank) for axis in range(rank))
    else:
        kernel = tuple(d.choice(f"kernel axis {axis}", (1, 3, 2) if rank < 3 else (1, 2)) for axis in range(rank))
    spans = spans_of(kernel, dilation)
    pads = per_axis("padding", 0 if isinstance(padding, str) else padding, rank, 0)
    lost = [0 if padding == "same" else span - 1 - 2 * pad for span, pad in zip(spans, pads, strict=True)]
    least = (1, 1, *(max(n, 0) + 1 for n in lost))
    shape = d.shape("x", (rank + 3,), longest=(300, 4, 67, *[(513, 33, 3)[rank - 1]] * rank), least=least, later=1)
    shape = with_pinned_batch(d, shape, "lengths")
    hidden = d.size("weight_hh", 1, longest=17 // rank, empty=False)
    places = [(size - n - 1) // step + 1 for size, n, step in zip(shape[3:], lost, steps, strict=True)]
    d.afford(math.prod((*shape[:2], *places, *kernel)) * (hidden + shape[2]))
    d.tensor("x", shape)
    d.tensor("weight_ih", (4 * hidden, shape[2], *kernel), "weight")
    d.tensor("weight_hh", (4 * hidden, hidden, *kernel), "weight")
    d.optional("bias", (4 * hidden,), "bias")
    lstm_state(d, (shape[0], hidden, *places))
    variants(d, *COURSE, *ACTIVATIONS)


def _spatial_rank(d: Draw) -> int:
    """That of a pinned option with a value for each axis, or else any."""
    lengths = [len(value) for value in d.pins.options.values() if isinstance(value, tuple)]
    return lengths[0] if lengths else d.choice("spatial axes", (1, 2, 2, 3))
