"""The gates of a transformer's feed-forward layer."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, declare, each
from layerdiff.cases.declare.draw import Draw


def _gate_and_up(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 2, 3, 3, 4), any_rank=True)
    d.tensor("x", shape)
    d.tensor("up", shape)


@declare(composite=True, conventions=lambda _: [Convention(op="geglu", name="geglu")])
def swiglu(d: Draw) -> None:
    _gate_and_up(d)


@declare(composite=True, conventions=lambda _: each("approximate", "tanh", "none"))
def geglu(d: Draw) -> None:
    _gate_and_up(d)
    if d.narrowing.names is not None:  # as for gelu
        d.option("approximate", ("tanh",))
