"""pytest options for `check` and `assert_matches`. It loads in every pytest run, so it imports nothing heavy."""

from __future__ import annotations

import argparse
import math
import os
from typing import TYPE_CHECKING

from layerdiff import defaults
from layerdiff.checking import crash_watch

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("layerdiff")
    group.addoption(
        "--layerdiff-seed", type=int, default=0, metavar="N", help="the seed of checks that name none (default: 0)"
    )
    group.addoption(
        "--layerdiff-effort",
        type=_effort,
        default=1.0,
        metavar="X",
        help="multiply each check's number of cases by X (default: 1)",
    )


def pytest_configure(config: pytest.Config) -> None:
    before = defaults.check_settings
    defaults.check_settings = defaults.CheckSettings(config.option.layerdiff_seed, config.option.layerdiff_effort)
    config.add_cleanup(lambda: setattr(defaults, "check_settings", before))
    # Capture is suspended now. What it takes in later is lost if the process dies.
    outer, terminal = crash_watch.terminal, os.dup(crash_watch.terminal)
    crash_watch.terminal = terminal
    config.add_cleanup(lambda: os.close(terminal))
    config.add_cleanup(lambda: setattr(crash_watch, "terminal", outer))


def _effort(text: str) -> float:
    try:
        effort = float(text)
    except ValueError:
        effort = math.nan
    if not 0 < effort < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, such as 0.2 or 10, not {text!r}")
    return effort
