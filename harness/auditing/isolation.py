"""`isolate`: one layer of a model, with the tensors that it gets, as the arguments of a `check`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from layerdiff.cases.model.dtypes import PRECISIONS, SINGLE
from layerdiff.errors import UsageError, unknown
from layerdiff.models.layers import audited_layers
from layerdiff.models.opening import open_model
from layerdiff.one_at_a_time import exclusive

from .api import float_dtypes
from .posing import Poser


@exclusive
def isolate(
    model: Callable[..., Any], inputs: Any, layer: str, dtype: object = None, *, turn: int = 0
) -> dict[str, Any]:
    """For `layerdiff.check(**layerdiff.isolate(model, inputs, "h.0.mlp.act", "float16"))`.

    It holds the layer to its own steps in a wider dtype. The key "inputs" has the layer's real inputs and weights.

    turn: how many layers of this name come before it, where a module makes several or is called twice.
    """
    opened = open_model(model, inputs)
    with opened.run(float_dtypes(dtype or opened.model.dtype)[0], backward=False) as trace:
        layers = audited_layers(trace)
        if not (named := [one for one in layers if one.name == layer]):
            raise unknown("layer", layer, (one.name for one in layers))
        if (found := next((one for one in named if one.turn == turn), None if turn else named[0])) is None:
            raise UsageError(f"{layer} has no turn {turn!r}; it has {', '.join(str(one.turn) for one in named)}")
        if (function := found.function) is None:
            raise UsageError(f"{layer} cannot be run alone: {found.opaque}")
        names = Poser(opened, trace).names(found)
        tensors = {name: opened.model.tensor(trace.values[number].tensor()) for number, name in names.items()}
        narrow = {name for number, name in names.items() if _is_narrow(trace.values[number].dtype)}
        returned = [trace.values[number].dtype for number in found.outputs]

    def kernel(**given: Any) -> list[Any]:
        return function(*(given[name] for name in tensors))

    def wider(**given: Any) -> list[Any]:
        results = kernel(**{k: opened.model.cast(x, SINGLE.name) if k in narrow else x for k, x in given.items()})
        return [opened.model.cast(y, own) if _is_narrow(own) else y for y, own in zip(results, returned, strict=True)]

    kernel.__name__ = kernel.__qualname__ = wider.__name__ = wider.__qualname__ = found.name or opened.model.label
    try:
        wider(**tensors)
    except Exception:  # its steps name their dtypes, and so the recording alone widens them
        return {"function": kernel, "against": kernel, "inputs": tensors, "cases": 1}
    return {"function": kernel, "against": wider, "inputs": tensors, "cases": 1}


def _is_narrow(dtype: str) -> bool:
    return dtype in PRECISIONS and PRECISIONS[dtype].narrow
