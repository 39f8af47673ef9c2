"""How a bug-report script makes a call in TensorFlow. It mirrors the driver, and does not import TensorFlow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..call import Call
from ..drivers.curvature import FORWARD_OVER_FORWARD
from ..drivers.ways import BACKWARD_TWICE
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import RETRACE, Wanted

IMPORTS = {"tf": "import tensorflow as tf", "suppress": "from contextlib import suppress"}
PROBE = "the concrete function"
KINDS = {"cpu": "CPU", "cuda": "GPU"}
VMAP = (
    "tf.vectorized_map(tf.autograph.experimental.do_not_convert(lambda {first}: one({tensors})), {first}, "
    "fallback_to_while_loop=False)"
)


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.scripts.script.call_source`."""
    first = call.placement == "first"
    if first and wanted.device == "cpu":
        yield from _call(call, wanted, binding, placed=False)
        return
    if wanted.device == "cpu":
        yield 'cpu = tf.config.list_physical_devices("CPU")[0]'
        yield "with suppress(RuntimeError):  # the CPU can be split only before the first op"
        yield "    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"
    else:
        yield "tf.config.experimental.enable_tensor_float_32_execution(False)"
    yield f'with tf.device(tf.config.list_logical_devices("{KINDS[wanted.device]}")[{0 if first else -1}].name):'
    yield from _indented(_call(call, wanted, binding, placed=True))


def _indented(block: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" if line else "" for line in block)


def _call(call: Call, wanted: Wanted, binding: Excerpt, *, placed: bool) -> Iterator[str]:
    stage, item = wanted.stage, wanted.item
    given = {name: x.dtype for name, x in call.tensors.items() if x}
    sources = [name for name in call.differentiate if "float" in given.get(name, "")]
    if stage in ("gradient", "second_order"):
        given |= {f"dy{i}": dy.dtype for i, dy in enumerate(call.cotangents) if dy}
    if stage in ("jvp", "second_order"):
        given |= {f"t_{name}": given[name] for name in sources}
    for name, dtype in given.items():
        constant = f"tf.constant({name}, tf.{dtype})"
        yield f"{name} = {f'tf.identity({constant})' if placed else constant}"
    body, derivatives = _passes(call, wanted, binding, sources)
    if isinstance(item, str):
        result = f"{'dd' if stage == 'second_order' else 'd'}{item}"
    else:
        result = "jvp" if stage == "jvp" else binding.outputs[item]
    if wanted.mode != "eager" or wanted.probe:
        # Every result is returned, or the graph would drop the code behind it.
        results = list(dict.fromkeys([*binding.outputs, *derivatives]))
        inputs, outputs = ", ".join(given), ", ".join(results)
        yield from (
            "",
            f"@tf.function({'jit_compile=True, ' if wanted.mode == 'compiled' else ''}autograph=False)",
        )
        yield f"def passes({inputs}):"
        yield from _indented([*body, f"return {outputs}", ""])
        if wanted.probe == RETRACE:
            yield from [f"passes({inputs})"] * 2
            yield "retraced = passes.experimental_get_tracing_count() > 1"
            return
        if wanted.probe:
            yield f"{outputs} = passes.get_concrete_function({inputs}).structured_outputs"
            yield f"got_dtype, got_weak = {result}.dtype.name, False"
            yield f"got_shape = None if {result}.shape.rank is None else tuple({result}.shape)"
            return
        yield f"{outputs} = passes({inputs})"
    else:
        yield from body
    yield f"got, got_dtype = np.array({result}.numpy(), np.float64), {result}.dtype.name"
    if placed:
        yield f'got_place = {result}.device.split("device:")[-1]'


def _passes(call: Call, wanted: Wanted, binding: Excerpt, sources: list[str]) -> tuple[list[str], list[str]]:
    """The lines of the passes, and the names of the derivatives that they leave."""
    if wanted.stage == "forward":
        return list(binding.lines), []
    tangents = [f"t_{name}" for name in sources]
    accumulator = f"with tf.autodiff.ForwardAccumulator({_group(sources)}, {_group(tangents)}) as accumulator:"
    if wanted.stage == "jvp":
        jvp = f'jvp = accumulator.jvp({binding.outputs[int(wanted.item)]}, unconnected_gradients="zero")'
        return [accumulator, *_indented(binding.lines), jvp], ["jvp"]
    first, second = [f"d{name}" for name in sources], [f"dd{name}" for name in sources]
    pulled = {y: f"tf.cast(dy{i}, {y}.dtype)" for i, y in enumerate(binding.outputs) if call.cotangents[i]}
    if wanted.stage == "second_order" and call.derivative == FORWARD_OVER_FORWARD:
        inputs = ", ".join(name for name, x in call.tensors.items() if x)
        return _forward_twice(str(wanted.item), inputs, accumulator, binding, pulled), [f"dd{wanted.item}"]
    body = _taped("tape", binding.lines, sources, pulled, first, twice=call.way == BACKWARD_TWICE)
    if wanted.stage == "gradient":
        return body, first
    if call.derivative == "reverse_over_reverse":
        return _taped("outer", body, sources, dict(zip(first, tangents, strict=True)), second), first + second
    product = f'{", ".join(second)} = accumulator.jvp({_group(first)}, unconnected_gradients="zero")'
    return [accumulator, *_indented(body), product], first + second


def _forward_twice(item: str, inputs: str, accumulator: str, binding: Excerpt, pulled: dict[str, str]) -> list[str]:
    places = [binding.outputs.index(y) for y in pulled]
    zero = 'unconnected_gradients="zero"'
    element = [
        f"unit = tf.reshape(tf.one_hot(position, tf.size({item}), dtype={item}.dtype), {item}.shape)",
        f"with tf.autodiff.ForwardAccumulator({item}, unit) as outer:",
        *_indented(
            [
                accumulator,
                f"    outputs = f({inputs})",
                f"slopes = accumulator.jvp([outputs[i] for i in {places}], {zero})",
            ]
        ),
        f"pairs = zip(outer.jvp(slopes, {zero}), [{', '.join(pulled.values())}])",
        f"return tf.cast(sum(tf.reduce_sum(y * dy) for y, dy in pairs), {item}.dtype)",
    ]
    row = f"tf.map_fn(element, tf.range(tf.size({item})), fn_output_signature={item}.dtype)"
    return [
        f"def f({inputs}):",
        *_indented([*binding.lines, f"return [{', '.join(binding.outputs)}]", ""]),
        "def element(position):",
        *_indented([*element, ""]),
        f"{', '.join(binding.outputs)}, = f({inputs})",
        f"dd{item} = tf.reshape({row}, {item}.shape)",
    ]


def _taped(
    tape: str, block: Iterable[str], sources: list[str], pulled: dict[str, str], names: list[str], twice: bool = False
) -> list[str]:
    """Run the block under a tape, and leave in `names` the sources' gradients for the cotangents in `pulled`."""
    arguments = ", ".join(map(_group, (list(pulled), sources, list(pulled.values()))))
    dense = "tf.convert_to_tensor(gradients)" if len(names) == 1 else "map(tf.convert_to_tensor, gradients)"
    return [
        f"with tf.GradientTape({'persistent=True' if twice else ''}) as {tape}:",
        *_indented([f"{tape}.watch({_group(sources)})", *block]),
        *[f'gradients = {tape}.gradient({arguments}, unconnected_gradients="zero")'] * (2 if twice else 1),
        f"{', '.join(names)} = {dense}",
    ]


def _group(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"
