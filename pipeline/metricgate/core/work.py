"""What a run asks of whoever does its work: this process's threads, or a cluster."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class Pending(Protocol[T_co]):
    """The result of a task. Given to another task as an argument, it arrives as the value."""

    def result(self) -> T_co: ...


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]: ...

    def gather(self, pending: Sequence[Pending[T]]) -> list[T]: ...

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        """One item of a result, without fetching the rest."""
