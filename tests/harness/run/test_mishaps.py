"""Real workers whose device becomes unusable, or whose memory runs out."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Calls, Tensor
from layerdiff.adapters.capabilities import Capabilities
from layerdiff.adapters.client import watchdog
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.adapters.worker.series import UNLIKE
from layerdiff.cases.model import ids

STARVED = ("unsupported", "the machine ran out of memory")


@pytest.fixture
def env(tmp_path, monkeypatch):
    info = tmp_path / "site" / "brittle-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: brittle\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[layerdiff.adapters]\nbrittle = brittle_adapter\n")
    shutil.copy(Path(__file__).with_name("brittle_adapter.py"), info.parent)
    adapter = Adapter("brittle", (), (), {"eager": Capabilities()}, plugin="brittle_adapter")
    monkeypatch.setitem(ADAPTERS, "brittle", adapter)
    return {"PYTHONPATH": str(info.parent)}


def call(op, *shape):
    return Call(op, f"brittle.{op}", {"x": Tensor(np.ones(shape, np.float32), "float32")}, {})


def run(cli, tmp_path, out, *arguments, **env):
    done = cli("run", "--target", "brittle", "--dtype", "f32", "--cases", 12, "--out", out, *arguments, **env)
    return done, json.loads((tmp_path / out / "findings.json").read_text())


def test_only_the_case_that_spoils_a_new_device_too_is_blamed(env):
    with Worker("brittle", "eager", env=env) as worker:
        seen = worker.observe(call("relu", 5))
        assert (seen.status, seen.message) == (
            "crashed",
            "the device became unusable: RuntimeError: CUDA error: an illegal memory access was encountered",
        )
        assert (worker.observe(call("tanh", 5)).status, worker.flukes) == ("ok", [])
        assert worker.observe(call("relu6", 1)).status == "ok"
        assert worker.observe(call("relu", 1)).status == "ok"  # though its api has failed in just this way
        assert len(worker.flukes) == 1


def test_calls_in_bulk_leave_no_spoilt_worker(env):
    with Worker("brittle", "eager", env=env) as worker:
        assert worker.observe_all(Calls((call("relu", 3, 5),), (3,))) == UNLIKE
        assert (worker.observe(call("tanh", 5)).status, worker.flukes) == ("ok", [])
        ahead = worker.observe_ahead([call("relu", 1), call("relu", 5), call("tanh", 1)])
        assert [seen.status for seen in ahead] == ["ok", "crashed"]


def test_a_run_blames_no_later_op(cli, env, tmp_path):
    _, stored = run(cli, tmp_path, "run", "--op", "relu", "--op", "tanh", "--jobs", 1, **env)
    majors = [finding for finding in stored["findings"] if finding["severity"] == "major"]
    assert [(finding["op"], finding["cause"]) for finding in majors] == [("relu", "crash")]
    assert ids.decode(majors[0]["case"]).tensors["x"].size > 4
    (tanh,) = (tally for tally in stored["run"]["tallies"] if tally["op"] == "tanh")
    assert (tanh["failed"], tanh["agreed"] >= 12) == (0, True)


def test_a_new_worker_is_tried_for_want_of_memory_unless_one_has_failed_on_so_large_a_call(env):
    with Worker("brittle", "eager", env=env | {"BRITTLE_ROOM": "10", "BRITTLE_LEAK": "1"}) as worker:
        seen = worker.observe(call("tanh", 11))
        assert (seen.status, seen.message) == STARVED
        assert worker.observe(call("tanh", 6)).status == "ok"
        pid = worker.pid
        assert (worker.observe(call("tanh", 12)).status, worker.pid) == ("unsupported", pid)
        assert (worker.observe(call("tanh", 6)).status, worker.pid != pid, worker.flukes) == ("ok", True, [])


def test_a_death_for_want_of_memory_is_no_crash(env, tmp_path, monkeypatch):
    (counter := tmp_path / "vmstat").write_text("oom_kill 3\n")
    monkeypatch.setattr(watchdog, "VMSTAT", counter)
    with Worker("brittle", "eager", env=env | {"BRITTLE_VMSTAT": str(counter)}) as worker:
        endings = [worker.observe(call("silu", size)) for size in (1, 2, 3)]
    assert [(seen.status, seen.message) for seen in endings] == [
        STARVED,
        STARVED,
        ("crashed", "the worker died of SIGKILL"),
    ]


def test_a_smaller_machine_has_no_finding_and_no_regression(cli, env, tmp_path):
    run(cli, tmp_path, "large", "--op", "tanh", **env)
    arguments = ("--op", "tanh", "--baseline", "large", "--fail-on", "minor")
    done, stored = run(cli, tmp_path, "small", *arguments, BRITTLE_ROOM="3", **env)
    assert (done.returncode, stored["findings"]) == (0, []), done.stdout + done.stderr
    assert "ran out of memory in calls of brittle.tanh" in done.stdout
    assert [tally["reasons"] for tally in stored["run"]["tallies"]] == [[STARVED[1]]]
