"""A framework's complaint as one short line that is the same on every run and machine."""

from __future__ import annotations

import re
import traceback

LIMIT = 400

_NOISE = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"\x1b\[[0-9;]*[A-Za-z]", ""),  # terminal colours
        (r"^[IWEF]\d{4} [\d:. ]+|^\d{4}-\d\d-\d\d [\d:.]+ [IWEF] ", ""),  # the time and thread of a log line
        (r"\{\{(function_node|node) [^}]*\}\}", ""),
        (r"(?<![\w.)\]])(/[\w.+@~-]+)+/(?=[\w.+@~-]+\.\w)", ""),  # the folders of a file's path
        (r"\b[a-z0-9]{40,}\.", ""),  # the hash in the name of a generated kernel
        (r"\b0x[0-9a-fA-F]{6,}", "0x"),
    )
]
# What follows these is advice, a stack or a dump of the arguments.
_APPENDIX = re.compile(
    r"Arguments received by|Call arguments received|Exception raised from|The error occurred while tracing"
    r"|All kernels registered|See https?://|-{10,}|CUDA kernel errors might be|Search for `cuda"
)
# The errors after which CUDA fails every later call of the process, in its runtime's words and by its driver's names.
UNUSABLE = re.compile(
    r"an illegal (memory access|instruction) was encountered|device-side assert triggered|unspecified launch failure"
    r"|the launch timed out and was terminated|uncorrectable (ECC|NVLink) error"
    r"|operation not supported on global/shared address space"
    r"|(CUDA|HIP)( error|\]): (misaligned address|hardware stack error|invalid program counter)"
    r"|(?i:(cuda|hip)_?error_?(illegal_?(address|instruction)|misaligned_?address|assert\b|launch_?(fail|timeout)"
    r"|hardware_?stack|invalid_?(pc|address_?space)|ecc_?uncorrectable))"
)
# Not "resource exhausted" alone: a kernel that asks for more shared memory than any block has is at fault.
OUT_OF_MEMORY = re.compile(
    r"\b(_Array|OutOf)?MemoryError|[Oo]ut of (GPU |device |host )?memory(?! bounds)|OUT_OF_MEMORY|OOM when allocating"
    r"|(can't|[Cc]annot) allocate memory|not enough memory|std::bad_alloc|_STATUS_ALLOC_FAILED|_ALLOCATION_FAILED"
    r"|Failed to allocate (request for|\d)|malloc\] (Unable|Attempting) to allocate"
)


def describe(error: BaseException) -> str:
    """`ExceptionType: first useful text`."""
    text = _APPENDIX.split(str(error), maxsplit=1)[0]
    line = shorten(f"{type(error).__name__}: {scrub(text)}".removesuffix(": "))
    # These words decide what becomes of the process, and may lie far down, or in the exception that this one wraps.
    whole = "\n".join(traceback.format_exception_only(error.__cause__) if error.__cause__ else ()) + str(error)
    for sign in (UNUSABLE, OUT_OF_MEMORY):
        if not sign.search(line) and (found := sign.search(whole)):
            return f"{line[: LIMIT - len(found[0]) - 3]} ({found[0]})"
    return line


def scrub(text: str) -> str:
    """One line, without colours, times, folders or addresses."""
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def shorten(text: str) -> str:
    """At most LIMIT characters, from the start."""
    return text if len(text) <= LIMIT else text[: LIMIT - 3] + "..."
