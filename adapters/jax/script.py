"""How a bug-report script makes a call in jax. It mirrors the driver, and does not import jax."""

from __future__ import annotations

from collections.abc import Iterator

from ..call import Call
from ..excerpt import Excerpt
from ..script import Wanted

IMPORTS = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "itemgetter": "from operator import itemgetter"}


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.script.call_source`."""
    stage, item = wanted.stage, wanted.item
    dtypes = {name: tensor.dtype for name, tensor in call.tensors.items() if tensor is not None}
    x64 = "float64" in dtypes.values()
    if x64:
        yield 'jax.config.update("jax_enable_x64", True)'
    for name, dtype in dtypes.items():
        yield f"{name} = jnp.asarray({name}, jnp.{'int32' if dtype == 'int64' and not x64 else dtype})"
    inputs, outputs = ", ".join(dtypes), ", ".join(binding.outputs)
    yield f"\ndef f({inputs}):"
    yield from (f"    {line}" for line in binding.lines)
    yield f"    return {outputs}\n"
    run = "{}" if wanted.mode == "eager" else "jax.jit({})"
    if stage == "gradient":
        primals = [name for name in call.differentiate if "float" in dtypes.get(name, "")]
        yield from _gradient(call, list(dtypes), primals, run)
    if isinstance(item, str):
        result = f"d{item}"
    else:
        result = "y"
        yield f"y = {run.format('f')}({inputs})" + (f"[{item}]" if len(binding.outputs) > 1 else "")
    yield f"got, got_dtype = np.array({result}, np.float64), {result}.dtype.name"


def _gradient(call: Call, inputs: list[str], primals: list[str], run: str) -> Iterator[str]:
    pulled = [i for i, dy in enumerate(call.cotangents) if dy is not None]
    forward = f"f({', '.join(inputs)})"
    if len(pulled) < len(call.cotangents):
        forward = f"{forward}[{pulled[0]}]" if len(pulled) == 1 else f"itemgetter{tuple(pulled)}({forward})"
    whole = primals == inputs and len(pulled) == len(call.cotangents)
    function = "f" if whole else f"lambda {', '.join(primals)}: {forward}"
    if len(pulled) == 1:
        cotangents = f"dy{pulled[0]}.astype(y.dtype)"
    else:
        cotangents = f"({', '.join(f'dy{i}.astype(y[{position}].dtype)' for position, i in enumerate(pulled))})"
    arguments = ", ".join([*inputs, *(f"dy{i}" for i in pulled)])
    yield f"def both_passes({arguments}):"
    yield f"    y, pullback = jax.vjp({function}, {', '.join(primals)})"
    yield f"    return y, *pullback({cotangents})\n"
    yield f"y, {', '.join(f'd{name}' for name in primals)} = {run.format('both_passes')}({arguments})"
