"""Show in float32, without layerdiff, that the ports are sound and that each fault is where its record says."""

from collections.abc import Sequence

import numpy as np

from ports import capture, gradients
from ports.fault import REASONS, Fault
from ports.pair import Pair, build
from ports.tables import OUTPUT, TABLES, Paired

# Of the largest value. Rounding stays well below this, and the faintest fault above it.
AGREE = 1e-5


def _error(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.abs(got - want).max() / np.abs(want).max())


def _gradient_error(pair: Pair, output: np.ndarray) -> float:
    cotangent = np.random.default_rng(0).standard_normal(output.shape, np.float32)
    return _error(gradients.of_port(pair, cotangent), gradients.of_original(pair, cotangent))


def _misplaced(layer: str, order: list[str], errors: dict[str, float]) -> bool:
    """The first pair to differ must lie within the layer, or be the first pair from the layer on."""
    first = next(name for name in order if errors.get(name, 0) > AGREE)
    following = next(name for name in order[order.index(layer) :] if name in errors)
    return first != following and not first.startswith(f"{layer}.")


def examine(net: str, framework: str, fault: Fault | None) -> tuple[str, str]:
    """What was measured, and what is wrong with this entry, if anything."""
    pair, table = build(net, framework, "float32", fault), TABLES[net, framework]()
    want, got = capture.of_original(pair), capture.of_port(pair, {**table, OUTPUT: Paired((OUTPUT,))})
    errors = {name: _error(got[name], want[name]) for name in got}
    measured = f"output {errors[OUTPUT]:.1e}"
    if fault and (fault.layer not in want or fault.reason not in (*REASONS, None)):
        return measured, "its record has an unknown layer or reason"
    if fault and fault.stage == "forward":
        if not errors[OUTPUT] > AGREE:
            return measured, "it does not change the output"
        return measured, "it first shows at another layer" if _misplaced(fault.layer, list(want), errors) else ""
    gradient = _gradient_error(pair, want[OUTPUT])
    measured += f", gradient {gradient:.1e}"
    if not all(error <= AGREE for error in errors.values()):
        return measured, "a layer's output differs"
    if fault:
        return measured, "" if gradient > AGREE else "it does not change the gradient"
    return measured, "" if gradient <= AGREE else "the gradient differs"


def verify(ports: Sequence[tuple[str, str]], faults: Sequence[Fault]) -> bool:
    sound = shown = 0
    for net, framework in ports:
        measured, problem = examine(net, framework, None)
        sound += not problem
        print(f"{net}/{framework}/sound: {measured}: {problem or 'agrees'}", flush=True)
    for fault in faults:
        measured, problem = examine(fault.net, fault.framework, fault)
        shown += not problem
        print(f"{fault.title}: {measured}: {problem or 'shows'}", flush=True)
    print(f"{sound} of {len(ports)} sound ports agree, and {shown} of {len(faults)} faults show as recorded")
    return sound == len(ports) and shown == len(faults)
