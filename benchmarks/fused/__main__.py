"""The benchmark of fused functions. Run it from the benchmarks folder: python -m fused --help."""

import argparse
import fnmatch
import sys
from collections.abc import Sequence

from detection.__main__ import spread
from fused import trials
from fused.function import TWINS, Fused, load
from fused.trials import Trial
from fused.verify import verify

TARGET = 0.95


def _show(function: Fused, which: str, seed: int, trial: Trial, verbose: bool) -> None:
    planted = which == "faulty"
    if trial.error:
        word = "ERROR"
    elif planted:
        word = "caught" if trial.majors else "MISSED"
    else:
        word = "FALSE MAJOR" if trial.majors else "passed"
    if not verbose and not word.isupper():
        return
    what = function.fault if planted else which
    close = f"fails in {', '.join(trial.not_close)}" if trial.not_close else "passes"
    took = f"{trial.cases} cases, {trial.inconclusive} inconclusive, {trial.seconds:.1f} s"
    print(f"seed {seed}: {word} {function.name} ({what}): {took}; assert_close {close}", flush=True)
    for line in [trial.error] if trial.error else trial.majors[: 1 if planted else None]:
        print(f"    {line}", flush=True)


def _totals(done: dict[tuple[str, str, int], Trial], twins: Sequence[str], dtypes: Sequence[str]) -> None:
    def row(title: str, chosen: list[Trial]) -> None:
        counts = [sum(bool(t.majors) for t in chosen), sum(bool(t.not_close) for t in chosen)]
        counts += [sum(dtype in t.not_close for t in chosen) for dtype in dtypes]
        print(f"{title:<32}" + "".join(f"{f'{count} of {len(chosen)}':>16}" for count in counts))

    print(" " * 32 + "".join(f"{title:>16}" for title in ("layerdiff", "assert_close", *(f"in {d}" for d in dtypes))))
    for seed in dict.fromkeys(seed for *_, seed in done):
        row(f"faults caught, seed {seed}", [t for key, t in done.items() if key[1:] == ("faulty", seed)])
    for twin in twins:
        row(f"twins flagged: {twin}", [t for key, t in done.items() if key[1] == twin])
    # A test that fails the sound kernel as well tells its author nothing.
    if "reordered" in twins:
        pairs = [(t, done[name, "reordered", seed]) for (name, which, seed), t in done.items() if which == "faulty"]
        ours = sum(bool(fault.majors) and not twin.majors for fault, twin in pairs)
        theirs = sum(bool({*fault.not_close} - {*twin.not_close}) for fault, twin in pairs)
        print(
            f"{'caught where the twin passes':<32}" + "".join(f"{f'{n} of {len(pairs)}':>16}" for n in (ours, theirs))
        )
    every = done.values()
    print(
        f"{sum(t.cases for t in every):,} cases in {sum(t.seconds for t in every):.0f} s; "
        f"{sum(t.inconclusive for t in every):,} were inconclusive; {sum(bool(t.error) for t in every)} checks raised"
    )


def measure(functions: list[Fused], args: argparse.Namespace) -> bool:
    tasks = [(f, which, seed) for seed in args.seeds for f in functions for which in ("faulty", *args.twins)]
    results = spread(
        trials.run, [(f.name, which, seed, args.dtypes, args.cases) for f, which, seed in tasks], args.jobs
    )
    done = {}
    for (function, which, seed), trial in zip(tasks, results, strict=True):
        done[function.name, which, seed] = trial
        _show(function, which, seed, trial, args.verbose)
    _totals(done, args.twins, args.dtypes)
    caught = [sum(bool(done[f.name, "faulty", seed].majors) for f in functions) for seed in args.seeds]
    wrong = any(trial.error or (trial.majors and which != "faulty") for (_, which, _), trial in done.items())
    return not wrong and min(caught) >= TARGET * len(functions)


def verified(functions: list[Fused], args: argparse.Namespace) -> bool:
    good = 0
    results = spread(verify, [(function.name,) for function in functions], args.jobs)
    for function, (shows, problems) in zip(functions, results, strict=True):
        good += not problems
        if problems or args.verbose:
            print(f"{function.name}: {'; '.join(problems) or f'the fault shows on {shows}'}", flush=True)
    print(f"{good} of {len(functions)} have a twin that equals the reference and a fault that does not")
    return good == len(functions)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m fused",
        description=f"Exits with 1 if under {TARGET:.0%} of faults are caught, a twin gets a major finding, "
        "or a check raises.",
    )
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="a glob, or a part of a name")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--cases", type=int, help="for each check, in place of the default")
    parser.add_argument("--twins", nargs="*", choices=TWINS, default=TWINS[:2], help="default: all but compiled")
    parser.add_argument("--verify", action="store_true", help="test the twins and faults themselves, without layerdiff")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    functions = [f for f in load() if any(fnmatch.fnmatch(f.name, f"*{pattern}*") for pattern in args.only)]
    if not functions:
        parser.error("--only selects nothing")
    sys.exit(not (verified if args.verify else measure)(functions, args))


if __name__ == "__main__":
    main()
