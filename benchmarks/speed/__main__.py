"""The speed benchmark. Run it from the benchmarks folder: python -m speed --help."""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from speed.yardsticks import RUNNERS, SHAPES, rates

GOALS = {"torch": 5, "jax": 100, "tensorflow": 2}  # times the hand-written test
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}


def _used() -> float:
    """By every process that has ended. layerdiff waits for its workers, so their time is in its own."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ours(framework: str, seconds: int, seed: int) -> tuple[int, float]:
    """The cases of a run with a cold compilation cache, and the processor time of all its processes."""
    with tempfile.TemporaryDirectory() as scratch:
        out, before = Path(scratch, "run"), _used()
        scope = [word for op in SHAPES for word in ("--op", op)] + ["--dtype", "float32", "--budget", f"{seconds}s"]
        command = [sys.executable, "-m", "layerdiff", "run", "--target", framework, *scope, "--seed", str(seed)]
        environment = {**os.environ, "LAYERDIFF_CACHE": str(Path(scratch, "cache"))}
        subprocess.run([*command, "--out", str(out)], env=environment, stdout=subprocess.DEVNULL, check=True)
        return json.loads((out / "findings.json").read_text(encoding="utf-8"))["run"]["cases"], _used() - before


def main() -> None:
    parser = argparse.ArgumentParser("python -m speed", description="Exits with 1 if a goal is missed.")
    parser.add_argument("--frameworks", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--seconds", type=int, default=60, help="of layerdiff's run; the yardstick gets a third")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    os.environ.update(ONE_THREAD)
    missed = False
    for framework in args.frameworks:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            by_hand, bare = pool.apply(rates, (framework, args.seconds / 3))
        cases, used = ours(framework, args.seconds, args.seed)
        ratio = cases / used / by_hand
        missed |= ratio < GOALS[framework]
        print(
            f"{framework}: by hand {by_hand:.1f}, bare {bare:,.0f}, layerdiff {cases / used:.0f} cases a second "
            f"({cases:,} in {used:.0f} s): {ratio:.1f} times by hand, and the goal is {GOALS[framework]}",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
