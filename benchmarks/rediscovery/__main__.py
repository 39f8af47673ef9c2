"""The rediscovery benchmark. Run it from the benchmarks folder: python -m rediscovery --help."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rediscovery.defects import load

GOAL = 0.9  # of the defects


def findings(place: tuple[str, str], seed: int, home: Path) -> list[dict[str, Any]]:
    """Of one run that knows only the target and the op. One that is there already is read, not repeated."""
    target, op = place
    out, budget = home / f"{target.replace(':', '-')}-{op}-{seed}", "3m" if target == "torch:compiled" else "30s"
    if not (out / "findings.json").exists():
        command = ["run", "--target", target, "--op", op, "--budget", budget, "--seed", str(seed), "--out", str(out)]
        with tempfile.TemporaryDirectory() as cold:
            environment = {**os.environ, "LAYERDIFF_CACHE": cold}
            done = subprocess.run([sys.executable, "-m", "layerdiff", *command], env=environment, capture_output=True)
        if done.returncode:
            raise SystemExit(f"layerdiff {' '.join(command)} exited with {done.returncode}:\n{done.stderr.decode()}")
    return list(json.loads((out / "findings.json").read_text(encoding="utf-8"))["findings"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m rediscovery", description="Exits with 1 if over a tenth are missed.")
    parser.add_argument("--defects", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time. Each can use two cores.")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and read those that are in it")
    args = parser.parse_args()
    defects = [defect for defect in load() if any(fnmatch.fnmatch(defect.id, glob) for glob in args.defects)]
    if not defects:
        parser.error("--defects selects nothing")
    places, found = list(dict.fromkeys((defect.target, defect.op) for defect in defects)), 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        runs = pool.map(partial(findings, seed=args.seed, home=args.out or Path(scratch)), places)
        for place, run in zip(places, runs, strict=True):
            for defect in (defect for defect in defects if (defect.target, defect.op) == place):
                witness = defect.witness(run)
                found += witness is not None
                print(f"found {defect.id}: {witness['message']}" if witness else f"MISSED {defect.id}", flush=True)
    print(f"seed {args.seed}: rediscovered {found} of {len(defects)}")
    sys.exit(found < GOAL * len(defects))


if __name__ == "__main__":
    main()
