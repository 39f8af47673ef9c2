"""How a bug-report script makes a call in torch. It mirrors the driver, and does not import torch."""

from __future__ import annotations

from collections.abc import Iterator

from ..call import Call, Tensor
from ..excerpt import Excerpt
from ..script import Wanted

IMPORTS = {"torch": "import torch"}


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.script.call_source`."""
    stage, item = wanted.stage, wanted.item
    for name, tensor in call.tensors.items():
        if tensor is not None:
            # In the forward stage too: torch may choose another kernel when a gradient is required.
            leaf = ".requires_grad_()" if name in call.differentiate and "float" in tensor.dtype else ""
            *steps, last = _conversion(name, tensor, f"torch.{tensor.dtype}")
            yield from (*steps, last + leaf)
    yield from binding.lines
    if stage == "gradient":
        pulled = {f"dy{i}": (binding.outputs[i], dy) for i, dy in enumerate(call.cotangents) if dy is not None}
        for name, (y, dy) in pulled.items():
            yield from _conversion(name, dy, f"{y}.dtype")
        outputs, cotangents = ", ".join(y for y, _ in pulled.values()), ", ".join(pulled)
        yield (
            f"{outputs}.backward({cotangents})"
            if len(pulled) == 1
            else f"torch.autograd.backward([{outputs}], [{cotangents}])"
        )
    result = f"{item}.grad" if isinstance(item, str) else binding.outputs[item]
    yield f'got, got_dtype = {result}.detach().double().numpy(), str({result}.dtype).removeprefix("torch.")'


def _conversion(name: str, tensor: Tensor, dtype: str) -> Iterator[str]:
    shape = tensor.values.shape
    yield f"{name} = torch.tensor({name}, dtype={dtype})"
    if tensor.layout == "transposed" and len(shape) >= 2:
        axes = tuple(reversed(range(len(shape))))
        yield f"{name} = {name}.permute{axes}.contiguous().permute{axes}"
    elif tensor.layout == "channels_last" and len(shape) >= 3:
        yield f"{name} = {name}.movedim(1, -1).contiguous().movedim(-1, 1)"
    elif tensor.layout == "sliced" and shape:
        junk = "torch.nan" if "float" in tensor.dtype else "1"
        yield f"{name} = {name}.new_full({(*shape[:-1], 2 * shape[-1] + 1)}, {junk})[..., 1::2].copy_({name})"
    elif tensor.layout == "broadcast" and shape:
        yield f"{name} = {name}[:1].expand({shape})"
