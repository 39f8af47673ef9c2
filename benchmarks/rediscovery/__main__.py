"""The rediscovery benchmark. Run it from the benchmarks folder: python -m rediscovery --help."""

import argparse
import fnmatch
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from layerdiff.reports.store.folder import FINDINGS, JOURNAL
from rediscovery.sought import LISTS, Sought, load

GOAL = 0.9  # of the defects
INTERRUPTED = 130


def stored_run(defects: Sequence[Sought], seed: int, home: Path) -> dict[str, Any]:
    """Of one run that knows only their target and op. One that is there already is read, not repeated."""
    target, op = defects[0].target, defects[0].op
    out, budget = home / f"{target.replace(':', '-')}-{op}-{seed}", "3m" if target == "torch:compiled" else "30s"
    budget = defects[0].budget or budget
    if not (out / FINDINGS).exists():
        command = ["run", "--target", target, "--op", op, "--budget", budget, "--seed", str(seed), "--out", str(out)]
        with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryFile("w+") as log:
            program, environment = [sys.executable, "-m", "layerdiff"], {**os.environ, "LAYERDIFF_CACHE": cold}
            with subprocess.Popen([*program, *command], env=environment, stdout=log, stderr=log) as run:
                while run.poll() is None and not _all_found(defects, out / JOURNAL):
                    time.sleep(0.5)
                run.send_signal(signal.SIGINT)  # the rest of its budget could change nothing
            if run.returncode not in (0, INTERRUPTED):
                log.seek(0)
                raise SystemExit(f"layerdiff {' '.join(command)} exited with {run.returncode}:\n{log.read()}")
    return dict(json.loads((out / FINDINGS).read_text(encoding="utf-8")))


def _all_found(defects: Sequence[Sought], journal: Path) -> bool:
    findings = []
    with suppress(OSError, ValueError):  # it is being written
        for line in journal.read_text(encoding="utf-8").splitlines():
            findings += json.loads(line).get("entry", {}).get("findings", ())
    return all(defect.witness(findings) for defect in defects)


def main() -> None:
    parser = argparse.ArgumentParser("python -m rediscovery", description="Exits with 1 if over a tenth are missed.")
    parser.add_argument("--list", choices=LISTS, default=LISTS[0])
    parser.add_argument("--defects", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument(
        "--jobs", type=int, default=1, help="runs at a time. They share the processor, so each gets less."
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and read those that are in it")
    args = parser.parse_args()
    defects = {d.id: d for d in load(args.list) if any(fnmatch.fnmatch(d.id, glob) for glob in args.defects)}
    if not defects:
        parser.error("--defects selects nothing")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or, started in the background, its runs would ignore it
    found = 0
    places = dict.fromkeys((defect.target, defect.op) for defect in defects.values())
    groups = [[defect for defect in defects.values() if (defect.target, defect.op) == place] for place in places]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        runs = pool.map(partial(stored_run, seed=args.seed, home=args.out or Path(scratch)), groups)
        for sought, run in zip(groups, runs, strict=True):
            for defect in sought:
                name, witness = defect.id, defect.witness(run["findings"])
                found += witness is not None
                said = f"found {name} within {run['run']['seconds']:.0f} s: {witness['message']}" if witness else ""
                print(said or f"MISSED {name}", flush=True)
    print(f"seed {args.seed}: rediscovered {found} of {len(defects)}")
    sys.exit(found < GOAL * len(defects))


if __name__ == "__main__":
    main()
