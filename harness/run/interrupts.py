"""Whether Ctrl-C ends what is going on. SIGTERM does the same, so that a cancelled CI job keeps its findings too."""

import signal
from typing import Any


def heed() -> None:
    _handle(signal.default_int_handler)


def ignore() -> None:
    _handle(lambda *_: None)  # child processes would inherit SIG_IGN


def _handle(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
