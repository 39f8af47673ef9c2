"""From what is passed to `check` to an op, and a function that fits it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.callables import label
from layerdiff.adapters.drivers.driver import Driver
from layerdiff.cases.declare.catalogue import Op, Options, Shapes
from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.declare.draw import Discard, Narrowing
from layerdiff.cases.model.dtypes import ANY_DTYPE
from layerdiff.errors import UsageError, unknown
from layerdiff.examples import catalogue_op
from layerdiff.examples.against import Against
from layerdiff.examples.example import Example, split
from layerdiff.examples.frameworks import is_module, objects_of, opened
from layerdiff.examples.variation import Variation
from layerdiff.reference.definition import REQUIRED

from .arguments import gradient_names, known_options, narrow
from .own_reference import OwnReference
from .signature import Fit, fit


@dataclass(frozen=True)
class Asked:
    """The arguments of `check` that say what may be drawn."""

    function: Callable[..., Any]
    inputs: Any
    options: Mapping[str, Any]
    shapes: Any
    gradients: bool | str | Iterable[str]
    ranges: Mapping[str, Domain]
    adapter: Adapter
    device: str
    driver: Driver


@dataclass(frozen=True)
class CheckSetup:
    op: Op
    fitted: Fit
    narrowing: Narrowing
    variation: Variation | None = None
    notes: list[str] = field(default_factory=list)


def against_reference(asked: Asked, reference: Any, reference_device: str) -> CheckSetup:
    if asked.inputs is None:
        raise TypeError("against= needs inputs=, the arguments of one call, such as inputs=(x, weight)")
    if asked.options or asked.shapes is not None:
        raise TypeError("with against=, inputs= gives the shapes and all other arguments: leave out options and shapes")
    against = Against(
        asked.function, reference, asked.inputs, asked.adapter, asked.device, asked.ranges, reference_device
    )
    variation = against.variation
    _require_floats(asked.ranges, variation.op)
    narrowing = Narrowing(names=(), unbatched=False, gradients=_gradients(asked, variation))
    against.explore(asked.driver, narrowing.gradients or ())
    fitted = Fit(
        against.pair.kernel, tuple(variation.op.definition.tensors), {}, (), {}, False, (), against.pair.reference
    )
    return CheckSetup(variation.op, replace(fitted, trade=against.trade), narrowing, variation, against.pair.notes)


def for_op(asked: Asked, op: Op, own: OwnReference | None, replayed: Iterable[str]) -> CheckSetup:
    """`replayed` are the options of the case that is to be replayed."""
    known_options(asked.options, op)
    _require_floats(asked.ranges, op)
    objects, example, options = objects_of(asked.adapter), Example(), dict(asked.options)
    given = {} if asked.inputs is None else catalogue_op.given_by_name(asked.function, op, asked.inputs)
    tensors = {name: x for name, x in given.items() if name in op.definition.tensors and x is not None}
    options |= {name: value for name, value in given.items() if name in op.definition.options}
    for name, x in tensors.items():
        if not (objects.is_tensor(x) or isinstance(x, np.ndarray)) or objects.dtype(x) not in ANY_DTYPE:
            raise TypeError(f"{name} must be a {asked.adapter.name} tensor of real numbers, not {x!r:.60}")
        example.add(name, x, objects, "input")
    example.differentiate_all_unless_told()
    function, layer, notes = asked.function, None, list[str]()
    if is_module(function):
        function = catalogue_op.with_one_eps(function, op, notes)
        options = catalogue_op.options_of(function, op) | options
        module = opened(objects, function, *split(() if asked.inputs is None else asked.inputs))
        if module and (module.parameters or module.state):
            layer = catalogue_op.ModuleFunction(function, module, op, objects)
            layer.add_to(example)
    if layer:
        if not tensors:
            example.tensors = layer.made_up_inputs(example, options, asked.driver) | example.tensors
        fitted = Fit(layer, (), dict.fromkeys(example.tensors, REQUIRED), (), {}, False, (), trade=layer.trade)
    else:
        by_position = asked.adapter.kernels.tensors_by_position
        fitted = fit(
            function,
            op.name,
            op.definition,
            {*options, *replayed},
            tensors_by_position=by_position,
        )
    narrowing = narrow(op, fitted, options, None if example.tensors else asked.shapes, asked.gradients)
    if own:
        narrowing = _shared_with(own.fit, narrowing)
    if example.tensors:
        return replace(_from_example(asked, op, fitted, narrowing, example), notes=notes)
    return CheckSetup(_within(op, asked.ranges), fitted, narrowing, notes=notes)


def _from_example(asked: Asked, op: Op, fitted: Fit, narrowing: Narrowing, example: Example) -> CheckSetup:
    if asked.shapes is not None:
        raise TypeError("inputs= or the module's parameters give the shapes: leave out shapes")
    needed = (*fitted.required, *(name for name, default in fitted.named.items() if default is REQUIRED))
    for name in (name for name in op.definition.tensors if name in needed and name not in example.tensors):
        raise TypeError(f"inputs has no {name}, which {label(asked.function)} needs")
    if fitted.open_ended:
        fitted = replace(
            fitted, named=dict.fromkeys(example.tensors.keys() - set(fitted.required)) | dict(fitted.named)
        )
    for name in example.tensors.keys() - {*fitted.required, *fitted.named}:
        raise TypeError(f"inputs has {name}, which {label(asked.function)} does not take")
    example.tensors = {name: example.tensors[name] for name in op.definition.tensors if name in example.tensors}
    # An option that is not given stays at the function's own default, as it does in the user's call.
    defaults = {k: [v] for k, v in fitted.named.items() if k in op.definition.options and v not in (None, REQUIRED)}
    narrowing = replace(narrowing, options=defaults | dict(narrowing.options))
    options = {name: source[0] for name, source in narrowing.options.items() if isinstance(source, list)}
    variation = Variation(op, example, catalogue_op.outliner(op), asked.ranges, options)
    variation.explore(objects_of(asked.adapter).longest())
    try:
        variation.outlined(variation.least)
    except Discard as error:
        raise UsageError(f"these are no valid inputs of {op.name}: {error}") from None
    return CheckSetup(variation.op, fitted, replace(narrowing, gradients=_gradients(asked, variation)), variation)


def _gradients(asked: Asked, variation: Variation) -> tuple[str, ...]:
    op = variation.op
    possible = [name for name in variation.example.tensors if name not in (*op.definition.indices, *op.constant)]
    named = gradient_names(asked.gradients, possible)
    return tuple(variation.differentiable) if named is None else named


def _require_floats(ranges: Mapping[str, Domain], op: Op) -> None:
    floats = [name for name in op.definition.tensors if name not in op.definition.indices]
    for name in ranges.keys() - floats:
        raise unknown("tensor of floats", name, floats)


def _within(op: Op, ranges: Mapping[str, Domain]) -> Op:
    def domains(shapes: Shapes, options: Options) -> Mapping[str, Domain]:
        return {**op.domains_of(shapes, options), **ranges}

    return replace(op, domains=domains) if ranges else op


def _shared_with(reference: Fit, narrowing: Narrowing) -> Narrowing:
    """Draw only what the user's reference takes too, and always give it the tensors that it needs."""
    names = narrowing.names or ()
    needed = [name for name, default in reference.named.items() if default is REQUIRED and name in names]
    if unread := [name for name in narrowing.present if name not in reference.named]:
        raise TypeError(f"the function needs {unread[0]!r}, which the reference does not take")
    shared = tuple(name for name in names if name in reference.named)
    return replace(narrowing, names=shared, present=(*narrowing.present, *needed))
