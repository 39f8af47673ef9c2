"""Dropout in NNlib and Flux."""

from ..binding import binding, require
from .program import Array, Program, julia


@binding("dropout", api="NNlib.dropout")
def dropout(x: Array, *, p: float, training: bool, seed: int) -> Program:
    require(training, "it always drops")
    require(x.ndim > 0, "it takes arrays, not numbers")
    return julia("NNlib.dropout($x, $p)", x=x, p=p).having(seed=seed)


@binding("channel_dropout", api="NNlib.dropout")
def channel_dropout(x: Array, *, p: float, training: bool, seed: int) -> Program:
    require(training, "it always drops")
    return julia("NNlib.dropout($x, $p; dims=$dims)", x=x, p=p, dims=(x.ndim - 1, x.ndim)).having(seed=seed)


@binding("alpha_dropout", api="Flux.AlphaDropout")
def alpha_dropout(x: Array, *, p: float, training: bool, seed: int) -> Program:
    require(x.ndim > 0, "it takes arrays, not numbers")
    layer = f"Flux.{'trainmode' if training else 'testmode'}!(Flux.AlphaDropout($p))"
    return julia("layer($x)", layer=layer, x=x, p=p).having(seed=seed)
