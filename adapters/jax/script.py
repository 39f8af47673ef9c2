"""How a bug-report script makes a call in jax. It mirrors the driver, and does not import jax."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..call import Call, Tensor
from ..drivers.curvature import FORWARD_OVER_FORWARD
from ..drivers.ways import BACKWARD_TWICE
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import RETRACE, Wanted
from .placement import partition

IMPORTS = {
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "itemgetter": "from operator import itemgetter",
    "NamedSharding": "from jax.sharding import Mesh, NamedSharding, PartitionSpec",
}
VMAP = "jax.vmap(one, {axes}, {stacking})({tensors})"
VJP, CAST = "jax.vjp", "astype"


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.scripts.script.call_source`."""
    stage, item = wanted.stage, wanted.item
    inputs = {name: x for name, x in call.tensors.items() if x}
    primals = [name for name in call.differentiate if name in inputs and "float" in inputs[name].dtype]
    cotangents = {f"dy{i}": dy for i, dy in enumerate(call.cotangents) if dy and stage in ("gradient", "second_order")}
    tangents = {f"t_{name}": inputs[name] for name in primals if stage in ("jvp", "second_order")}
    placed = wanted.device != "cpu" or call.placement != "first"
    yield from _settings(call.placement, wanted.device)
    yield from _conversions(inputs | tangents)
    if placed:
        yield from _placement(inputs | cotangents | tangents, call.placement, wanted.device)
    yield f"\ndef f({', '.join(inputs)}):"
    yield from (f"    {line}" for line in binding.lines)
    yield f"    return {', '.join(binding.outputs)}\n"
    if wanted.probe == RETRACE:
        yield from _twice(", ".join(inputs))
        return

    def run(function: str, *names: str) -> str:
        if wanted.probe:
            return f"jax.eval_shape({function}, {', '.join(names)})"
        return f"{function if wanted.mode == 'eager' else f'jax.jit({function})'}({', '.join(names)})"

    index = f"[{item}]" if len(binding.outputs) > 1 else ""
    result = f"d{item}" if isinstance(item, str) else "y"
    if cotangents and (stage == "gradient" or call.derivative != FORWARD_OVER_FORWARD):
        yield from _both_passes(call, list(inputs), primals)
    if stage == "gradient":
        yield f"y, {', '.join(f'd{name}' for name in primals)} = {run('both_passes', *inputs, *cotangents)}"
    if stage == "second_order":
        yield from _second_order(call, list(inputs), list(cotangents), primals)
        result = f"dd{item}"
        yield f"{result} = {run('second_order', *inputs, *cotangents, *tangents)}[{primals.index(str(item))}]"
    elif stage == "jvp":
        yield f"def forward_mode({', '.join([*inputs, *tangents])}):"
        function = _of(primals, list(inputs))
        yield f"    return jax.jvp({function}, {_tuple(primals)}, {_tuple(list(tangents))})[1]\n"
        result = "t_y"
        yield f"t_y = {run('forward_mode', *inputs, *tangents)}{index}"
    elif isinstance(item, int):
        yield f"y = {run('f', *inputs)}{index}"
    if wanted.probe:
        yield f"got_dtype, got_shape, got_weak = {result}.dtype.name, {result}.shape, {result}.weak_type"
        return
    yield f"got, got_dtype = np.array({result}, np.float64), {result}.dtype.name"
    if placed:
        yield f'got_place = ", ".join(sorted(f"{{d.platform}}:{{d.id}}" for d in {result}.devices()))'


def _conversions(tensors: Mapping[str, Tensor]) -> Iterator[str]:
    x64 = any(x.dtype == "float64" for x in tensors.values())
    if x64:
        yield 'jax.config.update("jax_enable_x64", True)'
    for name, x in tensors.items():
        yield f"{name} = jnp.asarray({name}, jnp.{'int32' if x.dtype == 'int64' and not x64 else x.dtype})"


