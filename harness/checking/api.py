"""`check` and `assert_matches`: the search of a run, turned on a function in this process."""

from __future__ import annotations

import importlib.util
import inspect
import os
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from layerdiff import defaults
from layerdiff.adapters.discovery.adapter import KernelRules
from layerdiff.adapters.discovery.callables import label
from layerdiff.adapters.discovery.registry import ADAPTERS, load_driver
from layerdiff.adapters.drivers.driver import Unavailable
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.case import JVP, SECOND_ORDER
from layerdiff.cases.model.dtypes import DOUBLE, FLOAT8, FLOATS, PRECISIONS
from layerdiff.errors import Missing, NothingChecked, UsageError
from layerdiff.examples.example import leaves
from layerdiff.examples.frameworks import framework_of, objects_of
from layerdiff.known import known_file
from layerdiff.one_at_a_time import exclusive
from layerdiff.parsing.quantities import MAX_CASES
from layerdiff.parsing.selection import CHECK_HINT, find_op, on_device, select_dtypes
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.plan import Planner
from layerdiff.search.record import JobResult
from layerdiff.search.unusable import require_usable, stopping_if_lost
from layerdiff.targets.choice import require_installed
from layerdiff.targets.names import parse_target

from . import finite_differences, intent, replaying
from .arguments import prove_possible
from .kernel import Kernel
from .known import is_failure
from .own_reference import OwnReference
from .procedure import Procedure, searched
from .result import CheckResult, summary
from .setup import Asked, against_reference, for_op
from .severity import AXES, axes
from .signature import Fit, expected


class _Warned(str):
    """A note that has been shown as a warning."""


