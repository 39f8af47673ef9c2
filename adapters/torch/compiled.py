"""torch.compile with Inductor: one program for each signature, with static or dynamic shapes.

Dynamo keeps its programs, and its decisions to give up, on code objects. So each program enters through a code object
of its own. After a graph break dynamo compiles the function's own code too, which all signatures share: that is wiped
before the next compilation, or one signature could send the next to eager mode.
"""

from __future__ import annotations

import re
import sysconfig
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo.eval_frame import reset_code
from torch._dynamo.convert_frame import input_codes
from torch._dynamo.symbolic_convert import InstructionTranslator

from ..binding import Function, Unsupported
from ..call import Call
from ..drivers.driver import Unavailable
from ..drivers.other_sizes import Shapes
from .terms import aliases

KEPT = 32
# What a function does on either side of a part that dynamo leaves to eager mode. It shows nothing about the op.
PLUMBING = frozenset(
    {"getitem", "getattr", "clone", "detach", "contiguous", "to", "cat", "stack", "flip"}
    | {"reshape", "view", "expand", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "movedim"}
    | {"empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like", "new_zeros", "new_ones", "new_full"}
)
# Dynamo's reasons for a graph break that leaves an operator itself to eager mode.
LEFT_OUT = re.compile(r"(?i)(dynamic shape|data.dependent) operator")


class CompileError(Exception):
    """torch.compile failed on a signature."""


