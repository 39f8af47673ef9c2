"""Another function in a step's place: another eps, the tanh form, another activation or a constant factor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special

from layerdiff.adapters.program import Kind, Step
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops import activation as catalogue

from ..formulas import called
from ..graph import Change, Node
from ..stretch import Explanation, Stretch

Unary = Callable[[Values], Values]
ROOTS = ("sqrt", "rsqrt")
LOGISTIC = ("sigmoid", "logistic")
CUBIC, SLOPE = 0.044715, math.sqrt(2 / math.pi)
ACTIVATIONS = "relu gelu gelu_sigmoid silu sigmoid tanh elu selu mish softplus softsign hard_sigmoid".split()  # noqa: SIM905
FACTORS = 4  # steps of a layer that are tried with one


def added_before_root(stretch: Stretch, node: Node) -> float:
    """The constant that the layer adds before its first square root, or 0."""
    steps, found = node.formula.program.steps, [0.0]
    makers = {value: step for step in steps for value in step.results}
    step = makers.get(next(step for step in steps if called(step) in ROOTS).operands[0])
    while step and step.operands and (step.kind is Kind.EXACT or "convert" in step.name or "copy" in step.name):
        step = makers.get(step.operands[-1 if step.kind is Kind.WRITE else 0])

    def look(one: Step, operands: list[Values]) -> None:
        if one is step and one.kind is Kind.ADD:
            constants = [x if np.ptp(x) == 0 and len(operands) > 1 else np.zeros_like(x) for x in operands]
            if len(operands) > 1 and all(np.ptp(x) == 0 for x in operands):  # a single variance
                constants[0] = np.zeros_like(operands[0])
            found[0] = float(np.mean(one.run(*constants)[0]))

    stretch.watch(node, look)
    return found[0]


def eps(stretch: Stretch) -> Iterator[Explanation]:
    for node in stretch.nodes:
        if node.formula.names.isdisjoint(ROOTS):
            continue
        own = added_before_root(stretch, node)
        start = own or 1e-6
        for outside, where in ((False, ""), (True, " outside the square root")):
            change = partial(_with_eps, node, own, outside)
            if (found := stretch.fit(change, start, start, 0)) is not None:
                words = f"matches with eps = {found:g}{where}, where the original has {own:.3g}"
                yield Explanation("eps", words + (" inside" if outside else ""), node, change(found))
        change = partial(_with_variance_times, node, own)
        if (found := stretch.fit(change, 1, 0.01, 0)) is not None and found != 1:
            yield Explanation("variance", f"matches with the variance times {found:g}", node, change(found))


def _with_eps(node: Node, own: float, outside: bool, new: float) -> Change:
    return _with_root(node, lambda x: np.sqrt(np.maximum(x - own, 0)) + new if outside else np.sqrt(x - own + new))


def _with_variance_times(node: Node, own: float, factor: float) -> Change:
    return _with_root(node, lambda x: np.sqrt((x - own) * factor + own))


def _with_root(node: Node, root: Unary) -> Change:
    return _with_steps([node], {"sqrt": root, "rsqrt": lambda x: 1 / root(x)})


def _with_steps(nodes: Sequence[Node], functions: dict[str, Unary]) -> Change:
    def edit(step: Step, operands: list[Values]) -> list[Values] | None:
        function = functions.get(called(step))
        return None if function is None else [np.asarray(function(operands[0]))]

    return Change(steps=dict.fromkeys(nodes, edit))


def tanh_form(stretch: Stretch) -> Iterator[Explanation]:
    def approximate(z: Values) -> Values:
        x = z * math.sqrt(2)
        return np.asarray(np.tanh(SLOPE * (x + CUBIC * x**3)))

    def exact(y: Values) -> Values:
        """From the cubic's value back to x."""
        scale = 2 / math.sqrt(3 * CUBIC)
        x = scale * np.sinh(np.arcsinh(3 * y / (SLOPE * scale)) / 3)
        return np.asarray(special.erf(x / math.sqrt(2)))

    for node in stretch.nodes:
        if not node.formula.names.isdisjoint(("erf", "erfc")):
            change = _with_steps([node], {"erf": approximate, "erfc": lambda z: 1 - approximate(z)})
            yield Explanation("tanh form", "matches with gelu's tanh form, where the original has erf", node, change)
        if "tanh" in node.formula.names:
            words = "matches with the exact gelu, where the original has the tanh form"
            yield Explanation("tanh form", words, node, _with_steps([node], {"tanh": exact}))


def activation(stretch: Stretch) -> Iterator[Explanation]:
    others: dict[str, Unary] = {name: partial(_of_catalogue, name) for name in ACTIVATIONS}
    others |= {
        "gelu's tanh form": partial(_of_catalogue, "gelu_tanh"),
        "relu6": lambda x: np.clip(x, 0, 6),
        "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        "a hard sigmoid of slope 0.2": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    }
    graph = stretch.graph
    for node in stretch.nodes:
        shapes = [graph.shapes[key] for key in (*node.inputs, *node.outputs) if graph.shapes[key]]
        if node.computes and len(shapes) == 2 and len(node.outputs) == 1 and shapes[0] == shapes[1]:
            yield Explanation("missing step", "matches without this step", node, _in_place_of(node, np.asarray))
            for name, function in others.items():
                yield Explanation("activation", f"matches with {name}", node, _in_place_of(node, function))
            leaky = partial(_leaky, node)
            if (slope := stretch.fit(leaky, 0.1, 0.1, -1)) is not None:
                yield Explanation("activation", f"matches with a leaky relu of slope {slope:g}", node, leaky(slope))
            continue
        for own in sorted(node.formula.names & {*LOGISTIC, "tanh", "relu"}):
            for name, function in others.items():
                words = f"matches with {name} in place of {'sigmoid' if own in LOGISTIC else own}"
                yield Explanation("activation", words, node, _with_steps([node], {own: function}))


def _of_catalogue(name: str, x: Values) -> Values:
    return np.asarray(getattr(catalogue, name)(x)[0])


def _in_place_of(node: Node, function: Unary) -> Change:
    return Change(results={node: lambda operands, _: [np.asarray(function(max(operands, key=np.size)))]})


def _leaky(node: Node, slope: float) -> Change:
    return _in_place_of(node, lambda x: np.where(x > 0, x, slope * x))


def factor(stretch: Stretch) -> Iterator[Explanation]:
    """From the last node back, since a factor on a linear step's input fits as well as one on its result."""
    for node in reversed(stretch.nodes):
        if not node.computes and node is not stretch.nodes[0]:
            continue
        products = [step for step in node.formula.program.steps if step.kind is Kind.PRODUCT]
        for step in (None, *(products if len(products) <= FACTORS else ())):
            change = partial(_times, node, step)
            if (found := stretch.fit(change, 1, 0.1, -1e6)) not in (None, 1):
                what = "its result" if step is None else "a matrix product in it"
                assert found is not None
                yield Explanation("scale", f"matches with {what} times {found:g}", node, change(found))


def _times(node: Node, step: Step | None, factor: float) -> Change:
    if step is None:
        return Change(results={node: lambda _, results: [y * factor if y.dtype.kind == "f" else y for y in results]})
    return Change(steps={node: lambda one, operands: [one.run(*operands)[0] * factor] if one is step else None})
