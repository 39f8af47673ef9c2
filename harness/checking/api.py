"""`check` and `assert_matches`: the search of a run, turned on a function in this process."""

from __future__ import annotations

import importlib.util
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from layerdiff import defaults
from layerdiff.adapters.discovery.adapter import KernelRules
from layerdiff.adapters.discovery.callables import label
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.model.case import JVP, SECOND_ORDER
from layerdiff.cases.model.dtypes import FLOATS, PRECISIONS
from layerdiff.errors import NothingChecked, UsageError
from layerdiff.judge.filled_case import FilledCase
from layerdiff.parsing.quantities import MAX_CASES
from layerdiff.parsing.selection import find_op, on_device, select_dtypes
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.causes import Cause
from layerdiff.repro.load import checked, load_case
from layerdiff.search.plan import Planner
from layerdiff.search.record import JobResult, Record, conclude
from layerdiff.search.search import search
from layerdiff.targets.choice import require_installed
from layerdiff.targets.names import parse_target

from . import finite_differences
from .arguments import known_options, narrow, prove_possible
from .kernel import Kernel
from .one_at_a_time import exclusive
from .own_reference import OwnReference
from .result import CheckResult, summary
from .severity import AXES, axes, graded
from .signature import Fit, expected, fit

ENOUGH = 12  # major failures in one dtype; more would only cost time
ENOUGH_AGAIN = 3  # once an earlier dtype has failed the check


class _Warned(str):
    """A note that has been shown as a warning."""


@exclusive
def check(
    function: Callable[..., Any],
    op: str | None = None,
    *,
    framework: str,
    dtypes: Iterable[object] | str | None = None,
    seed: int | None = None,
    cases: int | None = None,
    options: Mapping[str, Any] | None = None,
    shapes: Any = None,
    gradients: bool | str | Iterable[str] = True,
    case: str | None = None,
    reference: Callable[..., Any] | None = None,
    fail_fast: bool = False,
    require: Iterable[str] | str = (),
    skip: Iterable[str] | str = (),
    reference_device: str = "cpu",
) -> CheckResult:
    """Fuzz `function`, forward and backward, against the reference of `op`.

    The function gets the op's required tensors by position, and by keyword the optional tensors and options that it
    names. An optional tensor is None only if the function's default for it is None.

    framework: "torch", "jax", "tensorflow", "mlx", or an adapter of another package. As in a target, a device or a
        mode may follow: "torch:cuda", "torch:compiled".
    dtypes: by default the four float dtypes. "int32" adds integer input.
    seed, cases: the same two give the same findings. By default 0 and 400 or 600, or what pytest's options say.
    options: for each option a value, or a list or Hypothesis strategy of values.
    shapes: the first tensor's shape or {tensor: shape}, or a list or strategy of those.
    gradients: False to check the forward pass alone, or the names of the tensors that have a gradient.
    case: a case id, to run that one case.
    reference: a NumPy function that gives y or (y, pullback). With it, `op` may be any name.
    fail_fast: skip the remaining dtypes once one has a major finding.
    require, skip: of "inference", "jvp", "second_order" and "autocast", those that the function must support in full,
        and those not to try. For the rest only a plainly wrong answer is major.
    reference_device: "cuda" lets CuPy compute the reference of large cases.

    Raises TypeError if the function does not fit the op, and ValueError for other bad input or if no case could run.
    """
    named = str(getattr(framework, "__name__", framework))
    target = parse_target(named, "framework")
    adapter = ADAPTERS[target.adapter]
    rules = adapter.kernels
    if adapter.language != "python":
        raise UsageError(
            f"{named} runs in {adapter.language.title()}, so it cannot call a Python function. Use `layerdiff run`."
        )
    if target.env:
        raise UsageError(
            f"{named} needs a process of its own; set {', '.join(target.env)} for yours, and name its adapter"
        )
    required, skipped = axes(require, skip)
    if importlib.util.find_spec(adapter.modules[0]) is None:  # a user's function needs none of the other packages
        require_installed(adapter)
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, such as {{'eps': 1e-6}}, not {options!r}")
    if not isinstance(op, str) and (op is not None or reference is None):
        raise TypeError(f"op must be the name of an op, such as 'rms_norm', not {op!r}")
    if case is not None and not isinstance(case, str):
        raise TypeError(f"case must be a case id, such as finding.case, not {case!r}")
    options = dict(options or {})
    own = None if reference is None else OwnReference(op, reference, options)
    chosen = own.op if own else on_device([find_op(str(op))], reference_device)[0]
    known_options(options, chosen)
    count = _count(chosen, cases)
    replayed = None if case is None else load_case(case, chosen)
    given = {*options, *(replayed.case.options if replayed else ())}
    fitted = fit(function, chosen.name, chosen.definition, given, tensors_by_position=rules.tensors_by_position)
    notes = _warn(f"{label(function)}: {sentence}" for sentence in fitted.strangers)
    narrowing = narrow(chosen, fitted, options, shapes, gradients)
    if own:
        narrowing = _shared_with(own.fit, narrowing)
    mode = target.mode if target.mode in named.lower() else rules.mode or target.mode
    kernel = Kernel(fitted, chosen, target, mode, required, skipped, narrowing.pinned)
    if not rules.autocast:
        skipped |= {"autocast"}
    seed = defaults.check_settings.seed if seed is None else _whole("seed", seed)
    call = _call(function, chosen, named.lower() if ":" in named else adapter.name, reference, required)
    with kernel.running(call):
        if replayed:
            if pins := {k: v for k, v in narrowing.pinned.items() if replayed.inputs.options[k] != v}:
                notes.append(f"options changed the case: {pins}")
                replayed = checked(chosen, replace(replayed.case, options={**replayed.case.options, **pins}))
            narrowing = _of_case(replayed, fitted)
            results = [_replay(replayed, kernel)]
        else:
            planned = Planner([chosen], _dtypes(dtypes), seed, count, narrowing=narrowing).share()
            prove_possible(chosen, narrowing)
            results, failed = [], False
            for job in planned:
                # Once it has failed, the largest cases would show the same fault again, and slowly.
                job = replace(job, skipped=skipped, heavy=not failed)
                results.append(search(job, [Record(chosen, kernel.subject)], enough=ENOUGH_AGAIN if failed else ENOUGH))
                found = graded(results[-1].findings, required, kernel.inferred, rules)
                skipped |= {
                    finding.stage for finding in found if finding.cause == Cause.FIRST_DERIVATIVES_ONLY
                }  # once says it all
                failed |= any(finding.severity == "major" for finding in found)
                if failed and fail_fast:
                    break
    findings = graded((f for r in results for f in r.findings), required, kernel.inferred, rules)
    seen = {name for result in results for name in result.varied}
    ran = (
        kernel.inferred,
        JVP in seen,
        bool(seen & {*SECOND_ORDER}),
        any(PRECISIONS[name].narrow for name in seen & {*PRECISIONS}),
    )
    tried = tuple(axis for axis, has_run in zip(AXES, ran, strict=True) if has_run)
    if not replayed and not any(f.severity == "major" for f in findings) and (lacking := required.difference(tried)):
        raise NothingChecked(f"{min(lacking)!r} is required, but no such case of {chosen.name} could be checked")
    notes += _misfits(fitted, chosen, results, rules)
    notes += kernel.advice(findings)
    if own and own.differenced and gradients:
        notes.append(
            f"the reference has no pullback, so {finite_differences.MOST} elements of each gradient were checked"
        )
    result = summary(chosen, seed, narrowing, results, findings, tried, notes, call)
    return replace(result, tried={}) if replayed else result


