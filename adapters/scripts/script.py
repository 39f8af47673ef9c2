"""The framework's part of a standalone bug-report script. No framework is imported to write it."""

from __future__ import annotations

import importlib
import json
import re
from functools import partial

from ..call import Call
from ..discovery.registry import ADAPTERS, PACKAGE
from ..drivers.driver import forward_only
from ..drivers.maps import MAPS
from ..drivers.ways import FORWARD_ONLY
from . import mapped
from .excerpt import excerpt
from .plugin_script import through_plugin
from .wanted import Wanted


def call_source(adapter: str, call: Call, wanted: Wanted) -> tuple[list[str], str]:
    """The import lines and the body of a script that makes the call.

    Before the body, each present tensor must be a NumPy array under its own name (bfloat16 as float32). So must the
    cotangents, as `dy0`, `dy1` and so on, if the stage needs them, and the tangents, as `t_x`, `t_weight` and so on.
    """
    stage, item = wanted.stage, wanted.item
    if isinstance(item, str) and (stage in ("forward", "jvp") or item not in call.differentiate):
        raise ValueError(f"the {stage} stage of this call gives no gradient for {item}")
    call = forward_only(call) if call.kind_of_way in FORWARD_ONLY else call
    if ADAPTERS[adapter].plugin:
        return through_plugin(adapter, call, stage, item)
    dialect = importlib.import_module(f".{ADAPTERS[adapter].engine}.script", PACKAGE)
    binding = getattr(dialect, "excerpt", excerpt)(adapter, call, sized=not wanted.compiled_at)
    write = dialect.lines
    if "keras" in ADAPTERS[adapter].folders:
        keras = importlib.import_module(".keras.script", PACKAGE)
        write = partial(keras.lines, backend=ADAPTERS[adapter].engine, engine=dialect.lines)
    if call.kind_of_way in MAPS:
        write = partial(mapped.lines, dialect=dialect, engine=write)
    body = "\n\n".join([*binding.helpers, "\n".join(write(call, wanted, binding))]) + "\n"
    imports = {line for name, line in dialect.IMPORTS.items() if re.search(rf"\b{name}[.(]", body)}
    lines = sorted({"import numpy as np", *imports, *binding.imports}, key=lambda line: (line[0] != "i", line))
    # A framework reads these when it is imported. Those of our own are for the dialect to spell out.
    usual = ADAPTERS[adapter].environment_on(wanted.device)
    settings = {k: v for k, v in usual.items() if "KERAS" in k and ADAPTERS[adapter].backend}
    settings |= {name: value for name, value in wanted.env.items() if not name.startswith("LAYERDIFF_")}
    exports = [f"os.environ[{json.dumps(name)}] = {json.dumps(value)}" for name, value in settings.items()]
    return [*(["import os"] if exports else []), *exports, *lines], body
