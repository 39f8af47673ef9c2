"""How a bug-report script makes a call in MLX. It mirrors the driver, and does not import MLX."""

from __future__ import annotations

from collections.abc import Iterator

from ..call import Call
from ..excerpt import Excerpt
from ..script import Wanted

IMPORTS = {"mx": "import mlx.core as mx"}


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.script.call_source`."""
    stage, item = wanted.stage, wanted.item
    yield "mx.set_default_device(mx.cpu)"
    yield "mx.disable_compile()"
    for name, tensor in call.tensors.items():
        if tensor is not None:
            yield f"{name} = mx.array({name}, mx.{'bool_' if tensor.dtype == 'bool' else tensor.dtype})"
    if stage == "forward":
        yield from binding.lines
        result = binding.outputs[int(item)]
    else:
        primals = ", ".join(call.differentiate)
        pulled = [i for i, dy in enumerate(call.cotangents) if dy is not None]
        yield f"\ndef f({primals}):"
        yield from (f"    {line}" for line in binding.lines)
        yield f"    return [{', '.join(binding.outputs[i] for i in pulled)}]\n"
        cotangents = ", ".join(f"dy{i}" for i in pulled)
        yield f"cotangents = [mx.array(dy, y.dtype) for dy, y in zip([{cotangents}], f({primals}))]"
        yield f"outputs, gradients = mx.vjp(f, [{primals}], cotangents)"
        result = f"gradients[{call.differentiate.index(item)}]" if isinstance(item, str) else "outputs[0]"
    yield f'got, got_dtype = np.array({result}.astype(mx.float64)), str({result}.dtype).removeprefix("mlx.core.")'