@exclusive
def check(
    function: Callable[..., Any],
    op: str | None = None,
    *,
    against: Callable[..., Any] | None = None,
    inputs: Any = None,
    framework: str | None = None,
    dtypes: Iterable[object] | str | None = None,
    seed: int | None = None,
    cases: int | None = None,
    options: Mapping[str, Any] | None = None,
    shapes: Any = None,
    gradients: bool | str | Iterable[str] = True,
    contiguous: bool = False,
    values: Mapping[str, tuple[float, float]] | None = None,
    computes_in: object = None,
    returns: object = None,
    overwrites: Iterable[str] | str = (),
    known: str | os.PathLike[str] | None = None,
    case: str | os.PathLike[str] | None = None,
    reference: Callable[..., Any] | None = None,
    fail_fast: bool = False,
    require: Iterable[str] | str = (),
    skip: Iterable[str] | str = (),
    reference_device: str = "cpu",
) -> CheckResult:
    """Fuzz a function or module, forward and backward, `against` one of your own, or else against the op `op`.

    With an op, the function gets its required tensors by position, and by keyword the optional tensors and options
    that it names. An optional tensor is None only if the function's default for it is None.

    against: a torch, jax or TensorFlow function or module that takes the same arguments. It needs `inputs`.
    inputs: the arguments of one call, as a tuple or a dict. They are judged as they are, and then varied.
    framework: "torch", "jax", "tensorflow", "mlx", or an adapter of another package. As in a target, a device or a
        mode may follow: "torch:cuda", "torch:compiled". By default that of the inputs or the module.
    dtypes: by default that of the inputs, or else the four float dtypes. "int32" adds integer input, and "float8"
        both float8_e4m3fn and float8_e5m2.
    seed, cases: the same two give the same findings. By default 0 and up to 600, or what pytest's options say.
    options: for each option a value, or a list or Hypothesis strategy of values.
    shapes: the first tensor's shape or {tensor: shape}, or a list or strategy of those.
    gradients: False to check the forward pass alone, or the names of the tensors that have a gradient.
    contiguous: True if the function takes only contiguous tensors.
    values: for some tensors, their least and greatest value.
    computes_in, returns: a dtype that the function computes in, or returns, on purpose. The first may be "tf32".
    overwrites: the tensors that it writes to on purpose. "dy" stands for the cotangents.
    known: a known-findings file, whose findings do not fail the check.
    case: a case id or a case's file, to run that one case.
    reference: a NumPy function that gives y or (y, pullback). With it, `op` may be any name.
    fail_fast: skip the remaining dtypes once one has a major finding.
    require, skip: of "inference", "jvp", "second_order" and "autocast", those that the function must support in full,
        and those not to try. For the rest only a plainly wrong answer is major.
    reference_device: "cuda" computes the reference of large cases on the GPU: an op's in CuPy, and yours in torch.

    Raises TypeError if the function does not fit the op, and ValueError for other bad input or if no case could run.
    """
    named, target = _target(framework, inputs, function, against)
    adapter = ADAPTERS[target.adapter]
    rules = adapter.kernels
    required, skipped = axes(require, skip)
    _require_types(op, against, reference, options, case)
    options = dict(options or {})
    accepted = None if known is None else known_file.read(Path(known))
    seed = defaults.check_settings.seed if seed is None else _whole("seed", seed)
    mode = target.mode if target.mode in named.lower() else rules.mode or target.mode
    try:
        driver = load_driver(target.adapter, mode, target.device)
    except Unavailable as error:
        raise Missing(str(error)) from None
    if target.device != "cpu":
        require_usable(driver)
    asked = Asked(function, inputs, options, shapes, gradients, intent.ranges(values), adapter, target.device, driver)
    own = None if reference is None else OwnReference(op, reference, options)
    wanted = None if case is None else replaying.read(os.fspath(case))
    with driver.preserved():
        if against is None:
            chosen = own.op if own else on_device([find_op(str(op), CHECK_HINT)], reference_device)[0]
            replaying.require_of(chosen, wanted)
            setup = for_op(asked, chosen, own, wanted.options if wanted else ())
        else:
            setup = against_reference(asked, against, reference_device)
    setup = replace(setup, narrowing=replace(setup.narrowing, contiguous=bool(contiguous)))
    chosen, fitted, variation = setup.op, setup.fitted, setup.variation
    stated = intent.stated(computes_in, returns, overwrites, list(chosen.definition.tensors))
    named_dtypes = _dtypes(variation.dtype if dtypes is None and variation and inputs is not None else dtypes)
    if not adapter.float8 and set(named_dtypes) & set(FLOAT8):
        raise UsageError(f"{adapter.name} has no float8")
    count = _count(chosen, cases, len(named_dtypes) if variation else len(FLOATS))
    notes = _warn(f"{label(function)}: {sentence}" for sentence in fitted.strangers) + setup.notes
    kernel = Kernel(
        fitted, label(function), chosen, target, driver, mode, stated, required, skipped, setup.narrowing.pinned
    )
    # A map along a last axis hands over strided slices, and a second backward pass would meet what the first wrote.
    unfit = {"autocast": not rules.autocast, "vmap_last": contiguous, "backward_twice": stated.overwrites}
    skipped |= {name for name, reason in unfit.items() if reason}
    wants_double = DOUBLE.name in named_dtypes and (dtypes is not None or inputs is not None)
    procedure = Procedure(setup, kernel, required, skipped, accepted, wants_double)
    said: dict[str, Any] = {"framework": named.lower() if ":" in named else adapter.name} if framework else {}
    said |= {"require": sorted(required), **asdict(stated)}
    call = replaying.call_text(function, chosen, {"against": against, "reference": reference, "inputs": inputs}, said)
    with kernel.running(call), stopping_if_lost(kernel.subject, procedure.results, notes):
        if wanted:
            filled, setup = replaying.prepared(wanted, setup, notes)
            procedure.replay(filled)
        else:
            if not variation and (narrowing := searched(setup.narrowing)):
                prove_possible(chosen, narrowing)
            jobs = Planner([chosen], named_dtypes, seed, count, narrowing=setup.narrowing).share()
            procedure.run(jobs, fail_fast=fail_fast)
    results, findings = procedure.results, procedure.findings(procedure.results)
    tried = _axes_tried(kernel, results)
    if not wanted and not any(map(is_failure, findings)) and (lacking := required.difference(tried)):
        raise NothingChecked(f"{min(lacking)!r} is required, but no such case of {chosen.name} could be checked")
    notes += [*dict.fromkeys(procedure.notes), *_misfits(fitted, chosen, results, rules), *kernel.advice(findings)]
    if own and own.differenced and gradients:
        notes.append(
            f"the reference has no pullback, so {finite_differences.MOST} elements of each gradient were checked"
        )
    result = summary(setup, kernel.subject.target, seed, results, findings, tried, notes, call)
    return replace(result, tried={}) if wanted else result


