"""The detection benchmark. Run it from the benchmarks folder: python -m detection --help."""

import argparse
import fnmatch
import multiprocessing
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from detection import trials
from detection.kernel import FRAMEWORKS, Kernel, load


def spread(work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], jobs: int) -> Iterator[Any]:
    """Results in order. Raises BrokenProcessPool if a worker dies."""
    # Fresh processes keep jax's caches small. Not `max_tasks_per_child`, with which Python 3.11 hangs.
    for start in range(0, len(tasks), 60 * jobs):
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
            yield from pool.map(work, *zip(*tasks[start : start + 60 * jobs], strict=True))


def faults(kernels: list[Kernel], args: argparse.Namespace) -> bool:
    # Each twin has its own lot, so a larger share holds a smaller one, and a new kernel moves no other.
    lots = sorted({(random.Random(kernel.twin).random(), kernel.twin) for kernel in kernels if kernel.twin})
    twins = [twin for lot, twin in lots if args.share[0] <= lot < args.share[1]]
    if not (planted := [kernel for kernel in kernels if kernel.twin in twins]):
        sys.exit("--share selects nothing")
    tasks = [(twin, [k.name for k in planted if k.twin == twin], seed) for seed in args.seeds for twin in twins]
    caught, alarms, cases = Counter(), 0, 0
    for (twin, _, seed), (sound, verdicts) in zip(tasks, spread(trials.family, tasks, args.jobs), strict=True):
        cases += sound.cases
        if args.verbose:
            print(f"seed {seed}: twin {twin}: {sound.cases} cases in {sound.seconds:.1f} s", flush=True)
        for line in sound.majors:
            alarms += 1
            print(f"seed {seed}: FALSE ALARM {twin}: {line}", flush=True)
        for name, (found, trial) in verdicts.items():
            caught[seed] += found
            if args.verbose or not found:
                word = "caught" if found else "MISSED"
                print(f"seed {seed}: {word} {name} in {trial.seconds:.1f} s {trial.majors[:1]}", flush=True)
    for seed in args.seeds:
        print(f"seed {seed}: caught {caught[seed]} of {len(planted)} ({caught[seed] / len(planted):.1%})")
    print(f"{alarms} major findings in {cases:,} cases of the {len(twins)} sound twins")
    return not alarms and all(caught[seed] >= 0.95 * len(planted) for seed in args.seeds)


def sound(kernels: list[Kernel], args: argparse.Namespace) -> bool:
    tasks = [(kernel.name, seed) for seed in args.seeds for kernel in kernels if not kernel.twin]
    totals: Counter[str] = Counter()
    results = spread(partial(trials.run, cases=args.cases), tasks, args.jobs)
    for (name, seed), trial in zip(tasks, results, strict=True):
        totals.update(cases=trial.cases, inconclusive=trial.inconclusive, alarms=len(trial.majors))
        if args.verbose:
            print(f"seed {seed}: {name}: {trial.cases} cases in {trial.seconds:.1f} s", flush=True)
        for line in trial.majors:
            print(f"seed {seed}: FALSE ALARM {name}: {line}", flush=True)
    print(
        f"{totals['alarms']} major findings in {totals['cases']:,} cases of {len(tasks) // len(args.seeds)} sound "
        f"kernels; {totals['inconclusive']:,} cases were inconclusive"
    )
    return not totals["alarms"]


def baselines(kernels: list[Kernel], args: argparse.Namespace) -> bool:
    from detection.baselines import assert_close, gradcheck
    from detection.stock import STOCK

    kernels = [kernel for kernel in kernels if kernel.has_stock and kernel.op in STOCK]
    for test in (gradcheck, assert_close):
        for seed in args.seeds:
            fails = {kernel.name: test(kernel, seed) for kernel in kernels}
            planted = [kernel for kernel in kernels if kernel.twin]
            failed = [kernel for kernel in planted if fails[kernel.name]]
            print(
                f"{test.__name__}, seed {seed}: fails {len(failed)} of {len(planted)} faulty kernels "
                f"({sum(not fails.get(kernel.twin) for kernel in failed)} whose twin passes), and "
                f"{sum(fails.values()) - len(failed)} of {len(kernels) - len(planted)} sound ones"
            )
    return True


def main() -> None:
    parts = {part.__name__: part for part in (faults, sound, baselines)}
    parser = argparse.ArgumentParser("python -m detection", description="Exits with 1 if a target is missed.")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--kernels", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--cases", type=int, help="for each sound kernel and seed; default: as for any check")
    parser.add_argument(
        "--share",
        type=float,
        nargs=2,
        default=(0, 1),
        metavar=("FROM", "TO"),
        help="of the faults: each twin has a fixed random number from 0 to 1, and those in this range are run",
    )
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    kernels = [k for k in load(args.frameworks) if any(fnmatch.fnmatch(k.name, glob) for glob in args.kernels)]
    if not any(bool(kernel.twin) == (args.part != "sound") for kernel in kernels):
        parser.error("--kernels selects nothing for this part")
    sys.exit(not parts[args.part](kernels, args))


if __name__ == "__main__":
    main()
