"""Recurrent layers."""

from __future__ import annotations

from .catalogue import declare
from .draw import Draw


@declare(outputs=("y", "h", "c"))
def lstm(d: Draw) -> None:
    shape = d.shape("x", (3,), longest=(513, 33, 513), least=(1, 1), later=1)
    d.require(len(shape) == 3, "x must be (batch, time, features)")
    batch, time, features = shape
    hidden = d.size("weight_hh", 1, longest=67, empty=False)
    d.afford(batch * time * hidden * 16)
    d.tensor("x", shape)
    d.tensor("weight_ih", (4 * hidden, features), "weight")
    d.tensor("weight_hh", (4 * hidden, hidden), "weight")
    d.optional("bias", (4 * hidden,), "bias")
    # Frameworks take the two halves of the state together or not at all.
    names = [name for name in ("h0", "c0") if d.narrowing.allows(name)]
    if any(name in (*d.narrowing.present, *d.pins.shapes) for name in names) or (names and d.present(names[0])):
        for name in names:
            d.tensor(name, (batch, hidden))
