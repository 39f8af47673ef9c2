"""Recurrent layers in torch."""

from typing import Any

import torch

from ..binding import binding


@binding("lstm", api="torch.nn.LSTM")
def lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    # On the meta device, the layer draws no random weights of its own.
    layer = torch.nn.LSTM(
        weight_ih.shape[1], weight_hh.shape[1], bias=bias is not None, batch_first=True, device="meta"
    )
    parameters = {"weight_ih_l0": weight_ih, "weight_hh_l0": weight_hh}
    if bias is not None:
        parameters.update(bias_ih_l0=bias, bias_hh_l0=torch.zeros_like(bias))
    state = None if h0 is None else (h0[None], c0[None])
    y, (h, c) = torch.func.functional_call(layer, parameters, (x, state))
    return y, h[0], c[0]
