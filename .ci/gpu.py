"""What `./dev gpu` runs: all that needs a GPU, side by side and within a deadline. See docs/gpu.md.

It starts in the Python that has the frameworks, which may lack everything else, so it needs only the standard library.
"""

import argparse
import importlib.util
import json
import os
import signal
import site
import subprocess
import sys
import threading
import time
import venv
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
FAILED, INCOMPLETE = 1, 3
GRACE = 10  # seconds in which a run that is stopped may save its findings
INTERRUPTED = threading.Event()  # the steps are in sessions of their own, which Ctrl-C does not reach
# The slowest come first.
STEPS = ("reference", "torch", "jax", "attention", "triton", "devices")
PROBES = {
    "torch": "import torch; print(torch.__version__, torch.cuda.get_device_name())",
    "jax": "import jax; print(jax.__version__, jax.devices('cuda')[0].device_kind)",
    "cupy": "import cupy; print(cupy.__version__, 'adds 1 and 1 to', cupy.ones(2).sum())",
}
# The steps share one GPU, so none may take all its memory.
SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TORCH_DRIVER, JAX_DEVICES = (f"tests/adapters/frameworks/test_{name}.py" for name in ("torch_driver", "jax_devices"))


class Outcome(NamedTuple):
    passed: bool
    words: str


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def arguments(step: str, device: str, budget: str, out: Path) -> list[str]:
    """For Python."""
    gpu = device == "cuda"
    if step in ("torch", "jax"):
        run = ["run", "--target", f"{step}:{device}", "--budget", budget, "--out", str(out / step)]
        return ["-m", "layerdiff", *run, "--reference-device", device if step == "torch" else "cpu"]
    reference = f"tests/reference/test_cupy.py::test_an_op_runs_on_{'a_gpu' if gpu else 'the_stand_in'}"
    tests = {
        "reference": [reference, *(["-n", "4"] if cores() >= 8 else [])],  # CuPy compiles each kernel on one core
        "attention": ["tests/gpu/test_attention_backends.py", "-rP"],
        "triton": ["tests/gpu/test_triton.py"],
        "devices": ["tests/gpu/test_cuda.py", TORCH_DRIVER, JAX_DEVICES, "tests/harness/examples/test_recording.py"]
        if gpu
        else ["tests/harness/run/test_mishaps.py", "tests/adapters/frameworks/test_torch_precision.py"],
    }
    own = [f"--junitxml={out / step}.xml", "-p", "no:cacheprovider"]
    return ["-m", "pytest", "-m", "gpu" if gpu else "not gpu", *own, *tests[step]]


def perform(command: Sequence[str], log: Path, deadline: float) -> int | None:
    """The exit status, or None if the time ran out."""
    with log.open("w") as stream:
        if time.monotonic() >= deadline or INTERRUPTED.is_set():
            return None
        process = subprocess.Popen(
            command, cwd=ROOT, env=SHARING | os.environ, stdout=stream, stderr=stream, start_new_session=True
        )
    while time.monotonic() < deadline and not INTERRUPTED.is_set():
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.2)
    for ending in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, ending)
            process.wait(GRACE)
    return None


def outcome(step: str, status: int | None, out: Path) -> Outcome:
    if status is None:
        return Outcome(False, "interrupted" if INTERRUPTED.is_set() else "stopped, since the time ran out")
    if (stored := out / step / "findings.json").is_file():
        run = json.loads(stored.read_text("utf-8"))
        agreed = sum(tally["agreed"] for tally in run["run"]["tallies"])
        major = sum(finding["severity"] == "major" for finding in run["findings"])
        return Outcome(status == 0 and agreed > 0, f"{agreed:,} cases agreed, {major} major findings")
    if (junit := out / f"{step}.xml").is_file():
        counts = ElementTree.parse(junit).getroot()[0].attrib
        failed, skipped = int(counts["failures"]) + int(counts["errors"]), int(counts["skipped"])
        passed = int(counts["tests"]) - failed - skipped
        return Outcome(status == 0 and not skipped, f"{passed} tests passed, {failed} failed, {skipped} skipped")
    return Outcome(False, f"exited with {status}")


def prepared() -> str:
    """A Python that has this one's packages, this clone and pytest."""
    ours = importlib.util.find_spec("layerdiff")
    if ours and ROOT in Path(ours.origin or "").resolve().parents and importlib.util.find_spec("xdist"):
        return sys.executable
    home = ROOT / ".tox" / "gpu"
    print(f"Installing layerdiff and pytest in {home}", flush=True)
    venv.create(home, symlinks=True, clear=True, with_pip=not importlib.util.find_spec("pip"))
    # Unlike `system_site_packages`, this reaches those of a virtual environment too.
    folders = [folder for folder in sys.path if folder in (*site.getsitepackages(), site.getusersitepackages())]
    (own,) = home.glob("lib/python*/site-packages")
    (own / "frameworks.pth").write_text("".join(f"import site; site.addsitedir({folder!r})\n" for folder in folders))
    python = str(home / "bin" / "python")
    if subprocess.run([python, "-m", "pip", "install", "--quiet", "-e", str(ROOT), "pytest-xdist"]).returncode:
        print("layerdiff and pytest could not be installed", file=sys.stderr)
        sys.exit(INCOMPLETE)
    return python


def have_gpus() -> bool:
    def probe(name: str) -> bool:
        done = subprocess.run(
            [sys.executable, "-P", "-c", PROBES[name]], env=SHARING | os.environ, capture_output=True, text=True
        )
        last = (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]
        words = f"cannot use a GPU: {last}" if done.returncode else last
        sys.stdout.write(f"{name} {words}\n")
        return not done.returncode

    with ThreadPoolExecutor() as pool:
        return all(list(pool.map(probe, PROBES)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description="Test layerdiff on a GPU. See docs/gpu.md.")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the steps")
    parser.add_argument("--step", choices=STEPS, action="append", help="may repeat (default: all)")
    parser.add_argument("--budget", default="150s", metavar="TIME", help="of each of the two runs (default: 150s)")
    parser.add_argument("--seconds", type=float, default=460, help="after which all is stopped (default: 460)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder for the logs and runs")
    given, began = parser.parse_args(), time.monotonic()
    out = (given.out or ROOT / "layerdiff-runs" / time.strftime("gpu-%Y%m%d-%H%M%S")).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder")
    if given.device == "cuda" and not have_gpus():
        print("To rehearse without a GPU, add --device cpu.")
        return INCOMPLETE
    python = prepared()
    out.mkdir(parents=True, exist_ok=True)
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: INTERRUPTED.set())

    def do(step: str) -> bool:
        start, command = time.monotonic(), [python, *arguments(step, given.device, given.budget, out)]
        passed, words = outcome(step, perform(command, out / f"{step}.log", began + given.seconds), out)
        print(f"{'ok' if passed else 'FAILED':6}  {step:9}  {time.monotonic() - start:3.0f} s  {words}", flush=True)
        return passed

    with ThreadPoolExecutor(max(cores() // 2, 2)) as pool:
        passed = all(list(pool.map(do, [step for step in STEPS if step in (given.step or STEPS)])))
    print(f"{time.monotonic() - began:.0f} s on {given.device}. The logs and runs are in {out}")
    return 0 if passed else FAILED


if __name__ == "__main__":
    sys.exit(main())
