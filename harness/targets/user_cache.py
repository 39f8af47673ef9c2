"""The user's cache folder."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

from layerdiff.adapters.worker.cache_folder import VARIABLE


def user_cache() -> Path | None:
    """None if the user has turned it off."""
    chosen = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("layerdiff")
    return None if chosen.lower() == "off" else Path(chosen).expanduser().absolute()
