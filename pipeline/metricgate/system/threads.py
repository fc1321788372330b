"""Workers that are this process's threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any, TypeVar

import polars as pl

from metricgate.core.work import Done, Pending, serve_until
from metricgate.system import interrupts, progress

T = TypeVar("T")

# More threads would mostly wait for Python's interpreter lock, each holding a batch.
_MOST_THREADS = 8


@dataclass(frozen=True)
class Threads:
    """Without a pool, each task is done at once by the thread that submits it."""

    pool: ThreadPoolExecutor | None = None
    count: int = 1
    share_memory = True

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]:
        # Tasks start in order, so one never waits for another that has no thread.
        def run() -> T:
            return task(*(x.result() if isinstance(x, Future | Done) else x for x in arguments))

        return self.pool.submit(run) if self.pool else Done(run())

    def gather(self, pending: Sequence[Pending[T]], text: str = "") -> list[T]:
        return [_awaited(each) for each in in_turn(pending, text)]

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        return Done(_awaited(pending)[key])

    def exchange(self, held: Sequence[Pending[Sequence[T]]], count: int) -> list[Pending[list[T]]]:
        shares = self.gather(held)
        return [Done([each[band] for each in shares]) for band in range(count)]


def cores() -> int:
    """Polars counts those that the process's affinity and its container's quota allow."""
    return pl.thread_pool_size()


@contextmanager
def threads() -> Iterator[Threads]:
    count, ended = min(cores(), _MOST_THREADS), Event()
    pool = ThreadPoolExecutor(count, initializer=serve_until, initargs=(ended,))
    try:
        yield Threads(pool, count)
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)


def in_turn(pending: Sequence[T], text: str) -> Iterator[T]:
    return progress.each(text, pending) if text and len(pending) > 1 else iter(pending)


def _awaited(pending: Pending[T]) -> T:
    return interrupts.awaited(pending) if isinstance(pending, Future) else pending.result()
