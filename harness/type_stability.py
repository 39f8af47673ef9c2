"""What must hold beside the values: inferred types are the real ones, and state and results stay as they came."""

from __future__ import annotations

from collections.abc import Iterator

from .adapters.call import Inference, Observation, Stage, Tensor, Type
from .cases.catalogue import Item
from .judge import Judge
from .verdict import Mismatch


def instabilities(judge: Judge, observation: Observation) -> Iterator[Mismatch]:
    """No value bears on these, so only an empty tensor makes one minor."""
    major = not judge.case.empty
    for inference in observation.inferences:
        yield from _inferred(judge, observation, inference, major)
    if observation.retraced:
        yield Mismatch("retraced", "forward", False, observation.retraced, "one trace")
    for wrong in observation.misplaced:
        stage = judge.expectation.stage(wrong.item)
        yield Mismatch("misplaced", stage, major, wrong.got, wrong.want, wrong.item)
    for index, name in judge.op.carried.items():
        before, after = judge.case.tensors.get(name), judge.results(observation).get(index)
        # A dtype that no input has is simply wrong, and the judge has said so. Promotion by the rules is minor.
        if before and after and after.dtype in judge.case.floats - {before.dtype}:
            yield Mismatch("state", "forward", False, after.dtype, before.dtype, index)


def type_text(dtype: str, shape: tuple[int | None, ...] | None) -> str:
    return dtype + ("[...]" if shape is None else str(list(shape)).replace("None", "?"))


def _inferred(judge: Judge, observation: Observation, inference: Inference, major: bool) -> Iterator[Mismatch]:
    probe = inference.probe
    if judge.refusal(observation):
        if inference.outputs and observation.status == "raised":
            inferred = type_text(inference.outputs[0].dtype, inference.outputs[0].shape)
            yield Mismatch("overinferred", "forward", False, inferred, observation.message, 0, source=probe)
        return
    ran = observation.status == "ok" or (observation.stage, inference.stage) == ("gradient", "forward")
    if ran and inference.status not in ("ok", "unsupported"):
        got = ", ".join(filter(None, [inference.message, inference.caveat]))
        yield Mismatch("uninferred", inference.stage, major and not inference.caveat, got, "a result", source=probe)
    types: dict[Item, Type] = dict(enumerate(inference.outputs))
    types.update(inference.gradients.items())
    for item, tensor in judge.results(observation).items():
        if tensor is not None and item in types:
            stage = judge.expectation.stage(item)
            yield from _compared(item, types[item], tensor, stage, probe, major)
            if types[item].weak:  # with integers and Python numbers alone, that is jax's rule
                weak = f"a weakly typed {tensor.dtype}"
                yield Mismatch("weak", stage, major and not judge.integer, weak, tensor.dtype, item, source=probe)


def _compared(item: Item, inferred: Type, real: Tensor, stage: Stage, probe: str, major: bool) -> Iterator[Mismatch]:
    shape = real.values.shape
    got, want = type_text(inferred.dtype, inferred.shape), type_text(real.dtype, shape)
    known = inferred.shape or (None,) * len(shape) * (inferred.shape is None)
    fits = len(known) == len(shape) and all(a in (None, b) for a, b in zip(known, shape, strict=True))
    if inferred.dtype != real.dtype or not fits:
        yield Mismatch("inferred", stage, major, got, want, item, source=probe)
    elif inferred.shape != shape:
        yield Mismatch("unknown", stage, False, got, want, item, source=probe)
