"""What the process is working on, for a terminal to show. Unless one watches, nothing is kept."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

T = TypeVar("T")

_LEAST_SECONDS_OF_PACE = 1.0
_LEAST_JOBS_OF_PACE = 3


@dataclass(frozen=True)
class Step:
    text: str = ""
    share: float | None = None  # None where the whole is not known
    rows: int = 0
    at: float = 0.0  # when this was reported
    first: tuple[float, float] | None = None  # the time and share that its pace is measured from

    def seconds_left(self, now: float) -> float | None:
        """At the pace so far. None until there is one, and once it has proved wrong."""
        if self.share is None or self.first is None:
            return None
        took, gained = self.at - self.first[0], self.share - self.first[1]
        if took < _LEAST_SECONDS_OF_PACE or gained <= 0:
            return None
        left = (1 - self.share) * took / gained - (now - self.at)
        return left if left > 0 else None


@dataclass
class Work:
    parts: list[str] = field(default_factory=list)  # what the step is a part of, outermost first
    step: Step = Step()
    is_shown: bool = False  # short work never is


@dataclass
class Queue:
    """Jobs that are worked off in turn."""

    total: int
    begun: int = 0
    started: float = field(default_factory=time.monotonic)

    def step(self, now: float) -> Step:
        """Jobs differ in size, so the first few give no pace."""
        done = self.begun - 1
        first = (self.started, 0.0) if done >= _LEAST_JOBS_OF_PACE else None
        return Step("", done / self.total, 0, now, first)


_watched: list[Work] = []


@contextmanager
def watched() -> Iterator[Work]:
    _watched.append(work := Work())
    try:
        yield work
    finally:
        _watched.pop()


def is_shown() -> bool:
    """Whether a share is worth working out."""
    return any(work.is_shown for work in _watched)


def report(text: str, share: float | None = None, rows: int = 0) -> None:
    """Another text, or a share that falls back, starts a new step."""
    for work in _watched:
        last, now = work.step, time.monotonic()
        step = Step(text, share, rows, now)
        if share is not None:
            goes_on = last.text == text and last.share is not None and last.share <= share
            step = replace(step, first=last.first if goes_on else (now, share))
        work.step = step


@contextmanager
def within(part: str) -> Iterator[None]:
    for work in _watched:
        work.parts.append(part)
    try:
        yield
    finally:
        for work in _watched:
            work.parts.pop()


def each(text: str, items: Sequence[T]) -> Iterator[T]:
    """Items that each take about as long."""
    for done, item in enumerate(items):
        report(text, done / len(items))
        yield item


class Meter:
    """A step of a known amount, which several threads work off."""

    def __init__(self, text: str, total: int) -> None:
        self._text, self._total, self._done, self._lock = text, total, 0, threading.Lock()
        report(text, 0.0)

    def add(self, amount: int) -> None:
        with self._lock:
            self._done += amount
            report(self._text, min(self._done / max(self._total, 1), 1.0))
