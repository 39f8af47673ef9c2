"""What tox's nightly environments run: `nightly.py run ENVIRONMENT [ARGUMENT]...` and `nightly.py report`.

A night's runs are kept in NIGHTLY_RUNS/NIGHT/ENVIRONMENT, and its report beside them. See docs/nightly.md.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.chain_choice import drawn_chains, drawn_graphs
from layerdiff.defaults import CHAINS, GRAPHS
from layerdiff.errors import UsageError
from layerdiff.parsing.quantities import seconds

RUNS = Path(os.environ.get("NIGHTLY_RUNS") or "layerdiff-runs/nightly")
NIGHT = os.environ.get("NIGHT") or datetime.now(UTC).strftime("%Y%m%d")
KNOWN = os.environ.get("NIGHTLY_KNOWN") or "known-findings.toml"
REPORT = "report"
BAD_INPUT, INCOMPLETE = 2, 3
# The seconds of a budget that each op gets, with room to reach all of its dtypes on two cores. See docs/nightly.md.
SECONDS = {"torch:eager": 6, "torch:compiled": 240, "torch:dynamic": 300, "jax:eager": 90, "flux:eager": 120}
SECONDS |= {"onnxruntime:eager": 45, "onnxruntime:compiled": 45}
OTHER_SECONDS = 30


def run(environment: str, *more: str) -> list[str]:
    framework, _, mode = environment.split("-")
    out = RUNS / NIGHT / environment
    arguments = [
        "run",
        "--target",
        f"{framework}:{mode}",
        "--seed",
        NIGHT,
        "--out",
        str(out),
        "--fail-on",
        "regression",
    ]
    arguments += ["--known", KNOWN]
    ops = share(f"{framework}:{mode}", more)
    arguments += [word for op in ops for word in ("--op", op)]
    if baseline := last_night(environment, ops):
        arguments += ["--baseline", str(baseline)]
    if out.is_dir() and any(out.iterdir()):
        arguments.append("--resume")
    return [*arguments, *more]


def share(target: str, arguments: Sequence[str]) -> list[str]:
    """Tonight's ops, if the budget is too short for all and the caller names none. The nights take them in turn."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--budget")
    parser.add_argument("--op")
    given, _ = parser.parse_known_args(arguments)
    if given.op or not given.budget:
        return []
    every, seed = list(OPS.values()), int(NIGHT)
    ops = [op.name for op in (*every, *drawn_chains(every, CHAINS, seed), *drawn_graphs(every, GRAPHS, seed))]
    try:
        nights = min(math.ceil(len(ops) * SECONDS.get(target, OTHER_SECONDS) / seconds(given.budget)), len(ops))
        day = datetime.strptime(NIGHT, "%Y%m%d").toordinal()
    except (UsageError, ValueError) as error:
        stop(str(error), BAD_INPUT)
    return ops[day % nights :: nights] if nights > 1 else []


def last_night(environment: str, ops: Collection[str]) -> Path | None:
    """The latest earlier run that came to its end, judged anything, and had one of these ops if there are any."""
    earlier = (path for path in RUNS.glob(f"*/{environment}") if is_night(path.parent.name))
    for path in sorted((path for path in earlier if path.parent.name < NIGHT), reverse=True):
        try:
            stored = json.loads((path / "findings.json").read_bytes())["run"]
            if ops and set(ops).isdisjoint(stored["ops"]):
                continue
            if stored["cases"] and not stored["interrupted"]:
                return path
        except (OSError, ValueError, LookupError, TypeError):
            pass
        print(f"{path} is not a whole run, and so is no baseline", file=sys.stderr)
    return None


def report() -> list[str]:
    out = RUNS / NIGHT / REPORT
    begun = sorted(RUNS.glob(f"{NIGHT}/*-*-*"))
    runs = [path for path in begun if (path / "findings.json").is_file()]
    for path in sorted({*begun} - {*runs}):
        print(f"{path} did not finish, and is left out. Run its environment again.", file=sys.stderr)
    if not runs:
        stop(f"there is no finished run in {out.parent}", INCOMPLETE)
    if out.exists():
        shutil.rmtree(out)  # it holds nothing that the runs do not
    return ["merge", *map(str, runs), "--out", str(out)]


def is_night(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{8}", text))


def stop(problem: str, status: int) -> NoReturn:
    print(problem, file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    if not is_night(NIGHT):
        stop(f"NIGHT must be a date such as 20260131, not {NIGHT!r}", BAD_INPUT)
    command = report() if sys.argv[1] == REPORT else run(*sys.argv[2:])
    print(shlex.join(["layerdiff", *command]), flush=True)
    os.execv(sys.executable, [sys.executable, "-m", "layerdiff", *command])
