"""Build an original and its port, with the same weights."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ports import checkpoint
from ports.fault import Fault, Sites

Inputs = np.ndarray | tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Pair:
    original: torch.nn.Module
    port: Any
    inputs: Inputs
    port_inputs: Inputs | None = None  # only where the port takes another layout


def port_module(net: str, framework: str) -> ModuleType:
    return importlib.import_module(f"ports.{net}.{framework}_port")


def build(net: str, framework: str, dtype: str = "float32", fault: Fault | None = None) -> Pair:
    """A fresh pair. Images are in `dtype`, which for bfloat16 is that of ml_dtypes."""
    if fault and (fault.net, fault.framework) != (net, framework):
        raise ValueError(f"{fault.title} is no fault of {net}/{framework}")
    source = importlib.import_module(f"ports.{net}.original")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        original = source.trained().eval().to(getattr(torch, dtype))
    weights = checkpoint.export(original, fault.weights if fault else {})
    port = port_module(net, framework).build(weights, dtype, Sites(fault.code if fault else {}))
    inputs = source.inputs()
    if net != "convnet":
        return Pair(original, port, inputs)
    images = inputs.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    return Pair(original, port, images, np.ascontiguousarray(images.transpose(0, 2, 3, 1)))
