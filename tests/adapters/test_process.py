"""Real workers, really crashed and hung."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

from layerdiff.adapters.call import Call, Calls, Tensor
from layerdiff.adapters.client.child_process import ChildProcess, Lost
from layerdiff.adapters.client.worker import Closed, StartError, Worker
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, routes
from layerdiff.adapters.worker.series import UNLIKE

X = Tensor(np.array([-1, 2], np.float32), "float32")
RELU = Call("relu", "mlx.nn.relu", {"x": X}, {}, ("x",), (X,))
DEADLY_RELU = """
import os, signal, mlx.core as mx, mlx.nn
def relu(x):
    if x.size > 2:
        os.kill(os.getpid(), signal.SIGSTOP)
    deadly = mx.custom_function(lambda x: mx.maximum(x, 0))
    deadly.vjp(lambda *_: os.kill(os.getpid(), signal.SIGSEGV))
    return deadly(x)
mlx.nn.relu = relu
"""
DEADLY_TORCH_RELU = """
import os, signal, torch
def relu(x):
    y = torch.relu(x)
    if y.requires_grad:
        y.register_hook(lambda _: os.kill(os.getpid(), signal.SIGSEGV))
    return y
torch.nn.functional.relu = relu
"""

needs_mlx = pytest.mark.skipif(not installed(ADAPTERS["mlx"]), reason="needs mlx, which starts fastest")


def gone(pid, seconds=10):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("adapter", [a for a in ADAPTERS.values() if a.language == "python"], ids=lambda a: a.name)
def test_a_worker_answers_quietly_and_leaves(adapter, capfd, tmp_path, monkeypatch):
    if not installed(adapter):
        pytest.skip(f"needs {adapter.name}")
    (tmp_path / f"{adapter.engine}.py").write_text("raise ImportError('the working directory is on the path')")
    monkeypatch.chdir(tmp_path)
    with Worker(adapter.name, adapter.modes[0], env={"KERAS_BACKEND": "none"}) as worker:
        assert {module.partition(".")[0] for module in adapter.modules} <= set(worker.start().versions)
        seen = worker.observe(replace(RELU, api=routes(adapter.name)["relu"][0]))
        if adapter.capabilities[adapter.modes[0]].gradients:
            assert seen.gradients["x"].values.tolist() == [0, 2]
        assert seen.outputs[0].values.tolist() == np.maximum(RELU.tensors["x"].values, 0).tolist()
        assert worker.observe(replace(RELU, api="unknown")).status == "unsupported"
        pid = worker.pid
        assert os.getsid(pid) == pid
    assert not psutil.pid_exists(pid)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not installed(ADAPTERS["torch"]), reason="needs torch")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
def test_crashes_cost_one_further_import_and_leave_no_process(tmp_path):
    counting = f"open({str(tmp_path / 'imports')!r}, 'a').write('x')"
    (tmp_path / "sitecustomize.py").write_text(f"{counting}\n{DEADLY_TORCH_RELU}")
    # Start-up code imports torch before the worker can ask for one thread, and a process with more is never forked.
    env = {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with Worker("torch", "eager", env=env) as worker:
        for _ in range(3):
            seen = worker.observe(replace(RELU, api="torch.nn.functional.relu"))
            assert (seen.status, seen.stage, seen.outputs[0].values.tolist()) == ("crashed", "gradient", [0, 2])
            assert "SIGSEGV" in seen.message
        pids = worker.pid, psutil.Process(worker.pid).ppid()
        assert os.getpid() not in pids
    assert (tmp_path / "imports").read_text() == "xx"
    assert all(map(gone, pids))


@needs_mlx
def test_a_crash_and_a_hang_are_observations(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DEADLY_RELU)
    with Worker("mlx", "eager", timeout=2, env={"PYTHONPATH": str(tmp_path)}) as worker:
        worker.start()
        crashed = worker.pid
        seen = worker.observe(RELU)
        assert (seen.status, seen.stage, seen.message) == ("crashed", "gradient", "the worker died of SIGSEGV")
        assert seen.outputs[0].values.tolist() == [0, 2]

        hung = worker.pid
        larger_than_a_pipe = Tensor(np.zeros(1 << 20, np.float32), "float32")
        seen = worker.observe(Call(RELU.op, RELU.api, {"x": larger_than_a_pipe}, {}))
        assert (seen.status, seen.stage, seen.message) == ("hung", "forward", "no answer within 2 s")

        assert worker.observe(replace(RELU, differentiate=())).status == "ok"
        assert not psutil.pid_exists(crashed)
        assert not psutil.pid_exists(hung)
        assert worker.flukes == []


def test_a_long_native_stack_does_not_crowd_out_the_reason():
    dump = "print('Check failed: rows > 0', *['    @     0x7f00 frame()'] * 300, sep='\\n', file=sys.stderr)"
    process = ChildProcess([sys.executable, "-c", f"import sys; {dump}; sys.exit(1)"], os.environ, 2**30, 0.5)
    with pytest.raises(Lost) as lost:
        process.exchange(None, 30)
    process.release()
    assert lost.value.log == "Check failed: rows > 0"


@needs_mlx
def test_a_death_that_does_not_come_again_is_no_observation():
    with Worker("mlx", "eager", timeout=2) as worker:
        worker.start()
        for ending in (signal.SIGKILL, signal.SIGSTOP):
            os.kill(worker.pid, ending)
            seen = worker.observe(replace(RELU, infer=True))  # the inference, of which mlx has none, gets no blame
            assert (seen.status, seen.gradients["x"].values.tolist(), seen.inferences) == ("ok", [0, 2], ())
        reasons = ("the worker died of SIGKILL", "no answer within 2 s")
        assert worker.flukes == [f"{reason} during a call of {RELU.api}" for reason in reasons]


@needs_mlx
def test_calls_sent_ahead_are_answered_in_order_until_the_process_dies():
    sizes = [3, 5000, 2, 1 << 20, *range(1, 200)]  # more than a pipe holds, in one call and in many
    calls = [Call(RELU.op, RELU.api, {"x": Tensor(np.ones(size, np.float32), "float32")}, {}) for size in sizes]
    with Worker("mlx", "eager") as worker:
        assert [seen.outputs[0].values.size for seen in worker.observe_ahead(calls)] == sizes
        os.kill(worker.pid, signal.SIGSEGV)
        assert [seen.status for seen in worker.observe_ahead(calls)] == ["ok"]


@needs_mlx
def test_many_calls_are_answered_as_one_unless_they_end_differently():
    def rows(api, op, **tensors):
        return Calls((Call(op, api, tensors, {}),), (2,))

    relus = rows(RELU.api, "relu", x=Tensor(np.array([[-1, 2], [3, -4]], np.float32), "float32", "sliced"))
    other_shape = rows(RELU.api, "relu", x=Tensor(np.ones((2, 3), np.float32), "float32"))
    with Worker("mlx", "eager") as worker:
        assert worker.observe_all(relus).outputs[0].values.tolist() == [[0, 2], [3, 0]]
        assert worker.observe_all(Calls((*relus.runs, *other_shape.runs), (2, 2))) == UNLIKE
        os.kill(worker.pid, signal.SIGSEGV)
        assert worker.observe_all(relus) == UNLIKE


@needs_mlx
def test_close_ends_a_call_that_is_waiting():
    with Worker("mlx", "eager") as worker, ThreadPoolExecutor(1) as pool:
        worker.start()
        pid = worker.pid
        os.kill(pid, signal.SIGSTOP)
        waiting = pool.submit(worker.observe, RELU)
        time.sleep(0.2)
        worker.close()
        assert isinstance(waiting.exception(timeout=5), Closed)
        with pytest.raises(Closed):
            worker.observe(RELU)
        assert worker.pid is None
        assert not psutil.pid_exists(pid)


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    (tmp_path / "torch.py").write_text("import time; time.sleep(600)")  # an import that hangs
    program = f"""
import os, threading, time
from layerdiff.adapters.client.worker import Worker
worker = Worker("torch", "eager", env={{"PYTHONPATH": {str(tmp_path)!r}}})
threading.Thread(target=worker.start).start()
while worker.pid is None:
    time.sleep(0.01)
print(worker.pid, flush=True)
time.sleep(1)
os._exit(0)
"""
    assert gone(int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout))


def test_a_start_error_says_why(tmp_path):
    (tmp_path / "torch.py").write_text("print('noise'); raise ImportError('a broken install')")
    with pytest.raises(StartError, match="ImportError: a broken install"):
        Worker("torch", "eager", env={"PYTHONPATH": str(tmp_path)}).start()
    with pytest.raises(StartError, match=r"cannot run .*missing"):
        Worker("torch", "eager", python=str(tmp_path / "missing")).observe(RELU)
