"""Make one call in torch, and hold its outputs and gradients to the op that it is recognised as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.models.op_call import Arranged, OpCall
from layerdiff.adapters.torch.models.spellings import spelled
from layerdiff.adapters.torch.tensors import from_torch
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import stored_data
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.parsing.selection import find_op

Fate = Literal["agreed", "failed", "inconclusive", "unsupported", "refused", "unrecognised", "random"]


@dataclass(frozen=True)
class SampleFate:
    fate: Fate
    reason: str = ""
    call: OpCall | None = None
    differentiated: tuple[str, ...] = ()


class FirstOp(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the first call that is an op, with its tensors as they were, and whether any call drew random numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Any] = []
        self.values: list[Tensor] = []
        self.call: OpCall | None = None
        self.random = False

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Mapping[str, Any] | None = None
    ) -> Any:
        given = _tensors((arguments, keywords))
        before, state = [from_torch(x) for x in given], torch.get_rng_state()
        result = function(*arguments, **(keywords or {}))
        self.random |= not torch.equal(state, torch.get_rng_state())
        made = _tensors(result)
        if not made or self.call:
            return result
        made += [
            x
            for x, old in zip(given, before, strict=True)
            if not any(x is y for y in made) and from_torch(x).values.tobytes() != old.values.tobytes()
        ]
        self.tensors, self.values = given + made, before + [from_torch(y) for y in made]
        numbers, results = {id(x): i for i, x in enumerate(given)}, range(len(given), len(self.tensors))
        self.call = spelled(function, arguments, keywords or {}, lambda x: numbers[id(x)], results)
        return result


def _tensors(tree: Any) -> list[Any]:
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _arranged(one: Arranged, tensor: Tensor) -> Tensor:
    return Tensor(np.array(one.arrange(tensor.values), order="C"), tensor.dtype)


def _spec(tensor: Tensor) -> TensorSpec:
    return TensorSpec(tensor.values.shape, tensor.dtype, stored_data(tensor.values))


def hold(run: Callable[[], Any]) -> SampleFate:
    """The first op that `run` calls is judged, with the gradient of each leaf that asks for one."""
    with FirstOp() as seen:
        run()
    if seen.random:
        return SampleFate("random", call=seen.call)
    if (call := seen.call) is None:
        return SampleFate("unrecognised")
    op = find_op(call.op)
    ys, xs = _differentiable(seen, call, op)
    random = torch.Generator().manual_seed(0)
    drawn = {i: from_torch(torch.randn(y.shape, dtype=y.dtype, generator=random)) for i, y in ys.items()}
    cotangents = [_spec(_arranged(one, drawn[i])) if one and i in drawn else None for i, one in enumerate(call.outputs)]
    tensors = {name: one.tensor(seen.values.__getitem__) for name, one in call.tensors.items()}
    specs = {name: _spec(tensors[name]) for name in op.definition.tensors if name in tensors}
    case = Case(op.name, specs, call.options, tuple(xs), tuple(cotangents))
    try:
        filled = FilledCase(op, case).validated()
    except ValueError as refusal:
        return SampleFate("refused", str(refusal), call)
    outputs = tuple(
        _arranged(one, seen.values[one.value]) if one else Tensor(filled.expectation.want[i], op.dtype(case))
        for i, one in enumerate(call.outputs)  # an output that the call does not give cannot be wrong
    )
    gradients = _gradients(call, ys, xs, filled.inputs.cotangents) if xs else {}
    verdict = verdict_of(filled, Observation(outputs=outputs, gradients=gradients))
    faults = dict.fromkeys(f"{one.symptom.name.lower()} in the {one.stage} of {one.item}" for one in verdict.faults)
    fate = "agreed" if verdict.outcome == "failed" and not faults else verdict.outcome
    return SampleFate(fate, "; ".join(faults), call, tuple(gradients))


def _differentiable(seen: FirstOp, call: OpCall, op: Op) -> tuple[dict[int, Any], dict[str, Any]]:
    """The outputs that get a cotangent, and the tensors that then get a gradient."""
    ys = {i: seen.tensors[one.value] for i, one in enumerate(call.outputs) if one and op.outputs[i] not in op.state}
    ys = {i: y for i, y in ys.items() if y.requires_grad}
    xs = {name: seen.tensors[one.value] for name, one in call.tensors.items() if name not in op.constant}
    xs = {name: x for name, x in xs.items() if x.requires_grad and not any(x is y for y in ys.values())}
    return (ys, xs) if xs and ys else ({}, {})


def _gradients(
    call: OpCall, ys: Mapping[int, Any], xs: Mapping[str, Any], cotangents: Sequence[Any]
) -> dict[str, Tensor | None]:
    """For the judge's cotangents, which are 0 where an output has no answer."""
    dys = []
    for i, y in ys.items():
        one = call.outputs[i]
        assert one is not None
        dy = np.empty(y.numel())
        dy[one.arrange(np.arange(y.numel()).reshape(y.shape))] = cotangents[i]
        dys.append(torch.from_numpy(dy).reshape(y.shape).to(y.dtype))
    dxs = torch.autograd.grad([*ys.values()], [*xs.values()], dys, allow_unused=True)
    named = zip(xs, dxs, strict=True)
    return {name: None if dx is None else _arranged(call.tensors[name], from_torch(dx)) for name, dx in named}
