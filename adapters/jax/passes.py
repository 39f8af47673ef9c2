"""All the passes of a call as one function of arrays, which can be run, compiled or only traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from ..binding import Function
from ..call import Call
from ..drivers.driver import as_outputs, fits
from ..drivers.maps import MAPS, Transforms
from ..drivers.ways import BACKWARD_TWICE, NO_GRAD, Ways
from .tensors import is_float

Named = dict[str, Any]

UNDERIVED = (
    r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp",
    r"callbacks do not support JVP",
    r"The FFI call to \S+ cannot be differentiated",
    r"(Differentiation|Transpose) rule .*for '[\w-]+' not implemented",
    r"Reverse-mode differentiation does not work for lax.while_loop",
)
_UNMAPPED = (r"^NotImplementedError|^(Concretization|Tracer\w+Conversion|NonConcreteBooleanIndex)\w*Error",)
WAYS = Ways(
    {NO_GRAD: (), BACKWARD_TWICE: (r"deleted or donated|has been deleted",), **dict.fromkeys(MAPS, _UNMAPPED)},
    Transforms(lambda y: isinstance(y, jax.Array), jax.vmap, jax.vjp, lambda x, like: x.astype(like.dtype)),
)


class Results(NamedTuple):
    """None for a pass that was not made. Integer tensors have no entry among the derivatives."""

    outputs: tuple[Any, ...]
    gradients: Named | None = None
    tangents: dict[int, Any] | None = None
    second: Named | None = None


def passes_of(function: Function, call: Call) -> Function:
    """(inputs, cotangents, tangents) -> Results. As constants, cotangents would set off XLA's constant folding."""
    # The cached program must not keep the call's values alive.
    names, options, differentiate, derivative = tuple(call.tensors), call.options, call.differentiate, call.derivative
    twice = call.way == BACKWARD_TWICE

    def passes(inputs: list[Any], cotangents: list[Any], tangents: Named) -> Results:
        tensors = dict(zip(names, inputs, strict=True))
        bound = _Bound(function, tensors, options, cotangents, twice)
        if not differentiate:
            return Results(bound.forward({}))
        primals = {name: x for name in differentiate if (x := tensors[name]) is not None and is_float(x)}
        if not derivative:
            gradients, outputs = bound.reverse(primals)
            return Results(outputs, gradients)
        along = {name: tangents[name].astype(x.dtype) for name, x in primals.items()}
        results: Results = getattr(bound, derivative)(primals, along)
        return results

    return passes


def _outputs(result: Any) -> tuple[Any, ...]:
    return as_outputs(result, lambda y: isinstance(y, jax.Array))


@dataclass(frozen=True)
class _Bound:
    """A function with its arguments. Each method varies the `primals` among them."""

    function: Function
    tensors: Named
    options: Mapping[str, Any]
    cotangents: Sequence[Any]
    twice: bool

    def forward(self, primals: Named) -> tuple[Any, ...]:
        return _outputs(self.function(*(self.tensors | primals).values(), **self.options))

    def reverse(self, primals: Named) -> tuple[Named | None, tuple[Any, ...]]:
        pulled, pullback, outputs = jax.vjp(self._pulled, primals, has_aux=True)
        if not fits(outputs, self.cotangents):
            return None, outputs
        cotangents = {i: self.cotangents[i].astype(y.dtype) for i, y in pulled.items()}
        if self.twice and pulled:
            pullback(cotangents)
        return pullback(cotangents)[0] if pulled else {}, outputs

    def jvp(self, primals: Named, along: Named) -> Results:
        outputs, tangents = jax.jvp(self.forward, (primals,), (along,))
        return Results(outputs, tangents={i: dy for i, dy in enumerate(tangents) if is_float(dy)})

    def forward_over_reverse(self, primals: Named, along: Named) -> Results:
        gradients, second, outputs = jax.jvp(self.reverse, (primals,), (along,), has_aux=True)
        return Results(outputs, gradients, second=second)

    def reverse_over_reverse(self, primals: Named, along: Named) -> Results:
        gradients, pullback, outputs = jax.vjp(self.reverse, primals, has_aux=True)
        if not gradients:
            return Results(outputs, gradients, second=gradients)
        (second,) = pullback({name: along[name].astype(dx.dtype) for name, dx in gradients.items()})
        return Results(outputs, gradients, second=second)

    def forward_over_forward(self, primals: Named, along: Named) -> Results:
        gradients, outputs = self.reverse(primals)
        if not gradients:
            return Results(outputs, gradients, second=gradients)

        def slope(primals: Named) -> Any:
            tangents = jax.jvp(lambda primals: self._pulled(primals)[0], (primals,), (along,))[1]
            return sum((t * self.cotangents[i].astype(t.dtype)).sum() for i, t in tangents.items())

        second = jax.jacfwd(slope)(primals)
        return Results(outputs, gradients, second={name: second[name].astype(x.dtype) for name, x in primals.items()})

    def _pulled(self, primals: Named) -> tuple[dict[int, Any], tuple[Any, ...]]:
        outputs = self.forward(primals)
        # An output with no cotangent is left out: a zero times an infinite derivative would be NaN.
        pairs = zip(outputs, self.cotangents, strict=True) if fits(outputs, self.cotangents) else ()
        return {i: y for i, (y, dy) in enumerate(pairs) if dy is not None and is_float(y)}, outputs
