"""What a run asks of whoever does its work: this process's threads, or a cluster."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")

PARTS_PER_WORKER = 4

_thread = threading.local()


class Pending(Protocol[T_co]):
    """The result of a task. Given to another task as an argument, it arrives as the value."""

    def result(self) -> T_co: ...


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def share_memory(self) -> bool:
        """Whether they are threads of this process."""

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]: ...

    def gather(self, pending: Sequence[Pending[T]], text: str = "") -> list[T]:
        """A signal ends the wait. With a text, the tasks show as progress while they end."""

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        """One item of a result, without fetching the rest."""

    def exchange(self, held: Sequence[Pending[Sequence[T]]], count: int) -> list[Pending[list[T]]]:
        """Each holder has a share for each of `count` bands. Each band gets its own, in order."""


@dataclass(frozen=True)
class Done(Generic[T]):
    value: T

    def result(self) -> T:
        return self.value


class AbandonedError(Exception):
    """Ends a task whose result nobody waits for."""


def serve_until(ended: threading.Event) -> None:
    _thread.ended = ended


def stop_if_abandoned() -> None:
    """A long task calls this between its steps, since a run cannot end before its threads do."""
    if (ended := getattr(_thread, "ended", None)) and ended.is_set():
        raise AbandonedError
