"""Workers on Dask distributed. They run the same tasks as this process's threads do."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import getitem
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from metricgate import __version__
from metricgate.errors import ConfigError, StoreError
from metricgate.workers import Pending

T = TypeVar("T")

_SECONDS_TO_WAIT = 20


@dataclass(frozen=True)
class Cluster:
    client: Any
    count: int

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]:
        pending: Pending[T] = self.client.submit(task, *arguments, pure=False)
        return pending

    def gather(self, pending: Sequence[Pending[T]]) -> list[T]:
        return list(self.client.gather(list(pending)))

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        return self.submit(getitem, pending, key)


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler or, for "local", start one with a worker process for each core."""
    try:
        import distributed
    except ImportError:
        raise ConfigError("--cluster needs Dask: install metricgate's `cluster` extra.") from None

    with ExitStack() as stack:
        target: Any = address
        if address == "local":
            target = stack.enter_context(
                distributed.LocalCluster(  # type: ignore[no-untyped-call]
                    n_workers=os.cpu_count(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    env={"POLARS_MAX_THREADS": "1"},
                    local_directory=stack.enter_context(TemporaryDirectory()),
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                target, timeout=_SECONDS_TO_WAIT, set_as_default=False
            )
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
        except ValueError as error:
            raise ConfigError(
                f'--cluster takes "local" or a scheduler\'s address: {error}'
            ) from None
        except OSError as error:
            raise StoreError(f"The cluster at {address} has no worker to reach: {error}") from None
        for worker, version in client.run(_installed_version, on_error="return").items():
            if version != __version__:
                raise ConfigError(f"The worker at {worker} needs metricgate {__version__} too.")
        yield Cluster(client, sum(client.nthreads().values()))


def _installed_version() -> str:
    return __version__