def assert_matches(function: Callable[..., Any], op: str | None = None, **more: Any) -> CheckResult:
    """Like `check`, but a major finding raises AssertionError. If there is none, each note becomes a warning."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    result = check(function, op, **more)
    if not result:
        raise AssertionError(str(result))
    _warn(note for note in result.notes if not isinstance(note, _Warned))
    return result


def _target(framework: object, inputs: Any, *functions: Any) -> tuple[str, TargetRecord]:
    """As it was named, and as it is meant. Unless a device is named, it is that of the inputs."""
    given = [x for _, x in leaves(inputs)]
    if framework is None and (framework := framework_of([*given, *functions])) is None:
        raise TypeError('check needs framework=, such as framework="torch", or else inputs= with tensors, or a module')
    named = str(getattr(framework, "__name__", framework))
    target = parse_target(named, "framework")
    adapter = ADAPTERS[target.adapter]
    if adapter.language != "python":
        raise UsageError(
            f"{named} runs in {adapter.language.title()}, so it cannot call a Python function. Use `layerdiff run`."
        )
    if target.env:
        raise UsageError(
            f"{named} needs a process of its own; set {', '.join(target.env)} for yours, and name its adapter"
        )
    if importlib.util.find_spec(adapter.modules[0]) is None:  # a user's function needs none of the other packages
        require_installed(adapter)
    objects = objects_of(adapter)
    devices = {objects.device(x) for x in given if objects.is_tensor(x)} - {"cpu"}
    if devices and target.device not in named.lower():
        return named, parse_target(f"{target.adapter}:{min(devices)}:{target.mode}", "framework")
    return named, target


def _require_types(op: object, against: object, reference: object, options: object, case: object) -> None:
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, such as {{'eps': 1e-6}}, not {options!r}")
    if against is not None and (op is not None or reference is not None):
        raise TypeError("against= is the reference, so leave out the op's name and reference=")
    if against is None and not isinstance(op, str) and (op is not None or reference is None):
        hint = "; a reference of your own goes in against=" if op is None or callable(op) else ""
        raise TypeError(f"op must be the name of an op, such as 'rms_norm', not {op!r}{hint}")
    if case is not None and not isinstance(case, str | os.PathLike):
        raise TypeError(f"case must be a case id, such as finding.case, not {case!r}")


def _axes_tried(kernel: Kernel, results: Sequence[JobResult]) -> tuple[str, ...]:
    seen = {name for result in results for name in result.varied}
    narrow = any(PRECISIONS[name].narrow for name in seen & {*PRECISIONS})
    ran = (kernel.inferred, JVP in seen, bool(seen & {*SECOND_ORDER}), narrow)
    return tuple(axis for axis, has_run in zip(AXES, ran, strict=True) if has_run)


def _warn(notes: Iterable[str]) -> list[str]:
    """Each once, at the line that called into this package."""
    packages = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    level = next((level for level, package in enumerate(packages, 1) if package not in (__package__, "layerdiff")), 1)
    warned: list[str] = [_Warned(note) for note in dict.fromkeys(notes)]
    for note in warned:
        warnings.warn(str(note), stacklevel=level)
    return warned


def _whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return int(value)


def _count(op: Op, cases: int | None, dtypes: int) -> int:
    usual = defaults.HEAVY_CHECK_CASES if sum(op.definition.tensors.values()) >= 3 else defaults.CHECK_CASES
    cases = usual * min(dtypes, len(FLOATS)) // len(FLOATS) if cases is None else _whole("cases", cases)
    if cases < 1:
        raise NothingChecked(f"cases must be at least 1, not {cases}")
    effort = defaults.check_settings.effort
    if cases > MAX_CASES or cases * effort > MAX_CASES:
        times = f" times --layerdiff-effort {effort:g}" if cases <= MAX_CASES else ""
        raise UsageError(f"cases{times} may be at most {MAX_CASES:,}. For more, check again with other seeds.")
    return max(round(cases * effort), 1)


def _dtypes(dtypes: Any) -> list[str]:
    if dtypes is None:
        return list(FLOATS)
    several = isinstance(dtypes, Iterable) and not isinstance(dtypes, str)
    if chosen := select_dtypes(dtypes if several else [dtypes]):
        return chosen
    raise NothingChecked("dtypes is empty, so no case can be made")


def _misfits(fitted: Fit, op: Op, results: Sequence[JobResult], rules: KernelRules) -> list[str]:
    """Exceptions that come from how the function was called. Raises TypeError if no call fitted at all."""
    raised = [str(f.got) for r in results for f in r.findings if f.kind == "error" and f.stage == "forward"]
    never_ran = not any(tally.agreed for result in results for tally in result.tallies)
    if fitted.open_ended and never_ran and raised and all(text.startswith("TypeError") for text in raised):
        raise TypeError(
            f"{label(fitted.function)} has no readable signature, and refused its arguments ({raised[0]}). Name what "
            f"else it needs in options=, or wrap it.\nThe expected signature is {expected(op.name, op.definition)}."
        )
    return list(dict.fromkeys(advice for kind, advice in rules.advice if any(text.startswith(kind) for text in raised)))
