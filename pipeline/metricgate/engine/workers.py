"""Workers that are this process's threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from operator import getitem
from typing import Any, TypeVar

import polars as pl

from metricgate.core.work import Pending, Workers
from metricgate.system import progress

T = TypeVar("T")

# More threads would mostly wait for Python's interpreter lock, each holding a batch.
_MOST_THREADS = 8


@dataclass(frozen=True)
class Threads:
    pool: ThreadPoolExecutor
    count: int

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]:
        # Tasks start in order, so one never waits for another that has no thread.
        return self.pool.submit(
            lambda: task(
                *(each.result() if isinstance(each, Future) else each for each in arguments)
            )
        )

    def gather(self, pending: Sequence[Pending[T]]) -> list[T]:
        return [each.result() for each in pending]

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        found: Future[Any] = Future()
        found.set_result(getitem(pending.result(), key))
        return found


@contextmanager
def threads() -> Iterator[Threads]:
    count = min(pl.thread_pool_size(), _MOST_THREADS)
    pool = ThreadPoolExecutor(count)
    try:
        yield Threads(pool, count)
    finally:
        pool.shutdown(cancel_futures=True)


def gathered_in_turn(text: str, pending: Sequence[Pending[T]], workers: Workers) -> list[T]:
    """The results of tasks of about one size, whose ending shows as progress."""
    waited = progress.each(text, pending) if len(pending) > 1 else pending
    return [workers.gather([each])[0] for each in waited]
