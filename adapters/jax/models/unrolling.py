"""Evaluate a jaxpr into a trace. Calls are flattened, and loops and branches follow the real values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax.extend.core import Literal

from ...models.trace import Operation, Trace, Visit
from ..recording import MARK
from ..tensors import from_jax, is_float
from .backward import Applied, Constant, Slot, array_of
from .libraries import package_of
from .notes import Called, Notes
from .primitives import MOVES, RULED, Computation, Stacking, computation_of, function_of, is_key

_CALLS = ("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint")
# Takes what tells one draw from another, and a function that makes it. Gives the numbers that every run must use.
Draws = Callable[[Any, Callable[[], list[Any]]], list[Any]]


@dataclass(frozen=True)
class _Entered:
    note: Any
    start: int  # how many operations came before
    visit: Visit | None


@dataclass(frozen=True)
class Marked:
    """A call that may be an op's."""

    note: Any
    span: range
    operands: Sequence[Slot]
    mapped: Sequence[tuple[int, ...]]


Within = Mapping[str, _Entered]


class Unrolling:
    def __init__(self, trace: Trace, notes: Notes, draws: Draws) -> None:
        self.trace, self._notes, self._draws = trace, notes, draws
        self.applied: list[Applied] = []  # one for each operation
        self.marks: list[Marked] = []
        self._numbers: dict[Constant, int] = {}
        self._computations: dict[int, Computation] = {}

    def number(self, slot: Slot) -> int:
        if isinstance(slot, int):
            return slot
        if slot not in self._numbers:
            self._numbers[slot] = self.trace.add(from_jax(slot.read()), "constant")
        return self._numbers[slot]

    def inline(self, closed: Any, arguments: Sequence[Slot], outer: Within) -> list[Slot]:
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        slots: dict[Any, Slot] = {var: _given(x, var.aval) for var, x in zip(jaxpr.constvars, constants, strict=True)}
        slots |= zip(jaxpr.invars, arguments, strict=True)
        entered: dict[str, _Entered] = {}

        def read(var: Any) -> Slot:
            return _given(var.val, var.aval) if isinstance(var, Literal) else slots[var]

        for equation in jaxpr.eqns:
            # A loop's body is entered anew on each turn, and so is each module in it.
            entered = {
                token: outer.get(token) or entered.get(token) or self._entered(note)
                for token, note in self._notes.on(equation).items()
            }
            results = self._equation(equation, [read(var) for var in equation.invars], {**outer, **entered})
            slots |= zip(equation.outvars, results, strict=True)
        return [read(var) for var in jaxpr.outvars]

    def _entered(self, note: Any) -> _Entered:
        return _Entered(
            note, len(self.applied), Visit(note.name, note.kind.__name__) if isinstance(note, Called) else None
        )

    def _equation(self, equation: Any, operands: list[Slot], within: Within) -> Sequence[Slot]:
        name, p, avals = equation.primitive.name, equation.params, [var.aval for var in equation.outvars]
        if any("Ref" in type(var.aval).__name__ for var in (*equation.invars, *equation.outvars)):
            raise TypeError("the model has a mutable array, such as jax.new_ref makes, and those cannot be traced")
        if name == MARK:
            *_, call = within.values()
            self.marks.append(Marked(call.note, range(call.start, len(self.applied)), operands, p["mapped"]))
        if not avals:  # it only prints or checks
            return []
        if name in _CALLS:
            inner = p["jaxpr"] if "jaxpr" in p else p["call_jaxpr"]
            if _is_draw(equation) and all(isinstance(x, Constant) for x in operands):
                return self._drawn(p["name"], inner, operands, avals)
            return self.inline(inner, operands, within)
        if name == "cond":
            chosen = min(max(int(array_of(self.trace, operands[0])), 0), len(p["branches"]) - 1)
            return self.inline(p["branches"][chosen], operands[1:], within)
        if name == "scan":
            return self._scan(equation, operands, within)
        if name == "while" and not p["cond_jaxpr"].out_avals[0].shape:  # under vmap, each row takes its own turns
            tested, shared = operands[: p["cond_nconsts"]], operands[p["cond_nconsts"] :][: p["body_nconsts"]]
            carry = operands[len(tested) + len(shared) :]
            while array_of(self.trace, self.inline(p["cond_jaxpr"], [*tested, *carry], within)[0]):
                carry = self.inline(p["body_jaxpr"], [*shared, *carry], within)
            return carry
        if id(equation) not in self._computations:
            self._computations[id(equation)] = computation_of(equation)
        label = p["call_jaxpr"].jaxpr.debug_info.func_name if name in RULED else name
        return self._computed(self._computations[id(equation)], operands, [y.dtype for y in avals], within, label)

    def _scan(self, equation: Any, operands: list[Slot], within: Within) -> list[Slot]:
        p, length = equation.params, equation.params["length"]
        shared, count = operands[: p["num_consts"]], p["num_carry"]
        carry, first = operands[len(shared) :][:count], len(shared) + count
        stacks = [var.aval for var in equation.outvars[count:]]
        if not length:
            return [*carry, *(_given(np.zeros(aval.shape), aval) for aval in stacks)]
        lists = [
            self._computed(Stacking("unstack"), [x], [var.aval.dtype] * length, within, "unstack")
            for x, var in zip(operands[first:], equation.invars[first:], strict=True)
        ]
        turns: dict[int, list[Slot]] = {}
        for turn in reversed(range(length)) if p["reverse"] else range(length):
            results = self.inline(p["jaxpr"], [*shared, *carry, *(entries[turn] for entries in lists)], within)
            carry, turns[turn] = results[:count], results[count:]
        for position, aval in enumerate(stacks):
            parts = [turns[turn][position] for turn in range(length)]
            carry = [*carry, *self._computed(Stacking("stack"), parts, [aval.dtype], within, "stack")]
        return carry

    def _drawn(self, name: str, inner: Any, operands: list[Slot], avals: Sequence[Any]) -> list[Slot]:
        """jax draws other numbers in other dtypes, even for a mask."""

        def draw() -> list[Any]:
            return [array_of(self.trace, slot) for slot in self.inline(inner, operands, {})]

        results = self._draws((name, *(aval.shape for aval in avals)), draw)
        return [self._constant(y.astype(aval.dtype), drawn=True) for y, aval in zip(results, avals, strict=True)]

    def _computed(
        self, computation: Computation, operands: Sequence[Slot], dtypes: Sequence[Any], within: Within, label: str
    ) -> list[Slot]:
        arrays = [array_of(self.trace, slot) for slot in operands]
        results = computation.forward(arrays, dtypes)
        constants = [x for x in operands if isinstance(x, Constant)]
        random = any(map(is_key, results)) or computation.name.startswith(("random_", "threefry", "rng_"))
        drawn = random or any(x.drawn for x in constants)
        # Arithmetic on tables, such as a rotary embedding's, rounds like any other and so stays in the trace.
        moves = computation.name in MOVES
        trivial = (
            drawn or moves or label == "convert_element_type" or all(y.size < 2 or not is_float(y) for y in results)
        )
        if random or (len(constants) == len(operands) and trivial):
            return [self._constant(y, drawn=drawn) for y in results]
        fixed = {n: arrays[n] for n, x in enumerate(operands) if isinstance(x, Constant) and x.is_small}
        read = tuple(self.number(x) for n, x in enumerate(operands) if n not in fixed)
        made = tuple(self.trace.add(from_jax(y), "result") for y in results)
        scope = tuple(one.visit for one in within.values() if one.visit)
        maker = next((one.note.kind for one in reversed([*within.values()]) if one.visit), object)
        repeats = label == "broadcast_in_dim" and results[0].size > arrays[0].size  # so its gradient is a sum
        moves &= not repeats and label != "select_n"
        function = None if computation.opaque else function_of(computation, fixed, arrays)
        self.trace.operations.append(Operation(label, scope, read, made, function, computation.opaque, moves=moves))
        self.applied.append(Applied(computation, tuple(operands), made, (package_of(maker), maker.__name__)))
        return list(made)

    def _constant(self, y: Any, *, drawn: bool) -> Constant:
        if is_key(y):
            return Constant(lambda: y, is_small=True, drawn=drawn)
        read, dtype = self.trace.shelf.keep(from_jax(y).values), y.dtype
        # jnp.var selects between its result and an array of NaN, which is no input of the layer.
        filler = is_float(y) and y.size and (np.isnan(y).all() or (y == np.inf).all())
        return Constant(lambda: read().astype(dtype, copy=False), bool(filler or not y.shape), drawn)


def _given(x: Any, aval: Any) -> Constant:
    if not hasattr(aval, "dtype") or "Ref" in type(aval).__name__:
        raise TypeError(f"the model holds a {type(x).__name__}, which cannot be traced")
    if is_key(aval):
        return Constant(lambda: x, is_small=True)
    return Constant(lambda: np.asarray(x).astype(aval.dtype), not aval.shape)


def _is_draw(equation: Any) -> bool:
    """Whether it is a sampler of jax.random."""
    inner = equation.params.get("jaxpr")
    source = getattr(inner, "jaxpr", inner).debug_info.func_filename if inner else None
    if not source or "/jax/_src/random" not in source.replace("\\", "/"):
        return False
    return any(is_key(var.aval) for var in equation.invars) and not any(is_key(var.aval) for var in equation.outvars)
