"""Run `layerdiff.compare` on each port, and count what it gets right."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import layerdiff
from ports.fault import REASONS, Fault
from ports.pair import Pair, build


@dataclass(frozen=True)
class Trial:
    seconds: float
    passed: bool = False
    layer: str | None = None
    reason: str | None = None
    error: str = ""  # `compare` itself raised

    def __str__(self) -> str:
        found = "nothing" if self.layer is None else f"{self.layer or 'the whole model'} ({self.reason})"
        return f"{self.error or f'found {found}'}, {self.seconds:.1f} s"


def run(pair: Pair) -> Trial:
    start = time.process_time()
    try:
        result = layerdiff.compare(pair.original, pair.port, pair.inputs, port_inputs=pair.port_inputs, progress=False)
    except Exception as error:
        return Trial(time.process_time() - start, error=f"raised {type(error).__name__}: {error}")
    layer = None if result.first is None else result.first.layer
    reason = result.differences[0].reason if result.differences else None
    return Trial(time.process_time() - start, bool(result), layer, reason)


def _outcome(fault: Fault, trial: Trial) -> str:
    if trial.error:
        return "ERROR"
    if trial.layer != fault.layer:
        return "MISSED" if trial.layer is None else "WRONG LAYER"
    # For a fault of another kind, any word but one of REASONS will do.
    if (trial.reason if trial.reason in REASONS else None) != fault.reason:
        return "WRONG REASON" if trial.reason else "NO REASON"
    return "NOT MAJOR" if trial.passed else "right"


def _totals(title: str, done: Sequence[tuple[Fault, Trial]]) -> str:
    named = [(fault, trial) for fault, trial in done if fault.reason]
    others = [trial for fault, trial in done if not fault.reason]
    return (
        f"{title}: major {sum(not (t.passed or t.error) for _, t in done)} of {len(done)}, "
        f"right layer {sum(t.layer == f.layer for f, t in done)} of {len(done)}, "
        f"right reason {sum(t.reason == f.reason for f, t in named)} of {len(named)}; "
        f"faults of other kinds given a false reason {sum(t.reason in REASONS for t in others)} of {len(others)}"
    )


def measure(ports: Sequence[tuple[str, str]], dtypes: Sequence[str], faults: Sequence[Fault], fault_dtype: str) -> bool:
    """False if a sound port fails or `compare` raises."""
    sound: dict[str, list[Trial]] = {}
    for dtype in dtypes:
        for net, framework in ports:
            trial = run(build(net, framework, dtype))
            sound.setdefault(dtype, []).append(trial)
            word = "ERROR" if trial.error else "passed" if trial.passed else "FALSE MAJOR"
            print(f"{word} {net}/{framework}/sound {dtype}: {trial}", flush=True)
    done = []
    for fault in faults:
        trial = run(build(fault.net, fault.framework, fault_dtype, fault))
        done.append((fault, trial))
        expected = f"expected {fault.layer} ({fault.reason})"
        print(f"{_outcome(fault, trial)} {fault.title} {fault_dtype}: {expected}, {trial}", flush=True)
    held_out = [(fault, trial) for fault, trial in done if fault.held_out]
    if 0 < len(held_out) < len(done):
        print(_totals("held out", held_out))
    if done:
        print(_totals(f"faults in {fault_dtype}", done))
    for dtype, trials in sound.items():
        print(f"sound ports that fail in {dtype}: {sum(not t.passed for t in trials)} of {len(trials)}")
    every_sound = [trial for trials in sound.values() for trial in trials]
    every = every_sound + [trial for _, trial in done]
    seconds, raised = sum(t.seconds for t in every), sum(bool(t.error) for t in every)
    print(f"{len(every)} comparisons in {seconds:.0f} s of CPU time; {raised} raised")
    return all(t.passed for t in every_sound) and not any(t.error for t in every)
