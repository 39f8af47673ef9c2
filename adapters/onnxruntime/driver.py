"""Runs a call in ONNX Runtime."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions
from typing import Any

import ml_dtypes  # noqa: F401  (it gives NumPy the narrow floats, by name)
import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime

from ..binding import Function, Unsupported
from ..call import Call, Observation
from ..discovery.registry import find_route, routes
from ..discovery.routes import OPERATOR_DOMAINS
from ..drivers.driver import loaded_versions
from ..drivers.functional import Backend
from .graph import model_text
from .terms import LEVELS, inputs_of, is_built, parameters_of, seed_for

# What would crowd the reason out of a message: the status, a node's name, and the C++ function that raised.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned while running | Name:'[^']*' Status Message:"
    r"|\S+\.(cc|h):\d+ ([^(]*onnxruntime::[^(]*"
    r"(\((?:[^()]|\([^()]*\))*\)( const)?(::<lambda)?)+>?( \[with [^]]*\])?|\w+) "
)


class OnnxRuntimeDriver(Backend):
    """A `Driver`. Each call gets a session of its own, since its parameters are constants of the model."""

    gradients = False
    refusals = (
        r"Could not find an implementation|Failed to find kernel",
        r"does not support double yet|data type is not supported with",
        # Every operator on floats takes float32, so a model that is refused for that is at fault.
        r"Type Error: Type 'tensor\((?!float\))\w+\)' of input parameter .* is invalid",
        r"is not a registered function/op|No Op registered for|Unsupported model IR version|support .* is till opset",
    )

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        models = []

        def run(*arrays: Any, **options: Any) -> list[Any]:
            models.append(_model(function, call))
            try:
                return self._run(models[-1], call, dict(zip(call.tensors, arrays, strict=True)))
            except Exception as error:
                error.args = (_PREAMBLE.sub("", str(error)),)
                raise

        seen = super().observe(run, call, refusals=True)  # a missing kernel is no fault of a user's function either
        return _with_roundings(seen, models[-1], call) if models and call.float_dtype == "float64" else seen

    def _run(self, model: Any, call: Call, arrays: Mapping[str, Any]) -> list[Any]:
        names = inputs_of(call)
        for place, name in parameters_of(call):
            declared = model.graph.input.pop(place)
            model.graph.initializer.append(onnx.numpy_helper.from_array(arrays[name], declared.name))
            del names[place]
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[self.mode])
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        if "seed" in call.options:
            onnxruntime.set_seed(seed_for(call.options["seed"]))
        session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
        feeds = {declared.name: _fed(arrays[name]) for declared, name in zip(model.graph.input, names, strict=True)}
        return [_fetched(y) for y in session.run_with_ort_values(None, feeds)]

    def tensor(self, values: npt.NDArray[Any], dtype: str) -> Any:
        return np.asarray(values, dtype, order="C")

    def array(self, tensor: Any) -> tuple[npt.NDArray[Any], str]:
        return tensor.astype(np.float32) if tensor.dtype.isbuiltin == 2 else tensor, tensor.dtype.name

    def versions(self) -> dict[str, str]:
        exporter = {found.name: found.version for found in distributions(name="onnxscript")}  # it is slow to import
        return loaded_versions("onnxruntime", "onnx", "torch") | exporter


def _model(function: Function, call: Call) -> Any:
    if is_built(call):
        return onnx.parser.parse_model(model_text(function, call))
    try:
        from ..torch.exporting import exported
    except ModuleNotFoundError as error:
        raise Unsupported(f"{error.name} is not installed") from None
    return onnx.load_from_string(exported(function, call))


def _with_roundings(seen: Observation, model: Any, call: Call) -> Observation:
    """ONNX holds a node's attributes, such as a slope of 0.01, in float32.

    One that is an option of the call changes the right answer in a known way. Any other limits its precision.
    """
    numbers = {one.f for node in model.graph.node for one in node.attribute if one.type == one.FLOAT}
    singles = {name: float(np.float32(x)) for name, x in call.options.items() if isinstance(x, float)}
    held = {name: x for name, x in singles.items() if x in numbers}
    derived = any(float(str(np.float32(number))) != number for number in numbers - {*held.values()})
    if derived or any(node.op_type in _nodes_in_single() for node in model.graph.node):
        return replace(seen, precision="float32")
    return replace(seen, rounded={name: x for name, x in held.items() if x != call.options[name]})


@cache
def _nodes_in_single() -> set[str]:
    """Those that ONNX defines with float32 steps, as their own routes say. A chain or an export may hold them too."""
    own = (find_route("onnxruntime", op, api) for op, apis in routes("onnxruntime").items() for api in apis)
    return {r.name.rpartition(".")[2] for r in own if r.precision == "float32" and r.api.startswith(OPERATOR_DOMAINS)}


def _fed(x: npt.NDArray[Any]) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(x, onnx.helper.np_dtype_to_tensor_dtype(x.dtype))


def _fetched(y: Any) -> npt.NDArray[Any]:
    """By its bytes, since ONNX Runtime converts none of the dtypes that NumPy lacks."""
    data = ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes())
    return np.frombuffer(data, onnx.helper.tensor_dtype_to_np_dtype(y.element_type())).reshape(y.shape()).copy()
