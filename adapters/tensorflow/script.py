"""How a bug-report script makes a call in TensorFlow. It mirrors the driver, and does not import TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator

from ..call import Call
from ..excerpt import Excerpt
from ..script import Wanted

IMPORTS = {"tf": "import tensorflow as tf"}
PROBE = "the concrete function"


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.script.call_source`."""
    stage, item = wanted.stage, wanted.item
    present = {name: tensor for name, tensor in call.tensors.items() if tensor is not None}
    for name, tensor in present.items():
        yield f"{name} = tf.constant({name}, tf.{tensor.dtype})"
    if stage == "forward":
        yield from binding.lines
    else:
        sources = [name for name in call.differentiate if name in present and "float" in present[name].dtype]
        pulled = {f"dy{i}": binding.outputs[i] for i, dy in enumerate(call.cotangents) if dy is not None}
        yield "with tf.GradientTape() as tape:"
        yield f"    tape.watch({_group(sources)})"
        yield from (f"    {line}" for line in binding.lines)
        yield from (f"{dy} = tf.constant({dy}, {y}.dtype)" for dy, y in pulled.items())
        arguments = ", ".join(map(_group, (list(pulled.values()), sources, list(pulled))))
        yield f'{", ".join(f"d{name}" for name in sources)} = tape.gradient({arguments}, unconnected_gradients="zero")'
    result = f"d{item}" if isinstance(item, str) else binding.outputs[item]
    yield f"got, got_dtype = np.array(tf.convert_to_tensor({result}).numpy(), np.float64), {result}.dtype.name"


def _group(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"
