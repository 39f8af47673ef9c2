"""Run nights on torch as the shipped nightly does: `quiet` ones, or each with a `planted` regression."""

import argparse
import fnmatch
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from layerdiff.reports.analysis import standing
from layerdiff.reports.model.finding import REGRESSION
from layerdiff.reports.model.run import Run
from layerdiff.reports.store import folder
from nights import planted

KNOWN = Path(__file__).parents[2] / "known-findings.toml"
OPS = ("embedding", "layer_norm", "batch_norm", "mse_loss", "huber_loss", "softmax", "gelu", "max_pool2d")


def night(home: Path, name: str, seed: int, ops: Sequence[str], *more: str) -> tuple[int, Run]:
    asked = [*(word for op in ops for word in ("--op", op)), "--seed", str(seed), "--out", name]
    command = [sys.executable, "-m", "layerdiff", "run", *asked, "--known", str(KNOWN), "--fail-on", REGRESSION, *more]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        raise SystemExit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.returncode, folder.load(home / name)


def quiet(home: Path, nights: int, count: int, seed: int) -> None:
    """Each night takes the next share of the ops. Its baseline is the last night that had them."""
    green, shares = 0, [OPS[start : start + count] for start in range(0, len(OPS), count)]
    for number in range(nights):
        baseline = ["--baseline", f"quiet-{number - len(shares)}"] if number >= len(shares) else []
        ops = shares[number % len(shares)]
        status, run = night(home, f"quiet-{number}", seed + number, ops, "--target", "torch", *baseline)
        green += not status
        print(f"seed {seed + number}: status {status}, {run.cases:,} cases. {standing.headline(run)}", flush=True)
    print(f"{green} of {nights} nights are green")


def broken(home: Path, names: Sequence[str], count: int, seed: int) -> None:
    (home / "patch").mkdir()
    shutil.copy(planted.__file__, home / "patch" / "sitecustomize.py")
    caught = 0
    for number, name in enumerate(names):
        settings = f'[targets.broken]\nadapter = "torch"\nenv = {{ PYTHONPATH = "patch", PLANTED = "{name}" }}\n'
        (home / "layerdiff.toml").write_text(settings, "utf-8")
        op = planted.PLANTED[name][0]
        others = [other for other in (*OPS, *OPS)[number % len(OPS) :] if other != op][: count - 1]
        status, run = night(home, name, seed + number, [op, *others], "--target", "broken")
        first = next(iter(standing.red(run, REGRESSION)), None)
        caught += bool(status and first and op in first.ops and first.origin == REGRESSION)
        print(f"{name}: status {status}, " + (f"{first.origin}: {first.title}" if first else "nothing"), flush=True)
    print(f"{caught} of {len(names)} are red, and named first as a regression")


def main() -> None:
    parser = argparse.ArgumentParser("python -m nights", description=__doc__)
    parser.add_argument("kind", choices=["quiet", "planted"])
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--ops", type=int, default=2, choices=range(1, len(OPS) + 1), help="in each night")
    parser.add_argument("--only", default="*", metavar="GLOB", help="of the regressions")
    parser.add_argument("--seed", type=int, default=20270101)
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (home := arguments.out or Path(scratch)).mkdir(exist_ok=True)
        if arguments.kind == "quiet":
            quiet(home, arguments.nights, arguments.ops, arguments.seed)
        else:
            broken(home, fnmatch.filter(planted.PLANTED, arguments.only), arguments.ops, arguments.seed)


if __name__ == "__main__":
    main()
