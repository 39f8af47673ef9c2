"""A script in Julia for an upstream bug report. It fails while the fault is there."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .adapters.call import Call, Observation, Tensor
from .adapters.chain import JOIN
from .adapters.driver import forward_only
from .adapters.flux.links import forward_calls
from .adapters.flux.program import PLACE, TYPES, literal, origin
from .adapters.flux.script import Link, links_of, with_imports
from .cases.catalogue import OPS, Item
from .judge import Judge
from .reproduce import Attempt
from .script_claims import Claim, element_claim, largest, rate_claim
from .verdict import Mismatch


def julia_script(judge: Judge, attempt: Attempt, mismatch: Mismatch | None, item: Item, about: Sequence[str]) -> str:
    target, symptom = attempt.subject.target, mismatch.symptom if mismatch else ""
    device = "cpu" if symptom == "accepts" else target.device  # then it is the twin that raises
    random = judge.op.draws(judge.case.options)  # then the draw that was seen is the pullback's
    backward = isinstance(item, str) or (random and symptom != "uninferred" and bool(judge.case.differentiate))
    links = links_of(target.adapter, _calls(judge, attempt, backward), device)
    source, name = _owner(links, item)
    lines = [line for link in links[:-1] for line in (*link.inputs(), link.forward())] + list(links[-1].inputs())
    watched = f"({''.join(f'{name}, ' for name in _unwritable(judge, links[-1], backward))})"
    passes = [links[-1].forward(), *[links[-1].drawn_cotangent()] * backward]
    if symptom == "changed":
        passes.insert(len(passes) * backward, f"before = deepcopy({watched})")
    if symptom == "uninferred":
        return with_imports(about, "\n\n".join(["\n".join(lines), "\n".join(_inference(links[0], passes))]), device)
    if backward:
        passes += _backward(links, source)
    shown = _Shown(judge, source, name, item)
    passes += [f"result = {shown.arrays[0]}"] * bool(shown.arrays)
    match symptom:
        case "raised" | "crashed" | "hung" | "refuses" | "accepts":
            test = ['println("no error")']
        case "changed":
            test = [f"@assert isequal({watched}, before)"]
        case "unrepeatable":
            again = "".join(f"    {line}\n" for line in passes)
            test = [f"function run()\n{again}end", "@assert all(_ -> isequal(run(), result), 1:20)"]
        case "rate":
            test = _rate(judge, attempt)
        case _:
            test = shown.test(mismatch, attempt.observation)
    return with_imports(about, "\n\n".join(map("\n".join, (lines, passes, test))), device)


def _calls(judge: Judge, attempt: Attempt, backward: bool) -> list[Call]:
    """One for each link. A cotangent has the dtype that its output came out in."""
    call = judge.expectation.call(attempt.subject.api)
    call = call if backward else forward_only(call)
    dtypes = dict(enumerate(y.dtype for y in attempt.observation.outputs if "float" in y.dtype))
    cotangents = tuple(dy and replace(dy, dtype=dtypes.get(i, dy.dtype)) for i, dy in enumerate(call.cotangents))
    calls = forward_calls(call, _by_reference)[0] if JOIN in call.op else [call]
    return [*calls[:-1], replace(calls[-1], cotangents=cotangents)]


def _by_reference(call: Call, cast: bool) -> Observation:
    """The script needs only the shapes of what lies between the links."""
    tensors = {name: x and x.values for name, x in call.tensors.items()}
    with np.errstate(all="ignore"):
        y, _ = OPS[call.op].definition.function(**tensors, **call.options)
    x = call.tensors["x"]
    assert x is not None
    return Observation(outputs=(Tensor(np.asarray(y[0] if isinstance(y, tuple) else y), x.dtype),))


def _owner(links: Sequence[Link], item: Item) -> tuple[Link, Item]:
    """The link that an output or tensor belongs to, and what that calls it."""
    if isinstance(item, int):
        return links[-1], item
    name, _, number = item.rpartition("_")
    return (links[int(number) - 1], name) if len(links) > 1 and name else (links[0], item)


def _unwritable(judge: Judge, link: Link, backward: bool) -> list[str]:
    writable = judge.op.writable(judge.case.options)
    return ["dy"] if backward else [n for n, x in link.translation.program.arrays.items() if origin(x) not in writable]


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


def _rate(judge: Judge, attempt: Attempt) -> list[str]:
    claim = rate_claim(judge, attempt.observation)
    event = re.sub(r"np\.isclose\((\w+, .*?), (.*?), 0\)", r"isapprox.(\1; rtol=\2)", claim.source)
    event = re.sub(r" (/|<=?|!=) ", r" .\1 ", event)
    return [
        f"got, want = Statistics.mean({event}), {claim.want:.4g}",
        f'println("share {claim.name}: got ", got, ", want ", want)',
        f"@assert abs(got - want) < {claim.allowed:.3g}",
    ]


class _Shown:
    """The output or gradient in question, in Julia's terms."""

    def __init__(self, judge: Judge, link: Link, name: Item, item: Item) -> None:
        self.judge, self.link, self.name, self.item = judge, link, name, item
        program = link.translation.program
        self.parts = {n: program.arrays[n] for n in link.translation.differentiate if origin(program.arrays[n]) == name}
        self.arrays = [link.output(program.picks[name])] if isinstance(name, int) else [*map(link.gradient, self.parts)]

    def test(self, mismatch: Mismatch | None, seen: Observation) -> list[str]:
        want = self.judge.expectation.want.get(self.item)
        match mismatch.symptom if mismatch else "":
            case "dtype" | "state" | "unlike" if mismatch:
                return _equal("eltype(result)", TYPES[str(mismatch.want)])
            case "truncated":
                return _equal("eltype(result) <: AbstractFloat", "true")
            case "misplaced":
                return _equal("result isa Array", "false")
            case "missing":
                return _equal("result === nothing", "false")
            case "" if want is not None and want.size and not self.judge.expectation.answers[self.item].free.all():
                return self._element(element_claim(self.judge, self.item, largest(self.judge, self.item), None))
            case "shape" | "":
                assert want is not None
                return self._shape(want.shape)
        assert mismatch is not None
        return self._element(element_claim(self.judge, self.item, mismatch.index, mismatch))

    def _shape(self, ours: tuple[int, ...]) -> list[str]:
        program = self.link.translation.program
        if self.item == 0 and (program.shape is not tuple or program.axes):  # Julia's shape is then not known here
            return _equal("length(result)", str(math.prod(ours)))
        return _equal("size(result)", literal(next((part.shape for part in self.parts.values()), ours)[::-1]))

    def _element(self, claim: Claim) -> list[str]:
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
        shape = self.judge.expectation.want[self.item].shape
        host = "result" if self.link.device == "cpu" else "collect(result)"
        if isinstance(self.name, int):
            yield f"{host}[{self.link.positions(shape, self.name)[index] + 1}]"
        flat = np.ravel_multi_index(index, shape) if index else 0
        for number, (part, source) in enumerate(zip(self.parts.values(), self.arrays, strict=False)):
            for where in np.argwhere(np.atleast_1d(part[PLACE]) == flat):
                yield f"{f'collect({source})' if number else host}{[int(i) + 1 for i in where[::-1]]}"


def _equal(got: str, want: str) -> list[str]:
    return [f"got, want = {got}, {want}", 'println("got ", got, ", want ", want)', "@assert got == want"]
