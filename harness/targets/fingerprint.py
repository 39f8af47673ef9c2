"""A target's build: a fingerprint of the code that computes in it, and of the settings under which it does."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from layerdiff.adapters.call import Greeting
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.adapters.worker.loaded_code import framework_code
from layerdiff.reports.model.run import TargetRecord

from .choice import has_own_packages
from .content import content_digest

CPU_INFO = Path("/proc/cpuinfo")
# These count by the code that they lead to, which may be in another folder on the next machine.
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
# Those by which oneDNN, MKL, ATen and XLA choose their kernels, on x86 and on Arm.
_EXTENSIONS = """
    avx avx2 fma f16c avx_vnni avx_ne_convert avx512f avx512bw avx512_vnni avx512_bf16 avx512_fp16 amx_bf16 amx_fp16
    asimd asimdhp bf16 sve sve2 sme
"""


def fingerprint(record: TargetRecord, greeting: Greeting, environment: Mapping[str, str]) -> str:
    """Empty if it cannot be told. `environment` is the one that the worker was started in."""
    if not greeting.code:
        return ""
    try:
        code = {name: _digests(map(Path, places)) for name, places in greeting.code.items()}
        libraries = _digests(_libraries(record, environment))
    except OSError:
        return ""
    prefixes = tuple(word for word in greeting.words if word.endswith("_") and word[0] != "_")
    named = {name: value for name, value in environment.items() if name in greeting.words or name.startswith(prefixes)}
    variables = {name: value for name, value in {**named, **record.env}.items() if name not in _SEARCH_PATHS}
    way = record.adapter, record.device, record.mode
    facts = json.dumps([way, greeting.versions, greeting.switches, variables, code, libraries], sort_keys=True)
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


def read_ahead(records: Sequence[TargetRecord]) -> None:
    """While the workers import their frameworks, read those that this interpreter can find by itself."""

    def read() -> None:
        for record in (record for record in records if not has_own_packages(record)):
            with suppress(OSError, ValueError):  # the fingerprint will meet it too, if it matters
                for places in framework_code(ADAPTERS[record.adapter], record.device).values():
                    _digests(map(Path, places))

    threading.Thread(target=read, daemon=True).start()


def instruction_set() -> str:
    """This machine's architecture, and on Linux the extensions that decide which kernels run."""
    flags = []
    with suppress(OSError):
        flags = "".join(re.findall(r"^(?:flags|Features)\s*:(.*)", CPU_INFO.read_text(), re.MULTILINE)[:1]).split()
    return " ".join([platform.machine(), *(name for name in _EXTENSIONS.split() if name in flags)])


def _digests(places: Iterable[Path]) -> list[str]:
    return sorted(set(map(content_digest, places)))


def _libraries(record: TargetRecord, environment: Mapping[str, str]) -> list[Path]:
    """The shared libraries that are put ahead of the framework's own."""
    folders = filter(None, record.env.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    offered = [path for folder in folders for path in Path(folder).glob("*.so*") if path.is_file()]
    return [*offered, *map(Path, re.findall(r"[^:\s]+", environment.get("LD_PRELOAD", "")))]
