"""A run's jobs on Dask distributed. Each Dask worker keeps a station for the run; Dask repeats a lost worker's jobs."""

from __future__ import annotations

import logging
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.config
import dask.utils
import distributed

from layerdiff.deadline import Stopped
from layerdiff.errors import Missing, UsageError
from layerdiff.reports.model.text import one_line
from layerdiff.reports.store.journal import JobRecord

from .station import Ready, Setup, Station, Task, misfit

GPU = "GPU"  # the resource that a worker with a GPU declares
SAME = ("layerdiff", "hypothesis")  # the packages whose versions decide what a seed draws
LOOK = 1.0  # seconds between two looks at the workers
LAST_WORDS = 10.0  # seconds for the jobs in flight to give what they have
IDLE = 300.0  # seconds without a job, after which a worker takes the run for killed and ends its targets


class DaskExecutor:
    stations = 0

    def __init__(self, setup: Setup, address: str, most: int | None) -> None:
        """`most` limits the jobs in flight, which otherwise fill the workers' threads."""
        self._setup, self._address, self._most = setup, address, most
        self._token, self._versions = uuid.uuid4().hex, {name: version(name) for name in SAME}
        devices = {setup.reference_device, *(record.device for record in setup.records)}
        self._resources = {GPU: 1} if devices != {"cpu"} else None
        self._patience = float(dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
        self._client: Any = None
        self._slots: dict[str, int] = {}  # of each worker that can take the jobs
        self._looked, self._manned = 0.0, 0.0
        self._flying: set[Future[Any]] = set()

    def start(self, patience: float | None = None) -> Ready:
        self._connect()
        self._manned = time.monotonic()
        self._look()
        while not self._slots:
            time.sleep(LOOK / 4)
            self._look()
        self._check_versions()
        starts = {worker: self._submit(_start, workers=[worker], allow_other_workers=True) for worker in self._slots}
        while wait(starts.values(), LOOK).not_done:
            self.capacity()
        readies = {}
        for worker, start in starts.items():
            try:
                readies[worker] = start.result()
            except Exception as error:
                raise Missing(f"the Dask worker {worker} could not start the run: {error!r}") from error
        best = max(readies, key=lambda worker: len(readies[worker].targets))
        for worker, ready in readies.items():
            if reason := misfit(ready, readies[best].targets):
                raise Missing(f"the Dask worker {worker} differs from {best}, and all must be alike: {reason}")
        agreed: Ready = readies[best]
        return agreed

    def capacity(self) -> int:
        if time.monotonic() - self._looked >= LOOK:
            self._look()
        return self._most or max(sum(self._slots.values()), 1)

    def has_room(self, place: tuple[str, str]) -> bool:
        return True

    def submit(self, task: Task) -> Future[JobRecord]:
        return self._submit(_work, task)

    def close(self) -> None:
        if self._client is None:
            return
        with suppress(Exception):  # the cluster may be gone, and that must not cost the results
            if self._client.status == "running" and self._slots:
                self._client.run(_end, self._token, workers=list(self._slots), on_error="ignore")
                wait(self._flying, LAST_WORDS)
        with suppress(Exception):
            self._client.close(timeout=2)

    def _connect(self) -> None:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs a lost scheduler as a traceback
        try:
            self._client = distributed.Client(self._address, timeout=self._patience, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"--scheduler must be an address such as tcp://HOST:8786, not {self._address[:80]!r}: {error}"
            ) from error
        except (OSError, RuntimeError) as error:
            raise Missing(f"cannot reach a Dask scheduler at {self._address}: {one_line(str(error))}") from error

    def _look(self) -> None:
        now = time.monotonic()
        self._require_scheduler()
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        slots = {address: self._slots_of(worker) for address, worker in workers.items()}
        self._slots, self._looked = {address: count for address, count in slots.items() if count}, now
        if self._slots:
            self._manned = now
        elif now - self._manned > self._patience:
            how = f"dask worker {self._address}" + (f" --resources {GPU}=1" if self._resources else "")
            which = f"worker that declares a {GPU} resource" if self._resources else "workers"
            raise Missing(f"the Dask scheduler has had no {which} for {self._patience:g} s. Start one with: {how}")

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise Missing(f"lost the Dask scheduler at {self._address}")

    def _slots_of(self, worker: dict[str, Any]) -> int:
        return int(min(worker["nthreads"], worker["resources"].get(GPU, 0)) if self._resources else worker["nthreads"])

    def _check_versions(self) -> None:
        """With a function of the standard library, which loads even where layerdiff does not."""
        for name, ours in self._versions.items():
            theirs = self._client.run(version, name, workers=list(self._slots), on_error="return")
            places = {f"worker {worker}": own for worker, own in theirs.items() if not isinstance(own, OSError)}
            if name == SAME[0]:  # the scheduler loads each job's function too
                try:
                    places["scheduler"] = self._client.run_on_scheduler(version, name)
                except ImportError as error:
                    places["scheduler"] = error
            for place, own in places.items():
                if own != ours:
                    has = f"{name} {own}" if isinstance(own, str) else f"no {name}"
                    raise Missing(f"the Dask {place} has {has}, and this run has {ours}. Install the same on all.")

    def _submit(self, function: Any, *arguments: Any, **where: Any) -> Future[Any]:
        self._require_scheduler()
        arguments = (self._token, self._versions, self._setup, *arguments)
        remote = self._client.submit(function, *arguments, pure=False, resources=self._resources, **where)
        future: Future[Any] = Future()
        threading.Thread(target=_relay, args=(remote, future), daemon=True).start()
        self._flying = {future, *(other for other in self._flying if not other.done())}
        return future


def _relay(remote: Any, future: Future[Any]) -> None:
    """Dask's own executor never ends a future whose result was lost and then failed."""
    try:
        future.set_result(remote.result())
    except CancelledError:
        future.cancel()
        future.set_running_or_notify_cancel()  # which wakes those who wait
    except Exception as error:
        future.set_exception(error)


# The rest runs in a Dask worker. Its targets end with it, as they do with any parent.

_lock = threading.Lock()
_stations: dict[str, Station] = {}
_users: Counter[str] = Counter()
_timers: dict[str, threading.Timer] = {}
_ended: set[str] = set()


def _start(token: str, versions: dict[str, str], setup: Setup) -> Ready:
    with _station(token, versions, setup) as station:
        return station.start()


def _work(token: str, versions: dict[str, str], setup: Setup, task: Task) -> JobRecord:
    with _station(token, versions, setup) as station:
        return station.work(task)


@contextmanager
def _station(token: str, versions: dict[str, str], setup: Setup) -> Iterator[Station]:
    worker = distributed.get_worker()
    for name, wanted in versions.items():  # a worker may have joined since the run began
        if version(name) != wanted:
            raise Missing(f"the Dask worker {worker.address} has {name} {version(name)}, not {wanted}")
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(Path(worker.local_directory, "hypothesis")))
    with _lock:
        if token in _ended:
            raise Stopped
        station = _stations.setdefault(token, Station(setup))
        _users[token] += 1
    try:
        yield station
    finally:
        with _lock:
            _users.subtract([token])
            if timer := _timers.get(token):
                timer.cancel()
            timer = _timers[token] = threading.Timer(IDLE, _end, [token, False])
            timer.daemon = True
            timer.start()


def _end(token: str, for_good: bool = True) -> None:
    with _lock:
        if for_good:
            _ended.add(token)
        elif _users[token]:
            return
        station = _stations.pop(token, None)
        _timers.pop(token, None)
    if station:
        station.close()
