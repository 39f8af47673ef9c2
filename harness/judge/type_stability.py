"""What must hold beside the values: inferred types are the real ones, and state and results stay as they came."""

from __future__ import annotations

from collections.abc import Iterator

from layerdiff.adapters.call import Inference, Observation, Stage, Tensor, Type
from layerdiff.cases.declare.catalogue import Item

from .filled_case import FilledCase
from .judging import is_refusal
from .symptoms import Symptom
from .verdict import Mismatch


def instabilities(filled: FilledCase, observation: Observation) -> Iterator[Mismatch]:
    """No value bears on these, so only an empty tensor makes one minor."""
    major = not filled.case.empty
    for inference in observation.inferences:
        yield from _inferred(filled, observation, inference, major)
    if observation.retraced:
        yield Mismatch(Symptom.RETRACED, "forward", False, observation.retraced, "one trace")
    for wrong in observation.misplaced:
        stage = filled.stage(wrong.item)
        yield Mismatch(Symptom.MISPLACED, stage, major, wrong.got, wrong.want, wrong.item)
    for index, name in filled.op.carried.items():
        before, after = filled.case.tensors.get(name), filled.results(observation).get(index)
        # A dtype that no input has is simply wrong, and the judge has said so. Promotion by the rules is minor.
        if before and after and after.dtype in filled.case.floats - {before.dtype}:
            yield Mismatch(Symptom.STATE_CHANGED, "forward", False, after.dtype, before.dtype, index)


def type_text(dtype: str, shape: tuple[int | None, ...] | None) -> str:
    return dtype + ("[...]" if shape is None else str(list(shape)).replace("None", "?"))


def _inferred(filled: FilledCase, observation: Observation, inference: Inference, major: bool) -> Iterator[Mismatch]:
    probe = inference.probe
    if is_refusal(filled, observation):
        if inference.outputs and observation.status == "raised":
            inferred = type_text(inference.outputs[0].dtype, inference.outputs[0].shape)
            yield Mismatch(Symptom.OVERINFERRED, "forward", False, inferred, observation.message, 0, source=probe)
        return
    ran = observation.status == "ok" or (observation.stage, inference.stage) == ("gradient", "forward")
    if ran and inference.status not in ("ok", "unsupported"):
        got = ", ".join(filter(None, [inference.message, inference.caveat]))
        yield Mismatch(
            Symptom.UNINFERRED, inference.stage, major and not inference.caveat, got, "a result", source=probe
        )
    types: dict[Item, Type] = dict(enumerate(inference.outputs))
    types.update(inference.gradients.items())
    for item, tensor in filled.results(observation).items():
        if tensor is not None and item in types:
            stage = filled.stage(item)
            yield from _compared(item, types[item], tensor, stage, probe, major)
            if types[item].weak:  # with integers and Python numbers alone, that is the rule of weak types
                weak = f"a weakly typed {tensor.dtype}"
                yield Mismatch(
                    Symptom.WEAK_TYPE, stage, major and not filled.integer, weak, tensor.dtype, item, source=probe
                )


def _compared(item: Item, inferred: Type, real: Tensor, stage: Stage, probe: str, major: bool) -> Iterator[Mismatch]:
    shape = real.values.shape
    got, want = type_text(inferred.dtype, inferred.shape), type_text(real.dtype, shape)
    known = (None,) * len(shape) if inferred.shape is None else inferred.shape
    fits = len(known) == len(shape) and all(a in (None, b) for a, b in zip(known, shape, strict=True))
    if inferred.dtype != real.dtype or not fits:
        yield Mismatch(Symptom.WRONGLY_INFERRED, stage, major, got, want, item, source=probe)
    elif inferred.shape != shape:
        yield Mismatch(Symptom.SHAPE_NOT_INFERRED, stage, False, got, want, item, source=probe)
