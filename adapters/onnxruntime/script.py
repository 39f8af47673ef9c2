"""How a bug-report script makes a call in ONNX Runtime. It mirrors the driver, and does not import ONNX Runtime."""

from __future__ import annotations

import importlib
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from ..call import Call
from ..chain import JOIN, bound
from ..discovery.registry import find_route
from ..scripts import excerpt as bindings
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import Wanted
from .graph import model_text
from .terms import LEVELS, inputs_of, is_built, parameters_of, seed_for

IMPORTS = {name: f"import {name}" for name in ("ctypes", "ml_dtypes", "onnx", "onnxruntime", "torch")}
_IN_NUMPY = ("float64", "float32", "float16", "int64", "int32", "bool")


def excerpt(adapter: str, call: Call, *, sized: bool) -> Excerpt:
    """Its lines leave the `model`."""
    if not is_built(call):
        own = bindings.excerpt(adapter, call, sized=sized)
        return replace(own, lines=tuple(_export(call, own)))
    routes = (find_route(adapter, *link) for link in zip(call.op.split(JOIN), call.api.split(JOIN), strict=True))
    function = bound(
        {(r.op, r.api): r.configured(getattr(importlib.import_module(r.module), r.function)) for r in routes}, call
    )
    assert function is not None
    return Excerpt((), (), ('model = onnx.parser.parse_model("""', model_text(function, call), '""")'), ())


def _export(call: Call, binding: Excerpt) -> Iterator[str]:
    yield "\nclass Layer(torch.nn.Module):"
    yield f"    def forward(self, {', '.join(inputs_of(call))}):"
    yield textwrap.indent("\n".join([*binding.lines, f"return {', '.join(binding.outputs)}\n"]), " " * 8)
    zeros = (f"torch.zeros({x.values.shape}, dtype=torch.{x.dtype})" for x in call.tensors.values() if x)
    yield f"example = [{', '.join(zeros)}]"
    yield "model = torch.onnx.export(Layer().eval(), tuple(example), dynamo=True, verbose=False).model_proto"


def lines(call: Call, wanted: Wanted, binding: Excerpt) -> Iterator[str]:
    """See `layerdiff.adapters.scripts.script.call_source`. There is only the forward pass."""
    dtypes = {name: x.dtype for name, x in call.tensors.items() if x}
    for name, dtype in dtypes.items():
        spelt = f'"{dtype}"' if dtype in _IN_NUMPY else f"ml_dtypes.{dtype}"
        yield f'{name} = np.array({name}, {spelt}, order="C")'
    yield from binding.lines
    fed = inputs_of(call)
    for place, name in parameters_of(call):
        held = f"onnx.numpy_helper.from_array({fed.pop(place)}, model.graph.input.pop({place}).name)"
        yield f"model.graph.initializer.append({held})  # {name} is a constant"
    yield "settings = onnxruntime.SessionOptions()"
    yield f"settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{LEVELS[wanted.mode]}"
    yield "settings.intra_op_num_threads = 1"
    if "seed" in call.options:
        yield f"onnxruntime.set_seed({seed_for(call.options['seed'])})"
    yield 'session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])'
    yield f"feeds = {{declared.name: array for declared, array in zip(model.graph.input, [{', '.join(fed)}])}}"
    if all(dtype in _IN_NUMPY for dtype in dtypes.values()):
        yield f"result = session.run(None, feeds)[{wanted.item}]"
    else:
        yield from _by_bytes(wanted)
    yield "got, got_dtype = result.astype(np.float64), result.dtype.name"


def _by_bytes(wanted: Wanted) -> Iterator[str]:
    yield "wrap, code = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type, onnx.helper.np_dtype_to_tensor_dtype"
    wrapped = "{name: wrap(array, code(array.dtype)) for name, array in feeds.items()}"
    yield f"out = session.run_with_ort_values(None, {wrapped})[{wanted.item}]"
    yield "data = ctypes.string_at(out.data_ptr(), out.tensor_size_in_bytes())"
    yield "result = np.frombuffer(data, onnx.helper.tensor_dtype_to_np_dtype(out.element_type())).reshape(out.shape())"
