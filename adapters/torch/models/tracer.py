"""See every torch function that a model calls, and write it into a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.overrides import TorchFunctionMode

from ...models.trace import Operation, Role, Trace, Visit
from .calls import (
    DRAWS,
    Repeatable,
    arguments_in,
    drawn_alike,
    name_of,
    results_of,
    tensors_in,
    with_tensors,
    without_dropout,
)
from .ledger import Ledger, readable, shares_memory, version_of
from .loan import Loan
from .saved_tensors import shelved
from .spellings import spelled

_ESCAPES = ("numpy", "tolist", "data_ptr", "array", "dlpack", "cuda_array_interface", "untyped_storage", "storage")
_BOOKKEEPING = ("requires_grad_", "retain_grad", "register_hook", "set", "grad", "_base", "record_stream")
_DROPOUTS = ("dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d", "feature_dropout")
_COPIES = ("contiguous", "clone", "reshape", "flatten", "cat", "stack", "getitem", "repeat", "repeat_interleave")
_WITH_STATISTICS = ("batch_norm", "instance_norm")  # which they write to without saying so
_DEAR = ("linear", "addmm", "matmul", "conv1d", "conv2d", "conv3d")  # too much so to be run again for their gradients
OUTSIDE = "it works outside torch, as in NumPy or a compiled kernel"
TRANSFORMED = "it runs under a transform of torch.func, such as vmap"


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, trace: Trace, device: Any, *, backward: bool, all_learn: bool) -> None:
        """With `all_learn`, a parameter has a gradient even if it asks for none."""
        super().__init__()
        self.trace, self.ledger, self.device = trace, Ledger(trace), device
        self.backward, self._all_learn = backward, all_learn
        self.loan: Loan
        self.leaves: list[Any] = []
        self._resting = 0
        self._transformed = False  # a call under vmap or the like has been let through, and its result not met yet
        self._escaped: list[int] = []  # the values that have left torch, in the current module or custom function
        self._arguments: list[list[int]] = []  # of each module that is being called
        self._inside: list[str] | None = None  # in a custom function, what makes it opaque

    @contextmanager
    def resting(self) -> Iterator[None]:
        self._resting += 1
        try:
            yield
        finally:
            self._resting -= 1

    def copied(self, x: Any, dtype: Any, name: str, role: Role | None = None) -> Any:
        """A private tensor in the place of the user's."""
        with self.resting(), torch.enable_grad(), temporarily_clear_interpreter_stack():
            if not readable(x):
                return x
            learns = isinstance(x, torch.nn.Parameter) or x.requires_grad
            role = role or ("parameter" if learns else "state")
            own = torch.empty_strided(x.shape, x.stride(), dtype=dtype, device=x.device) if _dense(x) else None
            own = x.detach().to(dtype, copy=True) if own is None else own.copy_(x.detach())
            wanted = role == "input" or x.requires_grad or (learns and self._all_learn)
            wanted = wanted and self.backward and own.is_floating_point()
            leaf = own = torch.nn.Parameter(own, wanted) if isinstance(x, torch.nn.Parameter) else own
            if wanted:
                self.leaves.append(leaf.requires_grad_())
                leaf.register_post_accumulate_grad_hook(lambda done: setattr(done, "grad", None))
                own = leaf.clone() if role == "input" else leaf  # a model may write to its input
            self.ledger.watch(own, self.ledger.add_copy(own, x, role, name))
            return own

    def enter(self, module: Any, args: Sequence[Any]) -> None:
        with self.resting():
            if module not in self.loan.names:
                outer = self.ledger.scope[-1].name if self.ledger.scope else ""
                own = _unused(f"{outer}.{type(module).__name__}".lstrip("."), self.loan.names)
                # One that is made on the spot, as in nn.Softmax(-1)(x), is only a way to call a function.
                self.loan.adopt(module, own if module.state_dict() or any(module.children()) else outer)
            if self._inside is not None:
                self._inside.append("it is a custom function that calls modules")
            known = [x for x in tensors_in(args) if readable(x) and self.ledger.knows(x)]
            self._arguments.append([self.ledger.number(x) for x in known] if self._inside is None else [])
            self.ledger.scope += (Visit(self.loan.names[module], type(module).__name__),)

    def leave(self, result: Any) -> None:
        with self.resting():
            for y in tensors_in(result) if self._inside is None else ():
                if readable(y) and not self.ledger.knows(y) and self.loan.lent(y) is y:
                    self._from_outside(y)
                elif readable(y):
                    self.number(self.loan.lent(y))
            self.ledger.scope, self._escaped = self.ledger.scope[:-1], []
            self._arguments.pop()

    def number(self, x: Any) -> int:
        known = self.ledger.knows(x)
        if self.ledger.changed_unseen(x) or (
            not known and (self._escaped or self._transformed or x.grad_fn is not None)
        ):
            return self._from_outside(x)
        return self.ledger.number(x) if known else self.ledger.add(x, "constant")

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._resting:
            return function(*args, **kwargs)
        name = name_of(function)
        if name == "deepcopy":
            function, args, name = torch.clone, args[:1], "clone"
        args, kwargs = with_tensors(self._own, (tuple(args), kwargs))
        if self._inside is not None:
            self._inside += [OUTSIDE] * (name in _ESCAPES and args[0].is_floating_point())
            return function(*args, **kwargs)
        if torch._C._are_functorch_transforms_active():
            self._transformed = True
            return function(*args, **kwargs)
        if name in _BOOKKEEPING:
            return function(*args, **kwargs)
        return self._traced(name, function, args, kwargs)

    def custom(self, kind: Any, forward: Callable[..., Any], args: Sequence[Any], given: Sequence[Any]) -> Any:
        """The forward pass of an autograd.Function, which is one operation. `given` lacks its context."""
        if self._resting or self._inside is not None:
            return forward(*args)
        with self.resting():
            tensors = [x for x in arguments_in(tuple(given)) if readable(x)]
            operands, versions = tuple(map(self.number, tensors)), [version_of(x) for x in tensors]
            draws = self._draws()
        inside = self._inside = []
        try:
            result = forward(*args)
        finally:
            self._inside = None
        with self.resting():
            written = [position for position, x in enumerate(tensors) if version_of(x) != versions[position]]
            made = [y for y in results_of(result, [tensors[position] for position in written]) if readable(y)]
            results = tuple(self.ledger.add(y, written=any(y is tensors[n] for n in written)) for y in made)
            self.ledger.unwatched.update(results)
            again = Repeatable(kind.apply, tuple(given), {}, written)
            again.tracked = True  # autograd runs every forward pass without gradients
            scope, random = self.ledger.scope, draws != self._draws()
            opaque = inside[0] if inside else ""
            self.trace.operations.append(
                Operation(kind.__name__, scope, operands, results, None if opaque else again, opaque, random)
            )
        return result

    def _own(self, x: Any) -> Any:
        """A plain function reaches its weights through a closure."""
        if not readable(x) or self.ledger.knows(x) or x.grad_fn is not None:
            return x
        if isinstance(x, torch.nn.Parameter) or x.requires_grad or not (self.ledger.scope or self._escaped):
            return self.loan.private(x)
        return self.loan.lent(x)

    def _traced(self, name: str, function: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
        ledger, trace = self.ledger, self.trace
        every = arguments_in((args, kwargs))
        tensors = [x for x in every if readable(x)]
        operands, versions = [self.number(x) for x in tensors], [version_of(x) for x in tensors]
        self._escaped += [n for n in operands if name in _ESCAPES and trace.values[n].is_float]
        before = {n: tensors[n].clone() for n in _statistics(name, tensors)}
        uses = self._uses(name, tensors)
        given = with_tensors(lambda x: uses.get(id(x), x), (args, kwargs)) if uses else (args, kwargs)
        draws = self._draws()
        with shelved(trace.shelf, self.resting):
            result = drawn_alike(name, function, *given) if name in DRAWS else function(*given[0], **given[1])
        written = [n for n, x in enumerate(tensors) if version_of(x) != versions[n] or not _same(before.get(n), x)]
        written = [n for n in written if _is_target(n, tensors, written)]
        made = results_of(result, [tensors[n] for n in written])
        if not written and len(made) == 1 and any(made[0] is x for x in every):
            if name not in _DROPOUTS:
                return result
            result = made[0] = result.view_as(result)  # a port may differ just here
        if not (kept := [y for y in made if readable(y)]):
            return result
        random, position = draws != self._draws(), len(trace.operations)
        numbers = dict(zip(map(id, tensors), operands, strict=True))
        results = [ledger.add(y, written=any(y is tensors[n] for n in written)) for y in kept]
        for y, number in zip(kept, results, strict=True):
            ledger.watch(y, number)
        for key, alias in uses.items():
            ledger.watch_share(alias, position, numbers[key])
        if len(kept) < len(made) or len(tensors) < len(every):
            opaque = "it has a sparse, quantised or wrapped tensor"
            trace.operations.append(Operation(name, ledger.scope, tuple(operands), tuple(results), None, opaque))
            return result
        steady, keywords = without_dropout(name, args, kwargs) if random else (args, kwargs)
        again: Any = Repeatable(function, steady, keywords, written)
        if random and name in _DROPOUTS:
            again, operands = _scaled, [operands[0], self._draw(function, args, kwargs, draws)]
        elif not random and (call := spelled(function, args, kwargs, lambda x: numbers[id(x)], results)):
            trace.calls[range(position, position + 1)] = call
        views = not written and all(any(shares_memory(x, y) for x in tensors) for y in kept)
        moves = name not in _DROPOUTS and (views or name in _COPIES)
        trace.operations.append(
            Operation(name, ledger.scope, tuple(operands), tuple(results), again, "", random, moves)
        )
        return result

    def _uses(self, name: str, tensors: Sequence[Any]) -> dict[int, Any]:
        """A view of each tensor for this call alone, so that its share of a tied weight's gradient shows."""
        wanted = name in _DEAR and torch.is_grad_enabled()
        return {id(x): x.view_as(x) for x in tensors if wanted and x.requires_grad}

    def _draw(self, function: Any, args: Any, kwargs: Any, draws: bytes) -> int:
        """What a dropout multiplied by."""
        self._generator.set_state(torch.frombuffer(bytearray(draws), dtype=torch.uint8))
        args, kwargs = with_tensors(torch.ones_like, (args, kwargs))
        return self.ledger.add(function(*args, **kwargs), "constant")

    def _from_outside(self, y: Any) -> int:
        operands = tuple(dict.fromkeys(self._escaped or (self._arguments[-1] if self._arguments else ())))
        number = self.ledger.add(y)
        self.ledger.watch(y, number)
        name, why = ("transform", TRANSFORMED) if self._transformed else ("kernel", OUTSIDE)
        self._transformed = False
        self.trace.operations.append(Operation(name, self.ledger.scope, operands, (number,), None, why))
        return number

    @property
    def _generator(self) -> Any:
        if self.device.type == "cuda":
            return torch.cuda.default_generators[self.device.index or 0]
        return torch.mps._get_default_mps_generator() if self.device.type == "mps" else torch.default_generator

    def _draws(self) -> bytes:
        return bytes(self._generator.get_state().numpy())


def _scaled(x: Any, factors: Any) -> list[Any]:
    return [x * factors]


def _dense(x: Any) -> bool:
    return not any(step == 0 for step in x.stride())


def _same(before: Any, x: Any) -> bool:
    return before is None or bool(torch.equal(before, x))


def _statistics(name: str, tensors: Sequence[Any]) -> list[int]:
    return (
        [n for n, x in enumerate(tensors) if n and x.ndim == 1 and not x.requires_grad]
        if name in _WITH_STATISTICS
        else []
    )


def _is_target(position: int, tensors: Sequence[Any], written: Sequence[int]) -> bool:
    """Views of one tensor share a version, and of those it is the first argument that was written to."""
    return not any(other < position and shares_memory(tensors[other], tensors[position]) for other in written)


def _unused(name: str, names: Mapping[Any, str]) -> str:
    taken = set(names.values())
    return next(own for own in (name, *(f"{name}_{n}" for n in range(1, len(taken) + 2))) if own not in taken)
