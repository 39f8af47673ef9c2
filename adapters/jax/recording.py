"""Record a jax function and its backward pass as a program, from their jaxpr."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..binding import Function
from ..call import Call
from ..program import Kind, NotModelled, RecordedProgram, Step
from .driver import UNTRACEABLE, enable_x64
from .steps import Run, step_of
from .tensors import is_float

_CALLS = ("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call")
MARK = "layerdiff_mark"  # what the tracer of whole models leaves in a jaxpr
_ONLY_EFFECTS = ("debug_callback", "debug_print", MARK)
Type = tuple[Any, tuple[int, ...]]  # a dtype and a shape


def record(function: Function, call: Call, device: str, fixed: Collection[str]) -> RecordedProgram:
    """`fixed` are float tensors, such as masks, that are no more rounded than a constant is."""
    tensors = {name: x for name, x in call.tensors.items() if x}

    def passes(inputs: list[Any], cotangents: list[Any]) -> Any:
        named = dict(zip(tensors, inputs, strict=True))

        def floats(primals: list[Any]) -> Any:
            outputs = function(*(named | dict(zip(call.differentiate, primals, strict=True))).values())
            return [y for y in outputs if is_float(y)], outputs

        _, pullback, outputs = jax.vjp(floats, [named[name] for name in call.differentiate], has_aux=True)
        return outputs, pullback(cotangents)[0]

    with enable_x64(any(x.dtype == "float64" for x in tensors.values()) or jax.config.jax_enable_x64):
        dtypes = (jax.dtypes.canonicalize_dtype(jnp.dtype(getattr(jnp, x.dtype))) for x in tensors.values())
        inputs = [jax.ShapeDtypeStruct(x.values.shape, t) for x, t in zip(tensors.values(), dtypes, strict=True)]
        try:
            closed = jax.make_jaxpr(lambda *arrays: function(*arrays))(*inputs)
        except UNTRACEABLE as error:
            raise NotModelled(f"a step that jax cannot trace ({str(error).splitlines()[0]})") from error
        outputs = closed.out_avals
        pulled = {i: y for i, y in enumerate(outputs) if is_float(y) and call.differentiate}
        if pulled:
            closed = jax.make_jaxpr(passes)(inputs, [jax.ShapeDtypeStruct(y.shape, y.dtype) for y in pulled.values()])
    writer = _Writer()
    program = writer.program
    for name, x in zip(tensors, inputs, strict=True):
        program.inputs[name] = writer.add((x.dtype, x.shape), varies=is_float(x) and name not in fixed)
    program.cotangents = {i: writer.add((y.dtype, y.shape), varies=True) for i, y in pulled.items()}
    results = writer.inline(closed, [*program.inputs.values(), *program.cotangents.values()])
    program.outputs = results[: len(outputs)]
    program.gradients = dict(zip(call.differentiate, results[len(outputs) :], strict=False))
    program.prune()
    return program


class _Writer:
    def __init__(self) -> None:
        self.program = RecordedProgram()
        self._varying: set[int] = set()
        self._types: list[Type] = []

    def add(self, type: Type, *, varies: bool) -> int:
        if jnp.issubdtype(type[0], jax.dtypes.extended):
            raise NotModelled("a random key (a layer with dropout must be deterministic)")
        self._types.append(type)
        number = self.program.value(np.dtype(type[0]).name, type[1])
        if varies:
            self._varying.add(number)
        return number

    def constant(self, value: Any, aval: Any) -> int:
        number = self.add((aval.dtype, aval.shape), varies=False)
        self.program.constants[number] = np.array(value).astype(_wide(aval.dtype))
        return number

    def step(self, name: str, kind: Kind, run: Run, operands: Sequence[int], *types: Type, **more: Any) -> list[int]:
        varies = not self._varying.isdisjoint(operands)
        if not any(_inexact(dtype) for dtype, _ in (*types, *(self._types[x] for x in operands))):
            kind = Kind.EXACT
        results = [self.add(type, varies=varies) for type in types]
        wide = partial(_in_wide_dtypes, run, [_wide(dtype) for dtype, _ in types])
        self.program.steps.append(Step(name, kind, wide, tuple(operands), tuple(results), varies, **more))
        return results

    def inline(self, closed: Any, arguments: Sequence[int]) -> list[int]:
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        numbers = {var: self.constant(x, var.aval) for var, x in zip(jaxpr.constvars, constants, strict=True)}
        numbers |= dict(zip(jaxpr.invars, arguments, strict=True))

        def read(var: Any) -> int:
            return self.constant(var.val, var.aval) if hasattr(var, "val") else numbers[var]

        for equation in jaxpr.eqns:
            if equation.primitive.name not in _ONLY_EFFECTS:
                results = self._equation(equation, [read(var) for var in equation.invars])
                numbers |= dict(zip(equation.outvars, results, strict=True))
        return [read(var) for var in jaxpr.outvars]

    def _equation(self, equation: Any, operands: list[int]) -> list[int]:
        name, p = equation.primitive.name, equation.params
        types = [(var.aval.dtype, var.aval.shape) for var in equation.outvars]
        if name in _CALLS:
            return self.inline(p["jaxpr"] if "jaxpr" in p else p["call_jaxpr"], operands)
        if name == "scan":
            return self._scan(p, operands, types)
        if name == "cond":
            branches = zip(*(self.inline(branch, operands[1:]) for branch in p["branches"]), strict=True)
            pairs = zip(branches, types, strict=True)
            return [self.step(name, Kind.EXACT, _branch, [operands[0], *each], type)[0] for each, type in pairs]
        if name in ("psum", "pmax", "pmin") and len(operands) > 1:  # older releases take a whole tree at once
            raise NotModelled(f"the primitive {name} of several arrays")
        if name == "dot_general":
            return self._product(p["dimension_numbers"], operands, types[0])
        if name in ("empty", "empty2"):
            return [self.constant(np.zeros(types[0][1]), equation.outvars[0].aval)]
        if name == "convert_element_type":
            kind, run = _cast(self._types[operands[0]][0], types[0][0])
        elif found := step_of(equation.primitive, p):
            kind, run = found
        else:
            raise NotModelled(f"the primitive {name}")
        return self.step(name, kind, run, operands, *types, axes=tuple(p["axes"]) if kind is Kind.REDUCE else ())

    def _product(self, numbers: Any, operands: list[int], type: Type) -> list[int]:
        """As a stack of matrix products."""
        matrices = []
        for side, operand in enumerate(operands):
            (dtype, shape), summed, batch = self._types[operand], numbers[0][side], numbers[1][side]
            free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
            groups = (batch, summed, free) if side else (batch, free, summed)
            flat = tuple(math.prod(shape[axis] for axis in group) for group in groups)
            run = partial(_regrouped, [axis for group in groups for axis in group], flat)
            matrices += self.step("transpose", Kind.EXACT, run, [operand], (dtype, flat))
        shape = (*self._types[matrices[0]][1][:2], self._types[matrices[1]][1][2])
        product = self.step("dot_general", Kind.PRODUCT, np.matmul, matrices, (type[0], shape))
        return self.step("reshape", Kind.EXACT, lambda x: x.reshape(type[1]), product, type)

    def _scan(self, p: Any, operands: list[int], types: list[Type]) -> list[int]:
        """Unrolled."""
        shared, count = operands[: p["num_consts"]], p["num_carry"]
        carry, lists = operands[len(shared) :][:count], operands[len(shared) + count :]
        turns: dict[int, list[int]] = {}
        for turn in reversed(range(p["length"])) if p["reverse"] else range(p["length"]):
            take = partial(_entry, turn)
            entries = [
                self.step("slice", Kind.EXACT, take, [x], (self._types[x][0], self._types[x][1][1:]))[0] for x in lists
            ]
            results = self.inline(p["jaxpr"], [*shared, *carry, *entries])
            carry, turns[turn] = results[:count], results[count:]
        for position, type in enumerate(types[count:]):
            parts = [turns[turn][position] for turn in range(p["length"])]
            carry = carry + self.step("stack", Kind.EXACT, partial(_stacked, type[1]), parts, type)
        return carry


def _cast(old: Any, new: Any) -> tuple[Kind, Run]:
    if not _inexact(new) or np.dtype(new).itemsize == 1:  # it quantises
        return Kind.KINK, lambda x: x.astype(new)
    widens = _inexact(old) and (old == new or np.dtype(new).itemsize > np.dtype(old).itemsize)
    return Kind.EXACT if widens else Kind.ROUNDED, np.asarray


def _in_wide_dtypes(run: Run, dtypes: Sequence[Any], *operands: Any) -> list[Any]:
    result = run(*operands)
    results = result if isinstance(result, list | tuple) else [result]
    return [np.asarray(y).astype(dtype, copy=False) for y, dtype in zip(results, dtypes, strict=True)]


def _branch(index: Any, *results: Any) -> Any:
    return results[min(max(int(index), 0), len(results) - 1)]


def _regrouped(order: Sequence[int], shape: tuple[int, ...], x: Any) -> Any:
    return x.transpose(order).reshape(shape)


def _entry(index: int, x: Any) -> Any:
    return x[index]


def _stacked(shape: tuple[int, ...], *parts: Any) -> Any:
    return np.array(parts).reshape(shape)


def _inexact(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def _wide(dtype: Any) -> Any:
    return np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64 if _inexact(dtype) else dtype
