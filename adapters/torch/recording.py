"""Record a torch function and its backward pass as a program."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ..binding import Function
from ..call import Call
from ..program import Kind, NotModelled, RecordedProgram, Step
from .device_array import DeviceArray, on_device
from .steps import UNWRITTEN, axes_of, kind_of, name_of, parts_of, terms_of
from .tensors import dtype_name, to_torch

aten = torch.ops.aten
_READS = (aten._local_scalar_dense.default, aten.equal.default, aten.allclose.default, aten.is_nonzero.default)
_PROMOTING = (Kind.ROUNDED, Kind.ADD, Kind.LIBRARY, Kind.NEAR_ONE, Kind.REDUCE)


@torch.inference_mode(False)  # type: ignore[untyped-decorator]
def record(function: Function, call: Call, device: str, fixed: Collection[str]) -> RecordedProgram:
    """`fixed` are float tensors, such as masks, that are no more rounded than a constant is."""
    inputs = {name: to_torch(x, device) for name, x in call.tensors.items() if x}
    tape = _Tape()
    for name, x in inputs.items():
        tape.program.inputs[name] = tape.add(x, varies=x.is_floating_point() and name not in fixed)
        x.requires_grad_(name in call.differentiate)
    with _plain_operators(), torch.enable_grad():
        with tape:
            outputs = function(*inputs.values())
        tape.program.outputs = [tape.number(y) for y in outputs]
        pulled = {i: y for i, y in enumerate(outputs) if y.requires_grad and y.is_floating_point()}
        cotangents = {i: torch.ones(y.shape, dtype=y.dtype, device=y.device) for i, y in pulled.items()}
        tape.program.cotangents = {i: tape.add(dy, varies=True) for i, dy in cotangents.items()}
        if pulled and (leaves := [inputs[name] for name in call.differentiate]):
            with tape:
                found = torch.autograd.grad([*pulled.values()], leaves, [*cotangents.values()], allow_unused=True)
            gradients = zip(call.differentiate, found, strict=True)
            tape.program.gradients = {name: tape.number(dx) for name, dx in gradients if dx is not None}
    tape.program.prune()
    return tape.program


@contextmanager
def _plain_operators() -> Iterator[None]:
    """Fused kernels for attention and recurrent layers cannot be taken apart."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        for library in (torch.backends.mkldnn, torch.backends.cudnn):
            stack.callback(setattr, library, "enabled", library.enabled)
            library.enabled = False
        yield


