"""However a run is split, spread or broken off, it finds the same."""

import io
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.capabilities import Capabilities
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model import ids
from layerdiff.cli.app import main
from layerdiff.parsing.selection import find_op
from layerdiff.reports.model.finding import finding_id

OPS = ("--op", "sigmoid", "--op", "tanh", "--op", "softplus", "--op", "tanh>sigmoid")
RUN = ("run", "--target", "flawed", *OPS, "--dtype", "f32", "--dtype", "f16", "--seed", "7")
COUNTED = (*RUN, "--cases", "12")


class Lab:
    """A folder in which the flawed adapter is installed."""

    def __init__(self, home):
        self.home, self.trap = home, home / "trap"
        info = home / "site" / "flawed-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: flawed\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[layerdiff.adapters]\nflawed = flawed_adapter\n")
        shutil.copy(Path(__file__).with_name("flawed_adapter.py"), info.parent)
        self.env = os.environ | {"PYTHONPATH": str(info.parent), "FLAWED_TRAP": str(self.trap), "COLUMNS": "200"}

    @contextmanager
    def process(self, module, *arguments, env=None, **options):
        command = [sys.executable, "-m", module, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        with subprocess.Popen(command, cwd=self.home, env=self.env | (env or {}), **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def cli(self, *arguments, status=0, env=None):
        """In this process, which saves the imports."""
        output = io.StringIO()
        with (
            chdir(self.home),
            mock.patch.dict(os.environ, self.env | (env or {})),
            mock.patch.object(sys, "argv", ["layerdiff", *arguments]),
            mock.patch.object(signal, "signal"),
            redirect_stdout(output),
            redirect_stderr(output),
            pytest.raises(SystemExit) as leaving,
        ):
            main()
        assert leaving.value.code == status, output.getvalue()
        return output.getvalue()

    def stored(self, name):
        return json.loads((self.home / name / "findings.json").read_text())

    def results(self, name):
        stored = self.stored(name)
        return stored["findings"], stored["run"]["tallies"], stored["run"]["exhibits"]

    def files(self, name):
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in (self.home / name).iterdir()}

    def trapped(self):
        """Once a call has stalled: the target's parent, the target, and its child."""
        sprung = self.trap.with_suffix(".sprung")
        eventually(sprung.exists)
        processes = [psutil.Process(int(pid)) for pid in sprung.read_text().split()]
        sprung.unlink()
        return processes


def ended(process, status=0):
    output = process.communicate(timeout=120)[0]
    assert (process.returncode, "Traceback" in output) == (status, False), output
    return output


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp("scale"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(made.env["PYTHONPATH"])
        patch.setitem(
            ADAPTERS,
            "flawed",
            Adapter("flawed", ("flawed_adapter",), (), {"eager": Capabilities()}, plugin="flawed_adapter"),
        )
        yield made


@pytest.fixture(scope="module")
def plain(lab):
    """What one job at a time finds."""
    (lab.home / "secret.toml").write_text('[targets.flawed]\nenv = {TOKEN = "hunter2", OMP_NUM_THREADS = "2"}')
    secrets = {"KERAS_TOKEN": "hunter2", "XLA_FLAGS": "--fast"}
    lab.cli(*COUNTED, "--jobs", "1", "--out", "plain", "--resume", "--config", "secret.toml", env=secrets)
    findings, tallies, exhibits = lab.results("plain")
    assert {finding["op"] for finding in findings} >= {"sigmoid", "tanh", "softplus"}
    return findings, tallies, exhibits


def test_a_run_records_its_switches_and_no_other_variable(lab, plain):
    (target,) = lab.stored("plain")["run"]["targets"]
    assert (target["switches"]["XLA_FLAGS"], target["switches"]["OMP_NUM_THREADS"]) == ("--fast", "2")
    assert not any(b"hunter2" in text for text, _ in lab.files("plain").values())


def test_three_shards_of_two_jobs(lab, plain):
    for number in "123":
        lab.cli(*COUNTED, "--jobs", "2", "--shard", f"{number}/3", "--out", number)
    assert all(0 < len(lab.results(number)[1]) < len(plain[1]) for number in "123")
    lab.cli("merge", "3", "1", "2", "--out", "merged", "--fail-on", "major", status=1)
    assert lab.results("merged") == plain


def test_shards_mark_the_known_and_the_fixed_as_a_whole_run_does(lab, plain):
    lab.cli("accept", "plain", "--known", "known.toml")
    chain = find_op("sigmoid>softplus")  # which the runs do not draw
    case = dress(next(stream(Request(chain, "float32"), 0)), 0, 0)
    where = {"adapter": "flawed", "device": "cpu", "mode": "eager", "api": "flawed.sigmoid>flawed.softplus"}
    identity = finding_id(**where, op=chain.name, dtype="float32", stage="forward", kind="value", severity="major")
    with (lab.home / "known.toml").open("a") as file:
        file.write(f'[[finding]]\nid = "{identity}"\ncase = "{ids.encode(case)}"\nreason = "mended since"\n')
    known = (*COUNTED, "--known", "known.toml", "--fail-on", "major")
    lab.cli(*known, "--out", "k")
    for number in "12":
        lab.cli(*known, "--shard", f"{number}/2", "--out", f"k{number}")
    lab.cli("merge", "k2", "k1", "--out", "k12", "--fail-on", "major")
    assert lab.results("k12") == lab.results("k")
    for name in ("k", "k12"):
        assert [(one["id"], one["status"]) for one in lab.stored(name)["run"]["absent"]] == [(identity, "fixed")]


def test_a_run_that_is_killed_and_resumed(lab, plain):
    resume, journal = ("run", "--resume", "--out", "killed"), lab.home / "killed" / "journal.jsonl"
    lab.trap.touch()
    with lab.process("layerdiff", *COUNTED, "--jobs", "1", "--out", "killed") as process:
        family = lab.trapped()
        assert "still going" in lab.cli(*resume, status=2)
        process.kill()
    eventually(lambda: gone(family))
    journal.write_bytes(journal.read_bytes() + b'{"entry": {"op": "soft')
    before = lab.files("killed")
    assert "flawed 2.0, not 1.0" in lab.cli(*resume, status=2, env={"FLAWED_VERSION": "2.0"})
    assert "--cases 12, not 13" in lab.cli(*resume, "--cases", "13", status=2)
    assert "--resume" in lab.cli(*COUNTED, "--out", "killed", status=2)
    assert lab.files("killed") == before

    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (journal.stat().st_size + 100,) * 2)

    assert "tanh" in lab.cli("report", "killed").partition("Neither")[0]
    with lab.process("layerdiff", *resume, preexec_fn=nearly_full) as process:
        assert "The disk is full" in ended(process, 3)
    lab.cli(*resume, "--jobs", "2")
    assert lab.results("killed") == plain
    assert not journal.exists()


def test_resuming_a_finished_run_changes_nothing(lab, plain):
    before = lab.files("plain")
    assert "finished already" in lab.cli("run", "--resume", "--out", "plain", "--fail-on", "major", status=1)
    assert "--seed 7, not 8" in lab.cli("run", "--resume", "--out", "plain", "--seed", "8", status=2)
    assert lab.files("plain") == before


def test_known_findings_stay_known_through_shards(lab, plain):
    lab.cli("accept", "plain", "--known", "known.toml")
    tanh = ("run", "--target", "flawed", "--op", "tanh", "--dtype", "f16", "--cases", "2", "--known", "known.toml")
    for number in "12":  # the second gets no job
        lab.cli(*tanh, "--shard", f"{number}/2", "--out", f"known{number}", "--fail-on", "major")
    lab.cli("merge", "known1", "known2", "--out", "known", "--fail-on", "major")
    assert {finding["status"] for finding in lab.results("known")[0]} == {"known"}


def test_a_worker_that_has_grown_is_replaced_and_a_call_that_passes_the_limit_is_a_crash(lab):
    def keep(megabytes):
        return worker.observe(Call("relu", "flawed.relu", {"x": Tensor(np.array([megabytes], float), "float64")}, {}))

    with Worker("flawed", "eager", env=lab.env | {"FLAWED_GREED": "1"}, memory=400 << 20) as worker:
        worker.start()
        first, spare = worker.pid, 400 - (psutil.Process(worker.pid).memory_info().rss >> 20)
        assert (keep(0.2 * spare).status, keep(0.1 * spare).status, worker.pid) == ("ok", "ok", first)
        assert (keep(0.2 * spare).status, worker.pid != first) == ("ok", True)
        assert keep(0.9 * spare).status == "ok"  # too much only beside what the last call left
        seen = keep(1.1 * spare)
        assert (seen.status, seen.message) == ("crashed", "the worker passed its memory limit of 400 MiB")


def test_a_cluster_that_loses_a_worker(lab, plain):
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    common, quiet = (*loopback, "--scheduler-file", "scheduler.json"), {"stdout": subprocess.DEVNULL}
    worker = ("distributed.cli.dask_worker", *common, "--no-nanny", "--nthreads", "2", "--local-directory", "dask")
    with (
        lab.process("distributed.cli.dask_scheduler", *common, "--port", "0", **quiet) as scheduler,
        lab.process(*worker, **quiet) as one,
        lab.process(*worker, **quiet) as other,
    ):
        with distributed.Client(scheduler_file=lab.home / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            there = ("--scheduler", client.scheduler.address)
        lab.trap.touch()
        with lab.process("layerdiff", *COUNTED, *there, "--out", "cluster") as process:
            family = lab.trapped()
            (survivor,) = {one.pid, other.pid} - {family[0].pid}
            family[0].kill()
            ended(process)
        assert lab.results("cluster") == plain
        eventually(lambda: gone([*family, *psutil.Process(survivor).children()]))

        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            assert "--resources GPU=1" in lab.cli("run", "--target", "torch:cuda", *there, "--out", "none", status=3)
            scheduler.kill()
            assert "cannot reach a Dask scheduler" in lab.cli(*COUNTED, *there, "--out", "none", status=3)
        assert not (lab.home / "none").exists()