def assert_matches(function: Callable[..., Any], op: str | None = None, *, framework: str, **more: Any) -> CheckResult:
    """Like `check`, but a major finding raises AssertionError. If there is none, each note becomes a warning."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    result = check(function, op, framework=framework, **more)
    if not result:
        raise AssertionError(str(result))
    _warn(note for note in result.notes if not isinstance(note, _Warned))
    return result


def _warn(notes: Iterable[str]) -> list[str]:
    """Each once, at the line that called into this package."""
    packages = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    level = next((level for level, package in enumerate(packages, 1) if package != __package__), 1)
    warned: list[str] = [_Warned(note) for note in dict.fromkeys(notes)]
    for note in warned:
        warnings.warn(str(note), stacklevel=level)
    return warned


def _whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return int(value)


def _count(op: Op, cases: int | None) -> int:
    usual = defaults.HEAVY_CHECK_CASES if sum(op.definition.tensors.values()) >= 3 else defaults.CHECK_CASES
    cases = usual if cases is None else _whole("cases", cases)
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


def _shared_with(reference: Fit, narrowing: Narrowing) -> Narrowing:
    """Draw only what the user's reference takes too, and always give it the tensors that it needs."""
    names = narrowing.names or ()
    needed = [name for name, default in reference.named.items() if default is REQUIRED and name in names]
    if unread := [name for name in narrowing.present if name not in reference.named]:
        raise TypeError(f"the function needs {unread[0]!r}, which the reference does not take")
    shared = tuple(name for name in names if name in reference.named)
    return replace(narrowing, names=shared, present=(*narrowing.present, *needed))


def _of_case(filled: FilledCase, fitted: Fit) -> Narrowing:
    """A replayed case pins everything."""
    case, taken = filled.case, (*fitted.required, *fitted.named)
    for name in filled.op.definition.tensors:
        if name in case.tensors and name not in taken:
            raise UsageError(f"the case has {name}, which {label(fitted.function)} does not take")
        if name not in case.tensors and fitted.named.get(name) is not None:
            raise UsageError(f"the case has no {name}, which {label(fitted.function)} needs")
    present = tuple(name for name in case.tensors if name in fitted.named)
    return Narrowing(names=present, present=present, options={name: [value] for name, value in case.options.items()})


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


def _replay(filled: FilledCase, kernel: Kernel) -> JobResult:
    record = Record(filled.op, kernel.subject)
    record.examine(filled, None, repeat=True, probe=True)
    return conclude([record])


def _call(function: object, op: Op, framework: str, reference: object, required: Iterable[str]) -> str:
    def name(value: object) -> str:
        return label(value) if label(value).replace(".", "").isidentifier() else "..."

    own = "" if reference is None else f"reference={name(reference)}, "
    if required:
        own += f"require={sorted(required)}, "
    return f'layerdiff.check({name(function)}, "{op.name}", framework="{framework}", {own}'
