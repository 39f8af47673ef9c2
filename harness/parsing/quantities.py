"""Times, sizes, shards and numbers of cases, as users type them."""

from __future__ import annotations

import re

from layerdiff.errors import UsageError

MAX_CASES = 10_000_000  # for one op, where so many already take hours
_UNITS = {"h": 3600, "m": 60, "s": 1}
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_PART = re.compile(_NUMBER + r"\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")


def seconds(text: str, flag: str = "--budget") -> float:
    """Such as 90s, 10m, 1.5h or 1h30m. A bare number is seconds."""
    spelt = text.strip().lower()
    if spelt.replace(".", "", 1).isdecimal():
        spelt += "s"
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(spelt))
    if _PART.sub("", spelt) or not 0 < total < 1e9:
        raise UsageError(f"{flag} must be a time such as 90s, 10m or 1h30m, not {text[:40]!r}")
    return total


def size(text: str, flag: str) -> int:
    """Bytes, from such as 800M, 4G or 1.5GiB. The units are powers of 1,024."""
    found = re.fullmatch(_NUMBER + r"\s*([mgt])(?:i?b)?", text.strip().lower())
    total = float(found[1]) * 1024 ** ("mgt".index(found[2]) + 2) if found else 0
    if not 1 <= total < 1e18:
        raise UsageError(f"{flag} must be a size such as 800M or 4G, not {text[:40]!r}")
    return round(total)


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})\s*/\s*(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard must be I/N with I from 1 to N, such as 1/4, not {text[:40]!r}")
    return int(found[1]), int(found[2])
