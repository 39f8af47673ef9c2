"""A script for another package's adapter. Its bindings may use anything in their modules, so it imports them."""

from __future__ import annotations

from ..call import Call, Stage
from ..chain import JOIN, link_calls, reads
from ..discovery.registry import ADAPTERS, find_route
from ..drivers import curvature
from .specialize import literal


def through_plugin(adapter: str, call: Call, stage: Stage, item: int | str) -> tuple[list[str], str]:
    """See `layerdiff.adapters.scripts.script.call_source`."""
    links = link_calls(call) if JOIN in call.op else [call]
    routes = [find_route(adapter, link.op, link.api) for link in links]
    suffixes = [f"_{number}" if len(links) > 1 else "" for number in range(1, len(links) + 1)]
    imports = [
        "import numpy as np",
        f"from {ADAPTERS[adapter].plugin} import Driver",
        *(f"from {r.module} import {r.function} as binding{end}" for r, end in zip(routes, suffixes, strict=True)),
    ]
    steps = []
    for number, (link, end) in enumerate(zip(links, suffixes, strict=True), 1):
        read = {name: f"h{n}" if n else "x" for name, n in reads(call.tensors, call.options, number).items()}
        arguments = [read.get(name, name + end) if tensor else "None" for name, tensor in link.tensors.items()]
        arguments += [f"{name}={literal(value)}" for name, value in link.options.items()]
        steps.append(f"    y = binding{end}({', '.join(arguments)})")
        steps += [f"    h{number} = y[0] if isinstance(y, (tuple, list)) else y"] if number < len(links) else []
    floats = [name for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype]
    primals = ", ".join(floats)
    backward = stage in ("gradient", "second_order")
    pulled = [i for i, dy in enumerate(call.cotangents) if dy] if backward else [int(item)]
    lines = [
        "driver = Driver()",
        *(f'{name} = driver.tensor({name}, "{tensor.dtype}")' for name, tensor in call.tensors.items() if tensor),
        f"\ndef f({primals}):",
        *steps,
        f"    return [y[i] for i in {pulled}] if isinstance(y, (tuple, list)) else [y]\n",
    ]
    result = f"f({primals})[0]"
    if stage in ("jvp", "second_order"):
        tangents = (f"driver.tensor(t_{name}, driver.array({name})[1])" for name in floats)
        lines.append(f"tangents = [{', '.join(tangents)}]")
    if backward:
        pairs = f"zip([{', '.join(f'dy{i}' for i in pulled)}], f({primals}))"
        lines.append(f"cotangents = [driver.tensor(dy, driver.array(y)[1]) for dy, y in {pairs}]")
    if stage == "jvp":
        result = f"driver.jvp(f, [{primals}], tangents)[1][0]"
    elif stage == "gradient":
        lines.append(f"outputs, gradients = driver.vjp(f, [{primals}], cotangents)")
        result = f"gradients[{floats.index(item)}]" if isinstance(item, str) else "outputs[0]"
    elif stage == "second_order" and call.derivative == curvature.FORWARD_OVER_FORWARD:
        like = "driver.tensor({}, driver.array({})[1])".format
        units = ", ".join("unit" if name == item else like(f"np.zeros({name}.shape)", name) for name in floats)
        lines.append("\ndef slopes(*primals):\n    return list(driver.jvp(f, list(primals), tangents)[1])\n")
        twice = f"driver.jvp(slopes, [{primals}], [{units}])[1]"
        ending = curvature.source(call, str(item), like("unit", item), twice, "driver.array(y)[0]")
        return imports, "\n".join([*lines, *ending, ""])
    elif stage == "second_order":
        lines.append("\ndef gradients(*primals):\n    return list(driver.vjp(f, list(primals), cotangents)[1])\n")
        outer = "jvp" if call.derivative == "forward_over_reverse" else "vjp"
        result = f"driver.{outer}(gradients, [{primals}], tangents)[1][{floats.index(str(item))}]"
    return imports, "\n".join([*lines, f"got, got_dtype = driver.array({result})", "got = got.astype(np.float64)", ""])