def _settings(placement: str, device: str) -> Iterator[str]:
    """These must come before the first array."""
    if device != "cpu":
        yield 'jax.config.update("jax_default_matmul_precision", "highest")'
    elif placement != "first":
        yield 'jax.config.update("jax_num_cpu_devices", 2)'


def _placement(tensors: Mapping[str, Tensor], placement: str, device: str) -> Iterator[str]:
    yield f'devices = jax.devices("{device}")'
    sharded = placement.startswith("sharded")
    if sharded:
        yield 'mesh = Mesh(np.array(devices[:1] + devices[1:][-1:]), ("devices",))'
    for name, x in tensors.items():
        if sharded:
            spec = ", ".join(f'"{axis}"' if axis else "None" for axis in partition(x.values.shape, placement))
            yield f"{name} = jax.device_put({name}, NamedSharding(mesh, PartitionSpec({spec})))"
        else:
            yield f"{name} = jax.device_put({name}, devices[{0 if placement == 'first' else -1}])"


def _twice(inputs: str) -> Iterator[str]:
    yield "traces = []"
    yield "counted = jax.jit(lambda *inputs: traces.append(inputs) or f(*inputs))"
    yield f"counted({inputs}), counted({inputs})"
    yield "retraced = len(traces) > 1"


def _both_passes(call: Call, inputs: list[str], primals: list[str]) -> Iterator[str]:
    pulled = [i for i, dy in enumerate(call.cotangents) if dy is not None]
    function = _of(primals, inputs)
    if len(pulled) < len(call.cotangents):
        forward = f"f({', '.join(inputs)})"
        forward = f"{forward}[{pulled[0]}]" if len(pulled) == 1 else f"itemgetter{tuple(pulled)}({forward})"
        function = f"lambda {', '.join(primals)}: {forward}"
    if len(pulled) == 1:
        cotangents = f"dy{pulled[0]}.astype(y.dtype)"
    else:
        cotangents = _tuple([f"dy{i}.astype(y[{position}].dtype)" for position, i in enumerate(pulled)])
    yield f"def both_passes({', '.join([*inputs, *(f'dy{i}' for i in pulled)])}):"
    yield f"    y, pullback = jax.vjp({function}, {', '.join(primals)})"
    if call.way == BACKWARD_TWICE:
        yield f"    pullback({cotangents})"
    yield f"    return y, *pullback({cotangents})\n"


def _second_order(call: Call, inputs: list[str], cotangents: list[str], primals: list[str]) -> Iterator[str]:
    arguments, tangents = [*inputs, *cotangents], [f"t_{name}" for name in primals]
    yield f"def second_order({', '.join([*arguments, *tangents])}):"
    if call.derivative == FORWARD_OVER_FORWARD:
        pushed = {dy: f"t[{dy[2:]}]" if len(call.cotangents) > 1 else "t" for dy in cotangents}
        yield f"    def slope({', '.join(primals)}):"
        yield f"        t = jax.jvp({_of(primals, inputs)}, {_tuple(primals)}, {_tuple(tangents)})[1]"
        yield f"        return {' + '.join(f'({t} * {dy}.astype({t}.dtype)).sum()' for dy, t in pushed.items())}\n"
        yield f"    return jax.jacfwd(slope, {tuple(range(len(primals)))})({', '.join(primals)})\n"
        return
    yield f"    def gradients({', '.join(primals)}):"
    yield f"        return both_passes({', '.join(arguments)})[1:]\n"
    if call.derivative == "forward_over_reverse":
        yield f"    return jax.jvp(gradients, {_tuple(primals)}, {_tuple(tangents)})[1]\n"
    else:
        yield f"    g, pullback = jax.vjp(gradients, {', '.join(primals)})"
        yield f"    return pullback({_tuple([f'{t}.astype(g[{i}].dtype)' for i, t in enumerate(tangents)])})\n"


def _of(primals: list[str], inputs: list[str]) -> str:
    """`f` as a function of the primals alone."""
    return "f" if primals == inputs else f"lambda {', '.join(primals)}: f({', '.join(inputs)})"


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
