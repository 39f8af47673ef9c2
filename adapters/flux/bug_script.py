"""A script in Julia for an upstream bug report. It fails while the fault is there."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..call import Call
from ..chain import JOIN
from ..drivers.driver import forward_only
from ..scripts.claims import Assertion, ElementClaim, RateClaim, ScriptRequest
from .links import forward_calls
from .program import PLACE, TYPES, literal, origin
from .script import Link, links_of, with_imports

Item = int | str


def julia_script(request: ScriptRequest) -> str:
    assertion, item = request.assertion, request.item
    device = "cpu" if assertion is Assertion.TWIN_WORKS else request.device  # then it is the twin that raises
    # Of a random layer, the draw that was seen is the pullback's.
    drawn_backward = request.random and assertion is not Assertion.INFERABLE and bool(request.call.differentiate)
    backward = isinstance(item, str) or drawn_backward
    links = links_of(request.adapter, _calls(request, backward), device)
    source, name = _owner(links, item)
    lines = [line for link in links[:-1] for line in (*link.inputs(), link.forward())] + list(links[-1].inputs())
    watched = f"({''.join(f'{name}, ' for name in _unwritable(request, links[-1], backward))})"
    passes = [links[-1].forward(), links[-1].drawn_cotangent()] if backward else [links[-1].forward()]
    if assertion is Assertion.INPUTS_KEPT:
        passes.insert(len(passes) if backward else 0, f"before = deepcopy({watched})")
    if assertion is Assertion.INFERABLE:
        body = ["\n".join(lines), "\n".join(_inference(links[0], passes))]
        return with_imports(request.comments, "\n\n".join(body), device)
    if backward:
        passes += _backward(links, source)
    result = _Result(request, source, name)
    if result.arrays:
        passes.append(f"result = {result.arrays[0]}")
    again = "function run()\n" + "".join(f"    {line}\n" for line in passes) + "end"
    match assertion:
        case Assertion.NO_ERROR | Assertion.TWIN_WORKS:
            test = ['println("no error")']
        case Assertion.INPUTS_KEPT:
            test = [f"@assert isequal({watched}, before)"]
        case Assertion.REPEATS:
            test = [again, "@assert all(_ -> isequal(run(), result), 1:20)"]
        case Assertion.FRESH_DRAWS:
            test = [again, "@assert !isequal(run(), result)"]
        case _:
            test = _rate(request.rate) if request.rate else result.test()
    return with_imports(request.comments, "\n\n".join(map("\n".join, (lines, passes, test))), device)


def _calls(request: ScriptRequest, backward: bool) -> list[Call]:
    """One for each link. A cotangent has the dtype that its output came out in."""
    call = request.call if backward else forward_only(request.call)
    dtypes = dict(enumerate(y.dtype for y in request.observation.outputs if "float" in y.dtype))
    cotangents = tuple(dy and replace(dy, dtype=dtypes.get(i, dy.dtype)) for i, dy in enumerate(call.cotangents))
    calls = forward_calls(call, lambda link, cast: request.reference(link))[0] if JOIN in call.op else [call]
    return [*calls[:-1], replace(calls[-1], cotangents=cotangents)]


def _owner(links: Sequence[Link], item: Item) -> tuple[Link, Item]:
    """The link that an output or tensor belongs to, and what that calls it."""
    if isinstance(item, int):
        return links[-1], item
    name, _, number = item.rpartition("_")
    return (links[int(number) - 1], name) if len(links) > 1 and name else (links[0], item)


def _unwritable(request: ScriptRequest, link: Link, backward: bool) -> list[str]:
    return (
        ["dy"]
        if backward
        else [n for n, x in link.translation.program.arrays.items() if origin(x) not in request.writable]
    )


def _backward(links: Sequence[Link], last: Link) -> Iterator[str]:
    for link in reversed(links):
        yield f"gradients = back{link.suffix}(dy)"
        if link is last:
            return
        yield link.handed_back()


def _inference(link: Link, passes: Sequence[str]) -> Iterator[str]:
    function, arguments = "f", "()"
    if primals := ", ".join(link.translation.primals):
        yield from passes
        yield f"gradients(f, dy, {primals}) = Zygote.pullback(f, {primals})[2](dy)"
        function, arguments = "gradients", f"(f, dy, {primals})"
    yield f"inferred = only(Base.return_types({function}, typeof({arguments})))"
    yield 'println("inferred ", inferred)'
    yield "@assert isconcretetype(inferred)"


def _rate(claim: RateClaim) -> list[str]:
    event = re.sub(r"np\.isclose\((\w+, .*?), (.*?), 0\)", r"isapprox.(\1; rtol=\2)", claim.source)
    event = re.sub(r" (/|<=?|!=) ", r" .\1 ", event)
    return [
        f"got, want = Statistics.mean({event}), {claim.want:.4g}",
        f'println("share {claim.name}: got ", got, ", want ", want)',
        f"@assert abs(got - want) < {claim.allowed:.3g}",
    ]


class _Result:
    """The output or gradient in question, in Julia's terms."""

    def __init__(self, request: ScriptRequest, link: Link, name: Item) -> None:
        self.request, self.link, self.name = request, link, name
        program = link.translation.program
        self.parts = {n: program.arrays[n] for n in link.translation.differentiate if origin(program.arrays[n]) == name}
        self.arrays = [link.output(program.picks[name])] if isinstance(name, int) else [*map(link.gradient, self.parts)]

    def test(self) -> list[str]:
        match self.request.assertion:
            case Assertion.DTYPE | Assertion.TWIN_DTYPE:
                return _equal("eltype(result)", TYPES[self.request.want])
            case Assertion.FLOATS:
                return _equal("eltype(result) <: AbstractFloat", "true")
            case Assertion.PLACE:
                return _equal("result isa Array", "false")
            case Assertion.DERIVATIVE:
                return _equal("result === nothing", "false")
        return self._element(self.request.element) if self.request.element else self._shape(self.request.shape)

    def _shape(self, ours: tuple[int, ...]) -> list[str]:
        program = self.link.translation.program
        if self.request.item == 0 and (
            program.shape is not tuple or program.axes
        ):  # Julia's shape is then not known here
            return _equal("length(result)", str(math.prod(ours)))
        return _equal("size(result)", literal(next((part.shape for part in self.parts.values()), ours)[::-1]))

    def _element(self, claim: ElementClaim) -> list[str]:
        got = " + ".join(f"Float64({term})" for index in claim.indices for term in self._terms(index)) or "0.0"
        lines = [f"got = {got}", f"want = {literal(claim.want)}  # computed in higher precision"]
        if not math.isfinite(claim.want):
            test = "isequal(got, want)"
        elif claim.allowed is None:
            test = "isfinite(got)"
        else:
            lines.append(f"allowed = {literal(claim.allowed)}  # {claim.reason}")
            span = f"{literal(claim.low)} - allowed <= got <= {literal(claim.high)} + allowed  # any of these is right"
            test = "abs(got - want) <= allowed" if claim.low == claim.high else span
        return [*lines, 'println("got ", got, ", want ", want)', f"@assert {test}"]

    def _terms(self, index: tuple[int, ...]) -> Iterator[str]:
        """The elements that add up to ours."""
        shape = self.request.shape
        host = "result" if self.link.device == "cpu" else "collect(result)"
        if isinstance(self.name, int):
            yield f"{host}[{self.link.positions(shape, self.name)[index] + 1}]"
        flat = np.ravel_multi_index(index, shape) if index else 0
        for number, (part, source) in enumerate(zip(self.parts.values(), self.arrays, strict=False)):
            for where in np.argwhere(np.atleast_1d(part[PLACE]) == flat):
                yield f"{f'collect({source})' if number else host}{[int(i) + 1 for i in where[::-1]]}"


def _equal(got: str, want: str) -> list[str]:
    return [f"got, want = {got}, {want}", 'println("got ", got, ", want ", want)', "@assert got == want"]
