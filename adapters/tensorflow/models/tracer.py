"""Write the eager ops of one run into a trace."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record

from ...keras.models.calls import Recogniser
from ...models.trace import Operation, Role, Trace, Visit
from ..eager_ops import SHAPES, EagerOp, Watcher, is_numeric, watched_by
from ..tensors import from_tensorflow
from .backward import Pullback
from .draws import Draws
from .spellings import spelled
from .variables import Undo, as_gather, writes

SETTING = 32  # integers, up to which a constant is an op's setting, such as its axes, and no value
_NAMES = {"AddV2": "add", "RealDiv": "div", "MatMul": "matmul", "BatchMatMulV2": "matmul", "Conv2D": "conv2d"}
_MOVES = (
    "ConcatV2",
    "ExpandDims",
    "Pack",
    "Reshape",
    "Slice",
    "Split",
    "SplitV",
    "Squeeze",
    "StridedSlice",
    "Transpose",
)
Function = Callable[..., Sequence[Any]]


class EagerTracer(Watcher):
    """A tensor is known by its id. One that no recorded op made is a constant."""

    def __init__(self, trace: Trace, draws: Draws, *, promote: bool) -> None:
        """With `promote`, an op takes floats of several dtypes, as a run in float64 meets a model's own casts."""
        self.trace, self.scope, self.undo = trace, tuple[Visit, ...](), Undo()
        self.recogniser = Recogniser(trace, self.known)
        self.pullbacks: dict[int, Pullback] = {}
        self._draws, self._promote = draws, promote
        self._numbers: dict[int, int] = {}
        self._held: dict[int, int] = {}  # by a variable's handle
        self._written: set[int] = set()  # the handles whose next read is a new value
        self._names: dict[int, str] = {}
        self._drawn: set[int] = set()  # the tensors that follow from random numbers and constants alone
        self._turns = Counter[str]()
        self._escaped: dict[int, None] = {}  # the values that Python has read in this visit

    def add(self, x: Any, role: Role, name: str = "") -> int:
        with watched_by(None):
            number = self._numbers[x._id] = self.trace.add(from_tensorflow(x), role, name)
        return number

    def hold(self, variable: Any, role: Role, name: str) -> None:
        self._held[variable.handle._id] = self.add(tf.convert_to_tensor(variable), role, name)
        self._names[variable.handle._id] = name

    def known(self, x: Any) -> int | None:
        """The value of a tensor or a variable."""
        if isinstance(x, tf.Variable):
            return self._held.get(x.handle._id)
        return self._numbers.get(getattr(x, "_id", -1))

    def is_traced(self, x: Any) -> bool:
        return (number := self.known(x)) is not None and self.trace.values[number].role != "constant"

    def number(self, x: Any) -> int:
        if (number := self.known(x)) is not None:
            return number
        if self._from_python(x):
            operands, self._escaped = tuple(self._escaped), {}
            result = self.add(x, "result")
            self.trace.operations.append(Operation("numpy", self.scope, operands, (result,), None, "it works in NumPy"))
            return result
        return self.add(x, "constant")

    @contextmanager
    def visiting(self, visit: Visit) -> Iterator[None]:
        before, self.scope = self.scope, (*self.scope, visit)
        try:
            yield
        finally:
            self.scope, self._escaped = before, {}

    def write(
        self,
        name: str,
        operands: Sequence[int],
        results: Sequence[Any],
        function: Function | None,
        *,
        opaque: str = "",
        random: bool = False,
        moves: bool = False,
    ) -> None:
        made = tuple(self.add(y, "result") for y in results)
        self.trace.operations.append(
            Operation(name, self.scope, tuple(operands), made, function, opaque, random, moves)
        )

    def executes(self, op: EagerOp, inputs: list[Any], run: Callable[[], list[Any]]) -> list[Any]:
        if op.name in SHAPES:
            return self._constants(run())
        if op.name == "ReadVariableOp":
            return [self._read(inputs[0], run()[0])]
        if op.name in ("ResourceGather", "ResourceGatherNd"):
            with watched_by(self), record.stop_recording():
                return [as_gather(op, inputs)]
        if writes(op, inputs):
            self.undo.note(op, inputs[0])
            self._written.add(inputs[0]._id)
            return run()
        plain = op.definition is not None and (op.is_random or not op.definition.is_stateful)
        with record.stop_recording():
            results = op(*inputs) if plain and (self._promote or op.name.startswith("Conv")) else run()
        if not any(map(is_numeric, results)):
            return results
        if not any(map(self.is_traced, inputs)) and not any(map(self._from_python, inputs)):
            if op.is_random or any(x._id in self._drawn for x in inputs):
                return [self._draw(op, y) for y in results]
            if not any(x.dtype.is_floating and x.shape.num_elements() > 1 for x in inputs):
                return self._constants(results)
        self._operation(op, inputs, results, plain)
        return results

    def copies(self, x: Any, y: Any) -> None:
        if (number := self.known(x)) is not None:
            self._numbers[y._id] = number
        elif x._id in self._drawn:
            self._drawn.add(y._id)

    def reads(self, x: Any) -> None:
        if self.is_traced(x) and x.dtype.is_floating and x.shape.num_elements() > 1:
            self._escaped[self._numbers[x._id]] = None

    def _operation(self, op: EagerOp, inputs: list[Any], results: list[Any], plain: bool) -> None:
        settings = {position: x for position, x in enumerate(inputs) if self._is_setting(x)}
        given = [x for position, x in enumerate(inputs) if position not in settings]
        name = _NAMES.get(op.name) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"V\d$", "", op.name)).lower()
        function = partial(_apply, op, settings, [x.dtype for x in given]) if plain else None
        opaque = "" if plain else f"it calls {op.name}, which has a state or is not one of TensorFlow's own ops"
        operands = list(map(self.number, given))
        self.write(
            name,
            operands,
            list(filter(is_numeric, results)),
            function,
            opaque=opaque,
            random=op.is_random,
            moves=op.name in _MOVES,
        )
        self.recogniser.note(len(self.trace.operations) - 1, spelled(op, inputs), results[0])

    def _is_setting(self, x: Any) -> bool:
        if not is_numeric(x):
            return True
        if self.known(x) is not None or x._id in self._drawn:
            return False
        return bool(x.shape.rank == 0 or (x.dtype.is_integer and x.shape.num_elements() <= SETTING))

    def _from_python(self, x: Any) -> bool:
        """Whether it may have been worked out from values that Python has read."""
        new = self.known(x) is None and x._id not in self._drawn
        return bool(self._escaped and new and x.dtype.is_floating and x.shape.num_elements() > 1)

    def _constants(self, results: list[Any]) -> list[Any]:
        if self._escaped:  # so that they are not taken for Python's
            for y in (y for y in results if y.dtype.is_floating and y.shape.rank):
                self.add(y, "constant")
        return results

    def _draw(self, op: EagerOp, y: Any) -> Any:
        """A mask is kept too, since rounding moves a few numbers across the rate."""
        if is_numeric(y) and (op.is_random or y.dtype.is_bool):
            home = self.scope[-1].name if self.scope else ""
            self._turns[place := f"{home} {op.name}"] += 1
            y = self._draws.as_before((place, self._turns[place]), y)
        self._drawn.add(y._id)
        return y

    def _read(self, handle: Any, x: Any) -> Any:
        """Integers that are no weights, such as seeds, stay constants."""
        if handle._id in self._held and handle._id not in self._written:
            self._numbers[x._id] = self._held[handle._id]
        elif x.dtype.is_floating:
            self._held[handle._id] = self.add(x, "state", self._names.get(handle._id, ""))
            self._written.discard(handle._id)
        return x


def _apply(op: EagerOp, settings: Mapping[int, Any], dtypes: Sequence[Any], *operands: Any) -> list[Any]:
    """A float among the settings follows the operands that had its dtype."""
    now, rest = {old: x.dtype for old, x in zip(dtypes, operands, strict=True) if old.is_floating}, iter(operands)
    own = {position: tf.cast(x, now[x.dtype]) if x.dtype in now else x for position, x in settings.items()}
    inputs = [own[position] if position in own else next(rest) for position in range(len(own) + len(operands))]
    return list(filter(is_numeric, op(*inputs)))