class _Tape(TorchDispatchMode):  # type: ignore[misc]
    """A tensor is known by the memory that it views, since autograd hands back other objects than it saved."""

    def __init__(self) -> None:
        super().__init__()
        self.program = RecordedProgram()
        self._numbers: dict[Hashable, int] = {}
        self._varying: set[Hashable] = set()  # storages
        self._opened: list[Any] = []  # the operators that are being taken apart

    def add(self, x: Any, *, varies: bool) -> int:
        if varies:
            self._varying.add(_storage(x))
        number = self._numbers[_view(x)] = self.program.value(dtype_name(x), x.shape)
        return number

    def number(self, x: Any) -> int:
        if x.layout is not torch.strided:
            raise NotModelled("a sparse tensor")
        if _view(x) not in self._numbers:
            if _storage(x) in self._varying:
                raise NotModelled("a view that torch's dispatcher does not see")
            self.program.constants[self.add(x, varies=False)] = np.array(_wide(x.detach().cpu()).numpy(force=True))
        return self._numbers[_view(x)]

    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "profiler" or not op._schema.returns:
            return self._without_result(op, args, kwargs)
        if op in _READS or torch.Tag.dynamic_output_shape in op.tags:
            indices = args[1] if op is aten.index.Tensor else ()
            self.program.by_values |= not indices or any(i is not None and i.dtype == torch.bool for i in indices)
        if op is aten._local_scalar_dense.default and not _inexact(args[0].dtype):
            return self._read(args[0])
        if op in _READS or not any("Tensor" in str(result.type) for result in op._schema.returns):
            return op(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in op.tags and not _resting(op, args, kwargs):
            raise NotModelled(f"{op}, which is random (a module with dropout needs .eval())")
        if torch.Tag.inplace_view in op.tags:
            return self._reshaped_in_place(op, args, kwargs)
        if op._schema.is_mutable and op is not aten.copy_.default and (written := self._written(op, args, kwargs)):
            return written[0] if len(written) == 1 else tuple(written)
        arguments = _named(op, args, kwargs)
        if (kind := kind_of(op, arguments)) is None:
            if (result := self._in_parts(op, args, kwargs)) is not NotImplemented:
                return result
            floats = any(torch.is_tensor(x) and _inexact(x.dtype) for x in pytree.tree_leaves((args, kwargs)))
            if op.namespace != "aten" or (floats and torch.Tag.pointwise not in op.tags):
                raise NotModelled(str(op))
            kind = Kind.LIBRARY
        return self._step(op, kind, args, kwargs)

    def _read(self, x: Any) -> Any:
        """The later steps may follow from this flag or index, so the program holds only while it stays the same."""
        value, operand = x.item(), self.number(x)
        result = self.program.value(dtype_name(x), x.shape)
        self.program.steps.append(Step("item", Kind.EXACT, partial(_expect, value), (operand,), (result,), False))
        return value

    def _without_result(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if op._schema.is_mutable:
            raise NotModelled(str(op))
        return op(*args, **kwargs)

    def _in_parts(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if op in self._opened or (parts := parts_of(op)) is None:
            return NotImplemented
        self._opened.append(op)
        try:
            with self:
                return parts(*args, **kwargs)
        finally:
            self._opened.pop()

    def _written(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """An operator that works in place, as the plain one and a copy. Nothing if it has no plain form."""
        outs = [argument.name for argument in op._schema.arguments if argument.is_out]
        name = name_of(op)
        plain = getattr(aten, name if outs else name.removesuffix("_"), None)
        if op.namespace != "aten" or plain is None or plain is op.overloadpacket and not outs:  # noqa: RUF021
            return []
        targets = [kwargs[out] for out in outs] or [args[0]]
        with self:
            results = pytree.tree_leaves(plain(*args, **{k: v for k, v in kwargs.items() if k not in outs}))
            for target, result in zip(targets, results, strict=True):
                (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
        return targets

    def _reshaped_in_place(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The view is recorded first, and the tensor then is that view."""
        name = name_of(op).removesuffix("_")
        if name == "resize" and not args[0].numel():
            result = op(*args, **kwargs)
            fresh = self._step(aten.empty_like.default, Kind.EXACT, [torch.zeros_like(result)], {})
            self._numbers[_view(result)] = self.number(fresh)
            return result
        if name in ("resize", "resize_as", "set"):
            raise NotModelled(str(op))
        with self:
            getattr(aten, name)(*args, **kwargs)
        return op(*args, **kwargs)

    def _step(self, op: Any, kind: Kind, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        tensors = [x for x in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        operands, varies = tuple(map(self.number, tensors)), any(_storage(x) in self._varying for x in tensors)
        result = op(*args, **kwargs)
        made = [y for y in pytree.tree_leaves(result) if torch.is_tensor(y)]
        if not made:
            return result
        if not any(_inexact(x.dtype) for x in (*tensors, *made)) and kind is not Kind.WRITE:
            kind = Kind.EXACT
        arguments = _named(op, args, kwargs)
        axes = axes_of(arguments) if kind is Kind.REDUCE else ()
        terms = terms_of(op, arguments, made[0]) if kind is Kind.SUM else 0
        results = tuple(self.add(y, varies=varies) for y in made)
        run = _Run(op, args, kwargs, made[0].dtype, promote=kind in _PROMOTING)
        self.program.steps.append(Step(str(op), kind, run, operands, results, varies, axes, terms))
        return result


class _Run:
    """One operator in float64, on NumPy arrays or on a device's. It keeps no tensor that it was recorded with."""

    def __init__(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dtype: Any, *, promote: bool) -> None:
        self.quantised = dtype if _inexact(dtype) and dtype.itemsize == 1 and name_of(op) == "_to_copy" else None
        self.promote, self.zeroed = promote and _inexact(dtype), name_of(op) in UNWRITTEN
        # Noise may leave an array with other strides than were recorded.
        self.op = aten.reshape.default if op in (aten.view.default, aten._unsafe_view.default) else op
        if _inexact(dtype) and any(a.name == "dtype" and a.kwarg_only for a in op._schema.arguments):
            kwargs = {**kwargs, "dtype": dtype}
        self.args = [_planned(x) for x in args]
        self.kwargs = {name: _planned(x) for name, x in kwargs.items() if name != "pin_memory"}

    def __call__(self, *arrays: Any) -> list[Any]:
        device = next((x.tensor.device for x in arrays if isinstance(x, DeviceArray)), None)
        tensors = (torch.from_numpy(x) if device is None else on_device(x, device) for x in arrays)
        if self.promote:
            tensors = (x if _inexact(x.dtype) else x.double() for x in tensors)
        args = _filled(self.args, tensors)
        kwargs = {k: device if device and k == "device" else _filled(x, tensors) for k, x in self.kwargs.items()}
        result = self.op(*args, **kwargs)
        results = [result] if torch.is_tensor(result) else [y for y in result if y is not None]
        if self.quantised:
            results = [y.to(self.quantised) for y in results]
        results = [_wide(y.zero_() if self.zeroed else y) for y in results]
        return [y.numpy(force=True) if device is None else DeviceArray(y) for y in results]


def _expect(value: Any, x: Any) -> list[Any]:
    if x.item() != value:
        raise ValueError("these values take another branch than was recorded")
    return [x]


def _planned(x: Any) -> Any:
    """An argument for the float64 run, with ... in the place of each tensor."""
    if isinstance(x, list | tuple):
        return [_planned(part) for part in x]
    if isinstance(x, torch.dtype):
        return _wide_dtype(x)
    return ... if torch.is_tensor(x) else torch.device("cpu") if isinstance(x, torch.device) else x


def _filled(x: Any, tensors: Iterator[Any]) -> Any:
    return next(tensors) if x is ... else [_filled(part, tensors) for part in x] if type(x) is list else x


def _named(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {**{argument.name: x for argument, x in zip(op._schema.arguments, args, strict=False)}, **kwargs}


def _resting(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether an operator that can be random is not so in this call."""
    arguments = _named(op, args, kwargs)
    return False in (arguments.get("train"), arguments.get("training"))


def _inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _wide_dtype(dtype: Any) -> Any:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


def _wide(x: Any) -> Any:
    return x if x.dtype is torch.float64 else x.to(_wide_dtype(x.dtype))


def _storage(x: Any) -> Hashable:
    return StorageWeakRef(x.untyped_storage())  # type: ignore[no-any-return]


def _view(x: Any) -> Hashable:
    return _storage(x), x.storage_offset(), tuple(x.shape), x.stride(), x.dtype, x.is_conj(), x.is_neg()
