"""The yardstick: name the first pair of layers that fails `allclose` at a fixed tolerance."""

from collections.abc import Sequence

import numpy as np

from ports import capture
from ports.fault import Fault
from ports.pair import build
from ports.tables import TABLES

# rtol and atol.
TOLERANCES = {
    "torch.testing": {"float32": (1.3e-6, 1e-5), "bfloat16": (1.6e-2, 1e-5)},
    "loose": {"float32": (1e-3, 1e-3), "bfloat16": (5e-2, 5e-2)},
}


def first_failures(net: str, framework: str, dtype: str, fault: Fault | None) -> dict[str, str | None]:
    """For each tolerance, the original's name of the first pair that fails it."""
    pair = build(net, framework, dtype, fault)
    want, got = capture.of_original(pair), capture.of_port(pair, TABLES[net, framework]())
    paired = [name for name in want if name in got]
    return {
        title: next((name for name in paired if not np.allclose(got[name], want[name], *by_dtype[dtype])), None)
        for title, by_dtype in TOLERANCES.items()
    }


def _shown(named: dict[str, str | None]) -> str:
    return ", ".join(f"{title} {layer or 'passes'}" for title, layer in named.items())


def measure(ports: Sequence[tuple[str, str]], faults: Sequence[Fault], dtypes: Sequence[str]) -> None:
    totals = []
    for dtype in dtypes:
        sound, planted = [], []
        for net, framework in ports:
            sound.append(first_failures(net, framework, dtype, None))
            print(f"{net}/{framework}/sound {dtype}: {_shown(sound[-1])}", flush=True)
        for fault in faults:
            planted.append(first_failures(fault.net, fault.framework, dtype, fault))
            print(f"{fault.title} {dtype}: expected {fault.layer}; {_shown(planted[-1])}", flush=True)
        for title in TOLERANCES:
            found = [(fault, named[title]) for fault, named in zip(faults, planted, strict=True)]
            right = [fault for fault, layer in found if layer == fault.layer]
            # A pair within the right module is a good lead, though not the answer.
            near = sum(layer is not None and layer.startswith(f"{fault.layer}.") for fault, layer in found)
            totals.append(
                f"{dtype}, {title}: right layer {len(right)} of {len(faults)} "
                f"({sum(f.held_out for f in right)} of {sum(f.held_out for f in faults)} held out), "
                f"a layer within it {near}, no layer {sum(layer is None for _, layer in found)}; "
                f"sound ports that fail {sum(named[title] is not None for named in sound)} of {len(sound)}"
            )
    print("\n".join(totals))
