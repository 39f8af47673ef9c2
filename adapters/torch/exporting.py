"""A function of torch's tensors as an ONNX model, through `torch.onnx.export`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import onnxscript  # noqa: F401  (without it, torch's own complaint would read as a fault of the case)
import torch

from ..binding import Function, Unsupported
from ..call import Call
from ..drivers.driver import as_outputs
from ..failure import describe

KEPT = 64
_models: dict[tuple[Function, str], bytes | str] = {}  # or why there is none


def exported(function: Function, call: Call) -> bytes:
    """The model, with each of the call's tensors as an input, in their order. It serves any values."""
    types = [x and (x.dtype, x.values.shape) for x in call.tensors.values()]
    if (key := (function, repr((types, call.options)))) not in _models:
        if len(_models) >= KEPT:
            del _models[next(iter(_models))]
        _models[key] = _export(_Layer(function, call))
    if isinstance(model := _models[key], str):
        raise Unsupported(model)
    return model


class _Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Function, call: Call) -> None:
        super().__init__()
        self.function, self.options = function, dict(call.options)
        self.types = [(x.values.shape, getattr(torch, x.dtype)) if x else None for x in call.tensors.values()]

    def example(self) -> tuple[Any, ...]:
        return tuple(torch.zeros(shape, dtype=dtype) for shape, dtype in filter(None, self.types))

    def forward(self, *present: Any) -> tuple[Any, ...]:
        given = iter(present)
        return as_outputs(self.function(*(own and next(given) for own in self.types), **self.options), torch.is_tensor)


def _export(layer: _Layer) -> bytes | str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _check_limits(layer)
        try:
            with _one_registry():
                program = torch.onnx.export(layer.eval(), layer.example(), dynamo=True, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            return f"torch cannot export it: {describe(_first_cause(error))}"
        except RuntimeError as error:
            if "version conversion" not in str(error):
                raise
            return "it needs a later opset than the exporter's default"
    return bytes(program.model_proto.SerializeToString())


def _check_limits(layer: _Layer) -> None:
    """A binding's `require` needs only shapes. In the exporter it would fail one slow way of tracing after another."""
    try:
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            layer(*layer.example())
    except Unsupported:
        raise
    except Exception:  # what cannot be traced is for the exporter to say
        return


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if error.__cause__ else error


@contextmanager
def _one_registry() -> Iterator[None]:
    """Each export builds the same table of translations, which is most of its time. Here they share one."""
    try:
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        shared = mock.patch.object(ONNXRegistry, "from_torchlib", _remembered(ONNXRegistry.from_torchlib))
    except (ImportError, AttributeError):  # another release is only slower
        yield
        return
    with shared:
        yield


@cache
def _remembered(build: Function) -> Any:
    return staticmethod(cache(build))
