"""What was at hand when each witness was made, so that its exhibit need not judge the case again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .adapters.call import Observation
from .judge import Judge
from .reports.exhibit import Key
from .reports.finding import Witness
from .subject import Subject
from .verdict import Mismatch


@dataclass(frozen=True)
class Scene:
    subject: Subject
    judge: Judge
    seen: Observation
    mismatch: Mismatch
    witness: Witness


_SCENES: ContextVar[dict[Key, Scene] | None] = ContextVar("scenes", default=None)


@contextmanager
def collecting() -> Iterator[dict[Key, Scene]]:
    scenes: dict[Key, Scene] = {}
    token = _SCENES.set(scenes)
    try:
        yield scenes
    finally:
        _SCENES.reset(token)


def keep(scene: Scene) -> None:
    if (scenes := _SCENES.get()) is not None:
        subject, witness = scene.subject, scene.witness
        key = subject.target.name, subject.api, scene.mismatch.stage, witness.case, witness.measure.symptom
        scenes.setdefault(key, scene)
