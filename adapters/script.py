"""The framework's part of a standalone bug-report script. No framework is imported to write it."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass

from .call import Call, Stage
from .excerpt import excerpt
from .registry import ADAPTERS, find_route
from .specialize import literal

RETRACE = "a second call"


@dataclass(frozen=True)
class Wanted:
    """What a script is to show.

    Its body leaves `got`, a float64 array, and `got_dtype` for `item` at `stage`. The item is an output's index for the
    stages forward and jvp, and a differentiated tensor's name for the other two. On a device other than the first
    CPU it also leaves `got_place`, in the words of `Misplaced`.

    With a `probe`, the body runs nothing and leaves `got_dtype`, `got_shape` and `got_weak` as that probe infers them.
    With the probe RETRACE, it makes the call twice and leaves `retraced`, which is true if the second call traced.
    """

    stage: Stage
    item: int | str
    mode: str = "eager"
    device: str = "cpu"
    probe: str = ""


def call_source(adapter: str, call: Call, wanted: Wanted) -> tuple[list[str], str]:
    """The import lines and the body of a script that makes the call.

    Before the body, each present tensor must be a NumPy array under its own name (bfloat16 as float32). So must the
    cotangents, as `dy0`, `dy1` and so on, if the stage needs them, and the tangents, as `t_x`, `t_weight` and so on.
    """
    stage, item = wanted.stage, wanted.item
    if isinstance(item, str) and (stage in ("forward", "jvp") or item not in call.differentiate):
        raise ValueError(f"the {stage} stage of this call gives no gradient for {item}")
    if ADAPTERS[adapter].plugin:
        return _through_plugin(adapter, call, stage, item)
    binding = excerpt(adapter, call)
    dialect = importlib.import_module(f".{ADAPTERS[adapter].engine}.script", __package__)
    body = "\n\n".join([*binding.helpers, "\n".join(dialect.lines(call, wanted, binding))]) + "\n"
    imports = {line for name, line in dialect.IMPORTS.items() if re.search(rf"\b{name}[.(]", body)}
    lines = sorted({"import numpy as np", *imports, *binding.imports}, key=lambda line: (line[0] != "i", line))
    if ADAPTERS[adapter].driver:  # Keras reads its settings when it is imported
        settings = [(name, value) for name, value in ADAPTERS[adapter].environment.items() if "KERAS" in name]
        lines = ["import os", *(f'os.environ["{name}"] = "{value}"' for name, value in settings), *lines]
    return lines, body


def _through_plugin(adapter: str, call: Call, stage: Stage, item: int | str) -> tuple[list[str], str]:
    """Another package's binding may use anything in its module, so the script imports it."""
    route = find_route(adapter, call.op, call.api)
    imports = [
        "import numpy as np",
        f"from {ADAPTERS[adapter].plugin} import Driver",
        f"from {route.module} import {route.function} as binding",
    ]
    arguments = [name if tensor else "None" for name, tensor in call.tensors.items()]
    arguments += [f"{name}={literal(value)}" for name, value in call.options.items()]
    primals = ", ".join(call.differentiate)
    pulled = [i for i, dy in enumerate(call.cotangents) if dy] if stage == "gradient" else [int(item)]
    lines = [
        "driver = Driver()",
        *(f'{name} = driver.tensor({name}, "{tensor.dtype}")' for name, tensor in call.tensors.items() if tensor),
        f"\ndef f({primals}):",
        f"    y = binding({', '.join(arguments)})",
        f"    return [y[i] for i in {pulled}] if isinstance(y, (tuple, list)) else [y]\n",
    ]
    result = f"f({primals})[0]"
    if stage == "gradient":
        pairs = f"zip([{', '.join(f'dy{i}' for i in pulled)}], f({primals}))"
        lines.append(f"cotangents = [driver.tensor(dy, driver.array(y)[1]) for dy, y in {pairs}]")
        lines.append(f"outputs, gradients = driver.vjp(f, [{primals}], cotangents)")
        result = f"gradients[{call.differentiate.index(item)}]" if isinstance(item, str) else "outputs[0]"
    return imports, "\n".join([*lines, f"got, got_dtype = driver.array({result})", "got = got.astype(np.float64)", ""])
