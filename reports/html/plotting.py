"""plotly.js, as the installed plotly package ships it. The package itself is never imported."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from .embedding import digest, packed


@dataclass(frozen=True)
class Library:
    packed: str
    digest: str
    licence: str


@cache
def library() -> Library:
    plotly = metadata.distribution("plotly")
    script = Path(str(plotly.locate_file("plotly/package_data/plotly.min.js"))).read_text(encoding="utf-8")
    banner = script.partition("*/")[0].replace("* ", "").strip("/*\n")
    terms = plotly.read_text("licenses/LICENSE.txt") or plotly.read_text("LICENSE.txt") or ""
    # Every run pays for this, and the usual level takes nearly twice as long to save 4%.
    return Library(packed(script, level=4), digest(script), f"{banner}\n\n{terms}")
