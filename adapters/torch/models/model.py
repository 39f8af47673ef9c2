"""A torch module or function, run under the tracer."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module as modules
from torch.overrides import TorchFunctionMode

from ...call import Tensor
from ...discovery.callables import label
from ...models.shelf import Shelf
from ...models.trace import Model, Trace
from ..tensors import to_torch
from .custom_functions import heard_by
from .ledger import readable
from .loan import Loan
from .tracer import Tracer


class TorchModel(Model):
    adapter = "torch"

    def __init__(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self._model, self.label, self._roots = model, label(model), _roots(model)
        self._given: dict[Any, Any] = dict(enumerate(arguments)) | dict(keywords)
        parameters = [x for root in self._roots.values() for x in root.parameters()]
        if any(map(torch.nn.parameter.is_lazy, parameters)) or any(x.is_meta for x in parameters):
            raise ValueError(f"{self.label} has parameters with no values yet. Load them, or call it once.")
        given = [torch.as_tensor(_for_torch(x)) for _, x in _leaves(self._given) if _is_array(x)]
        sizes = Counter[Any]()
        for x in [x for x in parameters if x.is_floating_point()] or given:
            sizes[x.dtype] += x.numel() * x.is_floating_point()
        self._dtype = max(+sizes, key=sizes.__getitem__, default=torch.float32)
        if not parameters and not any(torch.is_tensor(x) for _, x in _leaves(self._given)):
            self._dtype = torch.float32
        self._device = next((x.device for x in (*parameters, *given)), torch.device("cpu"))
        self._all_learn = not any(x.requires_grad for x in parameters)
        self.dtype, self.device = str(self._dtype).removeprefix("torch."), str(self._device.type)

    @contextmanager
    def run(self, dtype: str, *, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
        with closing(Shelf()) as shelf:
            trace = Trace(shelf)
            self._forward(trace, getattr(torch, dtype), backward, in_float32)
            try:
                yield trace
            finally:
                trace.pull = Trace.pull

    def tensor(self, tensor: Tensor) -> Any:
        return to_torch(tensor, self._device)

    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(getattr(torch, dtype))

    def _forward(self, trace: Trace, dtype: Any, backward: bool, in_float32: Collection[str]) -> None:
        tracer = Tracer(trace, self._device, backward=backward, all_learn=self._all_learn)
        loan = tracer.loan = Loan(self._dtype, dtype, in_float32, tracer.copied)
        with self._seeded(), loan.held(), ExitStack() as stack:
            for prefix, root in self._roots.items():
                loan.adopt(root, prefix)
            arguments, keywords = self._inputs(tracer, dtype)
            stack.enter_context(modules.register_module_forward_pre_hook(tracer.enter))
            stack.enter_context(
                modules.register_module_forward_hook(lambda _, args, result: tracer.leave(result), always_call=True)
            )
            with heard_by(tracer.custom), tracer:
                result = self._model(*arguments, **keywords)
            outputs = {path: loan.lent(y) for path, y in _leaves(result) if torch.is_tensor(y) and readable(y)}
            trace.outputs = {path or "output": tracer.number(y) for path, y in outputs.items()}
        ends = dict(zip(trace.outputs.values(), outputs.values(), strict=True))

        def pull(cotangents: Mapping[int, Any]) -> None:
            trace.pull = Trace.pull  # which frees the graph and the private weights
            pairs = [(y, torch.tensor(cotangents[n]).to(y)) for n, y in ends.items() if n in cotangents]
            if (pairs := [(y, dy) for y, dy in pairs if y.requires_grad]) and tracer.leaves:
                with self._seeded(), loan.held():
                    torch.autograd.backward(*zip(*pairs, strict=True), inputs=tracer.leaves)

        if backward:
            trace.pull = pull

    def _inputs(self, tracer: Tracer, dtype: Any) -> tuple[list[Any], dict[str, Any]]:
        """Copies, also of what an object such as a cache holds."""
        paths = {id(x): path for path, x in _leaves(self._given)}
        memo: dict[int, Any] = {id(module): module for module in tracer.loan.names}

        def private(x: Any) -> Any:
            name = paths.get(id(x), "")
            if isinstance(x, np.ndarray):
                x = torch.tensor(_for_torch(x), device=self._device)
                x = x.to(self._dtype) if x.is_floating_point() else x
            return tracer.copied(x, dtype if x.dtype == self._dtype else x.dtype, name, "input")

        memo |= {id(x): private(x) for _, x in _leaves(self._given) if _is_array(x)}
        with _Copying(private):
            given = copy.deepcopy(self._given, memo)
        keywords = {key: x for key, x in given.items() if isinstance(key, str)}
        return [x for key, x in given.items() if key not in keywords], keywords

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        devices = [] if self.device == "cpu" else [self._device]
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices, device_type=self.device if devices else "cuda"))
            torch.default_generator.manual_seed(0)
            if devices:
                getattr(torch, self.device).manual_seed(0)
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
            yield


class _Copying(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, private: Any) -> None:
        super().__init__()
        self._private = private

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__deepcopy__:
            return self._private(args[0])
        return function(*args, **kwargs or {})


def _roots(model: Any) -> dict[str, Any]:
    """The modules that it is or refers to, by the prefix of their layers' names."""
    if isinstance(model, torch.nn.Module):
        return {"": model}
    if isinstance(model, functools.partial):
        return _roots(model.func) or _modules(
            {str(key): x for key, x in (*enumerate(model.args), *model.keywords.items())}
        )
    if isinstance(getattr(model, "__self__", None), torch.nn.Module):
        return {"": model.__self__}
    if not inspect.isfunction(function := inspect.unwrap(model)):
        return _modules(getattr(model, "__dict__", {}))
    names = inspect.getclosurevars(function)
    return _modules({**names.globals, **names.nonlocals})


def _modules(variables: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: x for name, x in variables.items() if isinstance(x, torch.nn.Module)}
    return found if len(found) != 1 else {"": found.popitem()[1]}


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(tree) and not isinstance(tree, Mapping | type):
        tree = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    if not isinstance(tree, Mapping | tuple | list):
        yield path, tree
        return
    keys = tree.keys() if isinstance(tree, Mapping) else getattr(tree, "_fields", range(len(tree)))
    for key, part in zip(keys, tree.values() if isinstance(tree, Mapping) else tree, strict=True):
        yield from _leaves(part, f"{path}.{key}" if path else str(key))


def _is_array(x: Any) -> bool:
    return torch.is_tensor(x) or (isinstance(x, np.ndarray) and x.dtype.kind in "biufcV")


def _for_torch(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    return np.array(x, np.float32 if x.dtype.name == "bfloat16" else x.dtype, order="C")
