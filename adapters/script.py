"""The framework's part of a standalone bug-report script. No framework is imported to write it."""

from __future__ import annotations

import importlib
import re

from .call import Call, Stage
from .excerpt import excerpt
from .registry import ADAPTERS


def call_source(adapter: str, mode: str, call: Call, stage: Stage, item: int | str) -> tuple[list[str], str]:
    """The import lines and the body of a script that makes the call.

    Before the body, each present tensor must be a NumPy array under its own name (bfloat16 as float32), and for the
    gradient stage so must the cotangents, as `dy0`, `dy1` and so on. The body leaves `got`, a float64 array, and
    `got_dtype` for `item`: an output's index, or the name of the tensor whose gradient is wanted.
    """
    if isinstance(item, str) and (stage != "gradient" or item not in call.differentiate):
        raise ValueError(f"the {stage} stage of this call gives no gradient for {item}")
    binding = excerpt(adapter, call)
    dialect = importlib.import_module(f".{ADAPTERS[adapter].engine}.script", __package__)
    body = "\n\n".join([*binding.helpers, "\n".join(dialect.lines(mode, call, stage, item, binding))]) + "\n"
    imports = {line for name, line in dialect.IMPORTS.items() if re.search(rf"\b{name}[.(]", body)}
    lines = sorted({"import numpy as np", *imports, *binding.imports}, key=lambda line: (line[0] != "i", line))
    if ADAPTERS[adapter].driver:  # Keras reads its settings when it is imported
        settings = [(name, value) for name, value in ADAPTERS[adapter].environment.items() if "KERAS" in name]
        lines = ["import os", *(f'os.environ["{name}"] = "{value}"' for name, value in settings), *lines]
    return lines, body
