"""The client of a Julia worker."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np

from ..binding import Unsupported, require
from ..call import Call, Greeting, Inference, Observation, Tensor
from ..chain import JOIN
from ..client.worker import StartError, Worker
from ..discovery.documented import documented
from ..discovery.float8 import has_float8
from ..discovery.registry import load_bindings
from ..failure import scrub, shorten
from ..switches import switches
from .links import observe_chain
from .translation import Translation

FOLDER = Path(__file__).parent
NEEDED = ("NNlib", "Zygote")
GET_JULIA = "Install Julia 1.6 or later, from https://julialang.org/install, and then the packages with:"

_bindings = cache(load_bindings)
_NO_METHOD = re.compile(r"MethodError: no method matching (?:\w+\.)*(\w+!?)[({]")
_NO_KERNEL = re.compile(r"MethodError: no method matching \w+\(::(\w+\.)?B?Float16\)")  # of a function such as erf
_GENSYM = re.compile(r'var"#[^"]*"')  # a closure's name, which depends on what was compiled before


class JuliaWorker(Worker):
    """It has the bindings write each call's Julia, and sends that."""

    growth = 0.5  # a new process has to compile everything again
    start_timeout = 1800.0  # Julia may first have to precompile Flux
    compile_timeout = 300.0
    _compiled: Mapping[int | None, set[str]] = MappingProxyType({})  # by the id of the process

    @staticmethod
    def setup_command(interpreter: str = "", env: Mapping[str, str] | None = None) -> str:
        """What instantiates a target's project."""
        env = env or {}
        depot = f"JULIA_DEPOT_PATH={shlex.quote(env['JULIA_DEPOT_PATH'])} " if "JULIA_DEPOT_PATH" in env else ""
        project = [folder for folder in [env.get("JULIA_PROJECT")] if folder and not folder.startswith("@")]
        return depot + shlex.join([interpreter or "julia", str(FOLDER / "setup.jl"), *project])

    def command(self, interpreter: str | None) -> list[str]:
        flags = ["--startup-file=no", "--history-file=no", "--color=no"]
        return [interpreter or "julia", *flags, str(FOLDER / "worker.jl"), self.device, *self.env]

    def environment(self) -> dict[str, str]:
        # The number of threads changes the order of summation, and so the results.
        return {**super().environment(), "JULIA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **self.env}

    def timeout(self, call: Call) -> float:
        """The first call of a program with these types also gets time to compile, whatever limit the user set."""
        types = [x and (x.dtype, x.values.ndim) for x in (*call.tensors.values(), *call.cotangents)]
        known = self._compiled.get(self.pid, set())
        self._compiled, key = {self.pid: known}, repr((call.options["source"], types, call.infer))
        seconds = super().timeout(call) + (0 if key in known else self.compile_timeout)
        known.add(key)
        return seconds

    def start(self) -> Greeting:
        setup = self.setup_command(self._command[0], self.env)
        try:
            greeting = super().start()
        except StartError as error:
            if isinstance(error.__cause__, OSError):
                raise StartError(f"{error}. {GET_JULIA}\n  {setup}") from None
            advice = f"\nInstall what is missing with:\n  {setup}" if "does not load" in str(error) else ""
            raise StartError(f"{error}{advice}") from None
        if missing := [name for name in NEEDED if name not in greeting.versions]:
            raise StartError(f"its Julia has no {' or '.join(missing)}. Install the packages with:\n  {setup}")
        return replace(greeting, switches=switches(self.environment()))

    def observe(self, call: Call) -> Observation:
        if call.derivative:
            return Observation("unsupported", call.stage, "of derivatives, only Zygote's pullback is tried")
        return observe_chain(call, self.observe_link) if JOIN in call.op else self.observe_link(call, True)

    def observe_link(self, call: Call, cast: bool) -> Observation:
        try:
            translation = self._translated(call)
        except Unsupported as error:
            return Observation("unsupported", message=str(error))
        seen = super().observe(translation.lowered(cast=cast))
        if seen.mishap:
            return seen
        lacking = _NO_METHOD.match(seen.message) if seen.stage == "forward" else None
        if lacking and _NO_KERNEL.match(seen.message):
            return Observation("unsupported", message=_tidy(seen.message), refused=True)
        if lacking and (name := next((n for n in translation.names if n.endswith(f".{lacking[1]}")), None)):
            return Observation("unsupported", message=f"this release's {name} has no method for these arguments")
        if seen.outputs and len(seen.outputs) != translation.program.returned + len(translation.program.state):
            return Observation("unsupported", message=f"this release's {call.api} returns other things")
        inferences = tuple(self._qualified(inference, translation) for inference in seen.inferences)
        lifted = replace(translation.lifted(seen), message=_tidy(seen.message), inferences=inferences)
        return documented(self.adapter, call, lifted)

    def _qualified(self, inference: Inference, translation: Translation) -> Inference:
        """Zygote infers next to no function's gradient through keywords, or through Base's reductions of a number."""
        program, caveat = translation.program, ""
        if inference.stage == "gradient" and inference.status != "ok":
            if not any(array.ndim for array in program.arrays.values()):
                caveat = "for numbers in place of arrays"
            elif ";" in program.call and not self._fails_plainly(translation):
                caveat = "as is usual with keyword arguments"
        return replace(inference, message=_tidy(inference.message), caveat=caveat)

    def _fails_plainly(self, translation: Translation) -> bool:
        """Whether a loss's gradient cannot be inferred without the keywords either."""
        if (plain := translation.program.plain) is None:
            return False
        call = replace(translation.call, cotangents=(Tensor(np.ones(1), "float64"),))
        seen = super().observe(Translation(lambda *_, **__: plain, call).lowered())
        return any(inference.status == "raised" for inference in seen.inferences)

    def _translated(self, call: Call) -> Translation:
        function = _bindings(self.adapter).get((call.op, call.api))
        if function is None:
            raise Unsupported(f"{self.adapter} has no binding of {call.op} to {call.api}")
        versions, package = self._greeting.versions or self.start().versions, call.api.partition(".")[0]
        require(package in versions, f"{package} is not installed")
        require(not has_float8(call), f"{self.adapter} has no float8")
        narrow = any(tensor and tensor.dtype == "bfloat16" for tensor in call.tensors.values())
        require(not narrow or "BFloat16s" in versions, "BFloat16s is not installed")
        translation = Translation(function, call)
        require(self.device != "jlarrays" or not translation.program.kernel, "it needs a GPU's own kernel")
        return translation


def _tidy(message: str) -> str:
    return shorten(scrub(_GENSYM.sub("closure", message)))
