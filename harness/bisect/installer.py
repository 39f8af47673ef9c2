"""pip, as the user has set it up."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import VERSION_PATTERN, Version

from layerdiff.adapters.failure import shorten
from layerdiff.errors import Missing


class CommandFailed(Missing):
    """The message is the command's own reason."""


def output_of(*command: str, **options: Any) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False, **options
        )
    except OSError as error:
        raise CommandFailed(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        # pip's first error is often a list of all the versions that there are.
        errors = re.findall(r"^ERROR: (?!Ignored the|Could not find a version)(.*)", done.stderr, re.MULTILINE)
        reasons = errors or done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
        raise CommandFailed(shorten(reasons[0]))
    return str(done.stdout)


@dataclass(frozen=True)
class Pip:
    python: str

    def releases(self, package: str, *, early: bool) -> list[Version]:
        """Those that this interpreter could install. `early` adds pre-releases."""
        try:
            listing = self._run("index", "versions", *(["--pre"] if early else []), package)
        except CommandFailed as error:
            raise Missing(f"pip cannot list the releases of {package}: {error}") from None
        texts = "".join(re.findall(r"^Available versions: (.*)", listing, re.MULTILINE)).split(", ")
        return [Version(text) for text in texts if re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE)]

    def sources(self) -> list[str]:
        """The settings that decide which files a requirement leads to."""
        return re.findall(
            r"^.*\.(?:[\w-]*index[\w-]*|find-links|constraint)=.*", self._run("config", "list"), re.MULTILINE
        )

    def install(self, requirements: Sequence[str], folder: Path, scratch: Path, lock: int) -> None:
        """pip holds the `lock` too, since it outlives a layerdiff that is killed."""
        flags = "--target", str(folder), "--no-user", "--no-input", "--no-compile", "--prefer-binary"
        self._run("install", *flags, *requirements, env={**os.environ, "TMPDIR": str(scratch)}, pass_fds=[lock])

    def _run(self, *arguments: str, **options: Any) -> str:
        return output_of(self.python, "-m", "pip", *arguments, **options)
