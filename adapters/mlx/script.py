"""How a bug-report script makes a call in MLX. It mirrors the driver, and does not import MLX."""

from __future__ import annotations

from collections.abc import Iterator

from ..call import Call, Tensor
from ..drivers import curvature
from ..drivers.memory import memory
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import Wanted

IMPORTS = {"mx": "import mlx.core as mx"}
VMAP = "mx.vmap(one, {axes}, {stacking})({tensors})"


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.scripts.script.call_source`. MLX has no probe."""
    on_cpu = wanted.device == "cpu"
    yield f"mx.set_default_device(mx.{'cpu' if on_cpu else 'gpu'})" + ("" if on_cpu else "  # set MLX_ENABLE_TF32=0")
    yield "mx.disable_compile()"
    for name, tensor in call.tensors.items():
        if tensor is not None:
            yield from _conversion(name, tensor, f"mx.{'bool_' if tensor.dtype == 'bool' else tensor.dtype}")
    if wanted.stage == "forward":
        yield from binding.lines
        result = binding.outputs[int(wanted.item)]
    else:
        yield from _derivative(call, wanted, binding)
        result = "result"
    yield f"got = np.array({result}.astype(mx.float64{'' if on_cpu else ', stream=mx.cpu'}))"
    yield f'got_dtype = str({result}.dtype).removeprefix("mlx.core.")'
    if not on_cpu:
        yield f'got_place = "{wanted.device}"  # all devices share one memory'


def _conversion(name: str, tensor: Tensor, dtype: str) -> Iterator[str]:
    shape = tensor.values.shape
    if not tensor.values.size or not (place := memory(shape, tensor.layout)):
        yield f"{name} = mx.array({name}, {dtype})"
        return
    yield f"buffer = np.full({place.size}, {'np.nan' if 'float' in tensor.dtype else 1}, {name}.dtype)"
    stored = f"buffer[{place.offset}:], {place.shape}, [step * buffer.itemsize for step in {place.strides}]"
    yield f"np.lib.stride_tricks.as_strided({stored})[...] = {name if place.shape == shape else f'{name}[:1]'}"
    view = f"mx.as_strided(mx.array(buffer, {dtype}), {place.shape}, {place.strides}, {place.offset})"
    yield f"{name} = mx.broadcast_to({view}, {shape})"


def _derivative(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    stage, item = wanted.stage, wanted.item
    floats = [name for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype]
    primals = ", ".join(floats)
    pulled = [int(item)] if stage == "jvp" else [i for i, dy in enumerate(call.cotangents) if dy is not None]
    yield f"\ndef f({primals}):"
    yield from (f"    {line}" for line in binding.lines)
    yield f"    return [{', '.join(binding.outputs[i] for i in pulled)}]\n"
    if stage != "gradient":
        for name in floats:
            yield from _conversion(f"t_{name}", call.tangents[name], f"{name}.dtype")
        yield f"tangents = [{', '.join(f't_{name}' for name in floats)}]"
    if stage == "jvp":
        yield f"result = mx.jvp(f, [{primals}], tangents)[1][0]"
        return
    if stage == "second_order" and call.derivative == curvature.FORWARD_OVER_FORWARD:
        units = ", ".join("unit" if name == item else f"mx.zeros_like({name})" for name in floats)
        twice = f"mx.jvp(lambda *primals: mx.jvp(f, primals, tangents)[1], [{primals}], [{units}])[1]"
        yield from curvature.source(call, str(item), f"mx.array(unit, {item}.dtype)", twice, "np.array(y.tolist())")[
            :-1
        ]
        yield f"result = mx.array(second, {item}.dtype)"
        return
    yield f"outputs = f({primals})"
    for position, (index, dy) in enumerate((index, dy) for index, dy in enumerate(call.cotangents) if dy):
        yield from _conversion(f"dy{index}", dy, f"outputs[{position}].dtype")
    yield f"cotangents = [{', '.join(f'dy{i}' for i in pulled)}]"
    if stage == "gradient":
        yield f"outputs, gradients = mx.vjp(f, [{primals}], cotangents)"
        yield f"result = {f'gradients[{floats.index(item)}]' if isinstance(item, str) else 'outputs[0]'}"
        return
    yield "\ndef gradients(*primals):"
    yield "    return mx.vjp(f, primals, cotangents)[1]\n"
    outer = "jvp" if call.derivative == "forward_over_reverse" else "vjp"
    if outer == "vjp":
        yield f"tangents = [t.astype(g.dtype) for t, g in zip(tangents, gradients({primals}))]"
    yield f"result = mx.{outer}(gradients, [{primals}], tangents)[1][{floats.index(str(item))}]"