def require_compiler(kind: str) -> None:
    """Raise Unavailable unless Inductor can build kernels for this kind of device."""
    from torch._inductor.cpp_builder import get_cpp_compiler
    from torch.utils._triton import has_triton

    if kind == "cuda" and not has_triton():
        raise Unavailable("torch.compile needs Triton for cuda, and this machine has none that works; install triton")
    if kind != "cpu":
        return
    try:
        get_cpp_compiler()
    except (RuntimeError, OSError) as error:
        raise Unavailable(
            f"torch.compile needs a C++ compiler, and {torch._inductor.config.cpp.cxx[-1]} does not run on this "
            "machine; install g++ or clang++, or name one in CXX"
        ) from error
    folders = (sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY"))
    if not any(Path(folder, "Python.h").exists() for folder in folders if folder):
        raise Unavailable("torch.compile needs Python.h, which this machine lacks; install python3-dev or its like")


@contextmanager
def settings(dynamic: bool) -> Iterator[None]:
    """Around both passes. Older releases lack some of these."""
    wanted = {
        "backward_pass_autocast": "off",  # as it is run
        "force_non_lazy_backward_lowering": True,  # so that a failure to compile it is kept
    }
    limit = 1 << 16
    # Options are constants, as a module's attributes are. Only the tensors' lengths are to be symbols.
    constants = {"specialize_int": True, "specialize_float": True} if dynamic else {}
    with (
        torch._dynamo.config.patch(suppress_errors=False, cache_size_limit=limit, accumulated_cache_size_limit=limit),
        torch._dynamo.config.patch(constants),
        torch._functorch.config.patch({k: v for k, v in wanted.items() if hasattr(torch._functorch.config, k)}),
        torch._inductor.config.patch(compile_threads=1),
    ):
        yield


class Programs:
    """The latest signatures' programs."""

    def __init__(self, dynamic: bool = False) -> None:
        self.dynamic = dynamic
        self._programs: dict[Hashable, _CompiledCall] = {}
        self._shared: list[weakref.ref[CodeType]] = []  # the code that dynamo first met in our calls

    def compile(self, function: Function, call: Call, traced: Function, *, strict: bool) -> Function:
        """The program of this signature. If it is new, it is made of `traced`, which calls `function`.

        With `strict`, it is unsupported if any operator is left to eager mode.
        """
        key = _signature(function, call)
        program = self._programs.pop(key, None)
        if program is None:
            self.release()
            if len(self._programs) >= KEPT:
                reset_code(self._programs.pop(next(iter(self._programs))).code)
            # Duals that cross a graph break lose their tangents.
            whole = call.derivative == "jvp"
            program = _CompiledCall(traced, self._shared, whole=whole, strict=strict, dynamic=self.dynamic)
        self._programs[key] = program
        return program

    def prepare(self, function: Function, call: Call, first_call: Callable[[], Shapes]) -> None:
        """Have a new signature's program compiled by `first_call`, which gives the shapes that it has used.

        If that fails, the program starts afresh, so that no failure at other sizes is laid to this call.
        """
        if (key := _signature(function, call)) in self._programs:
            return
        shapes = first_call()
        if shapes:
            self._programs[key].compiled_at = shapes
        elif spoilt := self._programs.pop(key, None):
            reset_code(spoilt.code)

    def compiled_at(self, function: Function, call: Call) -> Shapes:
        program = self._programs.get(_signature(function, call))
        return program.compiled_at if program else {}

    def release(self) -> None:
        """Take our programs off shared code, where they would also use up its owner's recompile limit."""
        self._programs = {
            key: program for key, program in self._programs.items() if program.failure or not program.broken
        }
        self._shared[:] = [reference for reference in self._shared if reference()]
        for reference in self._shared:
            if code := reference():
                reset_code(code)


class _CompiledCall:
    def __init__(
        self, traced: Any, shared: list[weakref.ref[CodeType]], *, whole: bool, strict: bool, dynamic: bool
    ) -> None:
        self.code = traced.__code__.replace()
        self.broken = True  # until it turns out to be one graph
        self.failure: Exception | None = None
        self.compiled_at: Shapes = {}
        self._shared, self._whole, self._strict = shared, whole, strict
        self._ops: set[str] = set()
        entry = FunctionType(self.code, traced.__globals__, closure=traced.__closure__)
        self._compiled = torch.compile(entry, backend=self._inductor, dynamic=dynamic, fullgraph=whole)

    def __call__(self, *arguments: Any) -> Any:
        if self.failure:
            raise self.failure.with_traceback(None)
        known = set(input_codes.seen_ids)
        try:
            result = self._compiled(*arguments)
        except torch._dynamo.exc.TorchDynamoException as error:
            declined = self._whole and isinstance(error, torch._dynamo.exc.Unsupported)
            self.failure = (
                Unsupported("torch.compile cannot trace this jvp as one graph") if declined else _brief(error)
            )
            raise self.failure from None
        finally:
            if self._whole and torch.autograd.forward_ad._current_level < 0:
                with suppress(RuntimeError):  # a graph that raises leaves its level open, and no other can be entered
                    torch._C._exit_dual_level(0)
            met = (reference() for reference in input_codes.seen)
            self._shared += [
                weakref.ref(code) for code in met if code and code is not self.code and id(code) not in known
            ]
        if self.failure:
            raise self.failure
        if not (self._ops - PLUMBING if self.broken else self._ops):
            raise Unsupported("torch.compile compiled none of it, and ran it in eager mode")
        return result

    def _inductor(self, graph: Any, inputs: Any) -> Any:
        end = graph.compile_subgraph_reason
        if InstructionTranslator.current_tx().f_code is self.code:
            self.broken = end.graph_break
        if self._strict and LEFT_OUT.search(end.reason):
            self.failure = Unsupported("torch.compile leaves the operator to eager mode, since it depends on values")
        for node in graph.graph.nodes:
            value = node.meta.get("example_value")
            if node.op.startswith("call_") and value is not None and not getattr(value, "is_meta", False):
                self._ops.add(getattr(node.target, "__name__", str(node.target)))
        return torch._dynamo.lookup_backend("inductor")(graph, inputs)


def _brief(error: Exception) -> Exception:
    """Dynamo puts the cause between a dump of the arguments and advice."""
    text = re.split(r"\n\s*(?:Hint:|from user code:|Set TORCH)", str(error))[0]
    cause = re.search(r"with fake tensors: .*: got (\w+\(.*)", text, re.DOTALL)
    return CompileError(f"while tracing: {cause[1]}" if cause else f"{type(error).__name__}: {text}")


def _signature(function: Function, call: Call) -> Hashable:
    tensors = tuple(
        (name, x and (x.values.shape, x.dtype, x.layout)) for name, x in (*call.tensors.items(), *call.tangents.items())
    )
    asked = (call.differentiate, call.derivative, call.placement, call.compute, call.way, tuple(aliases(call)))
    return function, tensors, repr(call.options), asked
