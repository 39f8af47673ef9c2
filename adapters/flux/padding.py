"""Padding in NNlib. Our `pad` starts at the last axis, which is Julia's first."""

from ..binding import binding, require
from ..windows import pad_widths, widths_fit
from .program import Array, Program, Shape, julia, typed


@binding("pad_constant", api="NNlib.pad_constant")
def pad_constant(x: Array, *, pad: Shape, value: float | None) -> Program:
    require(min(pad) >= 0, "it does not crop")
    dims = tuple(range(1, len(pad) // 2 + 1))
    call = "NNlib.pad_constant($x, $pad, $value; dims=$dims)"
    return julia(call, x=x, pad=pad, value=typed(value or 0, x), dims=dims)


@binding("pad_reflect", api="NNlib.pad_reflect")
def pad_reflect(x: Array, *, pad: Shape) -> Program:
    require(min(pad) >= 0, "it does not crop")
    require(widths_fit(pad_widths(pad, x.ndim), x.shape, 1), "a width is less than its axis")
    return julia("NNlib.pad_reflect($x, $pad)", x=x, pad=pad).having(kernel=True)  # `reverse`


@binding("pad_symmetric", api="NNlib.pad_symmetric")
def pad_symmetric(x: Array, *, pad: Shape) -> Program:
    require(min(pad) >= 0, "it does not crop")
    require(widths_fit(pad_widths(pad, x.ndim), x.shape, 0), "a width is at most its axis")
    return julia("NNlib.pad_symmetric($x, $pad)", x=x, pad=pad).having(kernel=True)


@binding("pad_circular", api="NNlib.pad_circular")
def pad_circular(x: Array, *, pad: Shape) -> Program:
    require(min(pad) >= 0, "it does not crop")
    require(widths_fit(pad_widths(pad, x.ndim), x.shape, 0), "a width is at most its axis")
    return julia("NNlib.pad_circular($x, $pad)", x=x, pad=pad)


@binding("pad_replicate", api="NNlib.pad_repeat")
def pad_replicate(x: Array, *, pad: Shape) -> Program:
    require(min(pad) >= 0, "it does not crop")
    return julia("NNlib.pad_repeat($x, $pad)", x=x, pad=pad)
