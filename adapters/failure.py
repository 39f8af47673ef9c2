"""A framework's complaint as one short line that is the same on every run and machine."""

from __future__ import annotations

import re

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
    r"|All kernels registered|See https?://|-{10,}"
)


def describe(error: BaseException) -> str:
    """`ExceptionType: first useful text`."""
    text = _APPENDIX.split(str(error), maxsplit=1)[0]
    return shorten(f"{type(error).__name__}: {scrub(text)}".removesuffix(": "))


def scrub(text: str) -> str:
    """One line, without colours, times, folders or addresses."""
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def shorten(text: str) -> str:
    """At most LIMIT characters, from the start."""
    return text if len(text) <= LIMIT else text[: LIMIT - 3] + "..."
