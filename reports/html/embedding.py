"""Data and scripts as they stand inside the page."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from layerdiff.reports.model.text import printable


def as_json(value: Any) -> str:
    """Safe inside a script element, which only a `<` can end."""
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def packed(text: str, level: int = 6) -> str:
    return base64.b64encode(gzip.compress(text.encode(), level, mtime=0)).decode()


def digest(script: str) -> str:
    """By which a Content-Security-Policy names a script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isprintable() else printable(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):  # as the script's Number() reads them
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, int | None):
        return value
    assert isinstance(value, Mapping)
    return {_plain(key): _plain(item) for key, item in value.items()}
