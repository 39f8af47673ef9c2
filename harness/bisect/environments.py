"""A virtual environment for each release, which is kept in the user's cache folder."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import portalocker
from packaging.utils import canonicalize_name

from layerdiff.errors import Missing
from layerdiff.targets.user_cache import user_cache

from .installer import Pip, output_of

FOLDER = "releases-1"
_COMPLETE = "complete"  # a file that is written last
_ABOUT = "import json, sys; print(json.dumps([sys.base_prefix, sys.version, sys.path[1:]]))"


@dataclass(frozen=True)
class ReleaseEnvironment:
    folder: Path

    @property
    def python(self) -> str:
        return str(self.folder / "bin" / "python")

    @property
    def packages(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def versions(self) -> dict[str, str]:
        found = importlib.metadata.distributions(path=[str(self.packages)])
        return {canonicalize_name(one.name): one.version for one in found}


class EnvironmentCache:
    """Several processes may share one. An installation that was cut short is made again."""

    def __init__(self, root: Path, pip: Pip, *, inherit: bool) -> None:
        """With `inherit`, what an environment lacks comes from pip's interpreter: a plug-in needs layerdiff."""
        self.root, self._pip = root, pip
        *interpreter, path = json.loads(output_of(pip.python, "-c", _ABOUT).splitlines()[-1])
        self._inherited: list[str] = path if inherit else []
        self._setting = interpreter, self._inherited, pip.sources()

    def get(self, name: str, requirements: Sequence[str], announce: Callable[[str], None]) -> ReleaseEnvironment:
        """Raises CommandFailed if they cannot be installed, and then leaves nothing of them behind."""
        key = hashlib.sha256(json.dumps([self._setting, sorted(requirements)]).encode()).hexdigest()[:12]
        environment = ReleaseEnvironment(self.root / f"{name}-{key}")
        with (self.root / f"{name}-{key}.lock").open("a") as lock:
            try:
                portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
            except portalocker.AlreadyLocked:
                announce(f"waiting for another process, which is installing {requirements[0]}")
                portalocker.lock(lock, portalocker.LOCK_EX)
            if not (environment.folder / _COMPLETE).exists():
                announce(f"installing {' '.join(requirements)}")
                shutil.rmtree(environment.folder, ignore_errors=True)
                try:
                    self._make(environment, requirements, lock.fileno())
                except BaseException:
                    shutil.rmtree(environment.folder, ignore_errors=True)
                    raise
        return environment

    def _make(self, environment: ReleaseEnvironment, requirements: Sequence[str], lock: int) -> None:
        output_of(self._pip.python, "-m", "venv", "--without-pip", str(environment.folder), pass_fds=[lock])
        with tempfile.TemporaryDirectory(dir=environment.folder, ignore_cleanup_errors=True) as scratch:
            self._pip.install(requirements, environment.packages, Path(scratch), lock)
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in self._inherited)
        (environment.packages / "inherited.pth").write_text("".join(lines))
        (environment.folder / _COMPLETE).touch()


@contextmanager
def releases_folder() -> Iterator[Path]:
    """A temporary one, if the user has turned the cache off."""
    if (cache := user_cache()) is None:
        with tempfile.TemporaryDirectory(prefix="layerdiff-") as folder:
            yield Path(folder)
        return
    try:
        (cache / FOLDER).mkdir(mode=0o700, parents=True, exist_ok=True)  # what is in it will be run
        tempfile.TemporaryFile(dir=cache / FOLDER).close()
    except OSError as error:
        raise Missing(
            f"cannot write to {cache / FOLDER}: {error.strerror}. Set LAYERDIFF_CACHE to another folder."
        ) from None
    yield cache / FOLDER
