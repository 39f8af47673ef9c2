"""Softmaxes in NNlib."""

from ..binding import binding, require
from .program import Array, Program, axis, julia, reduced_axes, without


@binding("softmax", api="NNlib.softmax")
def softmax(x: Array, *, dim: int) -> Program:
    return julia("NNlib.softmax($x; dims=$dims)", x=x, dims=axis(dim, x))


@binding("log_softmax", api="NNlib.logsoftmax")
def log_softmax(x: Array, *, dim: int) -> Program:
    return julia("NNlib.logsoftmax($x; dims=$dims)", x=x, dims=axis(dim, x))


@binding("logsumexp", api="NNlib.logsumexp", defaults={"dim": None, "keepdim": True})
def logsumexp(
    x: Array, weight: Array | None, mask: Array | None, *, dim: int | tuple[int, ...] | None, keepdim: bool
) -> Program:
    require(weight is None and mask is None, "there is no weight or mask")
    dims = reduced_axes(dim, x)
    program = julia("NNlib.logsumexp($x; dims=$dims)", x=x, dims=dims[0] if len(dims) == 1 else dims)
    return program if keepdim else program.having(shape=lambda shape: without(shape, dims))
