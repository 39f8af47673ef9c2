"""The benchmark of layers that others wrote. Run it from the benchmarks folder: python -m layers --help."""

import argparse
import fnmatch
import sys
import textwrap
from collections import Counter

from detection.__main__ import spread
from layers import trials
from layers.layer import LISTS, load


def measure(names: list[str], args: argparse.Namespace) -> bool:
    tasks = [(args.list, name, seed, args.dtypes, args.cases) for seed in args.seeds for name in names]
    totals: Counter[str] = Counter()
    for (_, name, seed, *_), trial in zip(tasks, spread(trials.run, tasks, args.jobs), strict=True):
        found = Counter(severity for severity, _ in trial.findings)
        totals.update(found, cases=trial.cases, inconclusive=trial.inconclusive)
        totals.update(failed=int(found["major"] > 0), raised=int(bool(trial.error)))
        outcome = f"{found['major']} major, {found['minor']} minor in {trial.cases} cases"
        outcome = "ERROR" if trial.error else f"{outcome} ({trial.inconclusive} inconclusive)"
        print(f"seed {seed}: {name} against {trial.against}: {outcome}, {trial.seconds:.1f} s", flush=True)
        lines = "\n".join(f"{severity} {text}" for severity, text in trial.findings)
        if details := trial.error or (trial.report if args.verbose else lines):
            print(textwrap.indent(details, "    "), flush=True)
    print(
        f"{totals['failed']} of {len(tasks)} checks have a major finding, and {totals['raised']} raised; "
        f"{totals['major']} major and {totals['minor']} minor findings in {totals['cases']:,} cases, "
        f"of which {totals['inconclusive']:,} were inconclusive"
    )
    return not totals["raised"]


def verified(names: list[str], args: argparse.Namespace) -> bool:
    good = 0
    for name in names:
        problem = trials.verify(args.list, name)
        good += not problem
        if problem or args.verbose:
            print(f"{name}: {problem or 'runs'}", flush=True)
    print(f"{good} of {len(names)} layers run on their inputs, repeatably, and agree with any other implementation")
    return good == len(names)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m layers",
        description="Exits with 1 if a check raises. A major finding may be a true defect, so each must be read.",
    )
    parser.add_argument("list", nargs="?", choices=LISTS, default=LISTS[0])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="a glob, or a part of a name")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16", "float16"])
    parser.add_argument("--cases", type=int, help="for each check, in place of the default")
    parser.add_argument("--verify", action="store_true", help="only build and call each layer, without layerdiff")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="print each result in full")
    args = parser.parse_args()
    names = [name for name in load(args.list) if any(fnmatch.fnmatch(name, f"*{pattern}*") for pattern in args.only)]
    if not names:
        parser.error("--only selects nothing")
    sys.exit(not (verified if args.verify else measure)(names, args))


if __name__ == "__main__":
    main()
