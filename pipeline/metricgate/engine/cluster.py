"""Workers on Dask distributed. They run the same tasks as this process's threads do."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from operator import getitem
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from unittest.mock import patch

from metricgate import __version__
from metricgate.core.errors import ConfigError, MetricgateError, StoreError
from metricgate.core.work import Pending
from metricgate.engine import worker_process
from metricgate.engine.exchange import exchange, unmoved
from metricgate.system import interrupts
from metricgate.system.threads import cores, in_turn

T = TypeVar("T")

_SECONDS_TO_WAIT = 20

_LOCAL_SETTINGS = {
    # With Dask's 64 kB, the C library gets fresh pages from the system for every array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # These serve the dashboard, and take the interpreter from the task up to 100 times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@dataclass(frozen=True)
class Cluster:
    client: Any
    count: int
    places: list[str]  # a worker's address for each of its threads, as they come and go
    share_memory = False

    def submit(self, task: Callable[..., T], *arguments: object) -> Pending[T]:
        pending: Pending[T] = self.client.submit(task, *arguments, pure=False)
        return pending

    def gather(self, pending: Sequence[Pending[T]], text: str = "") -> list[T]:
        futures: list[Any] = list(pending)

        def wait() -> list[T]:
            for future in in_turn(futures, text):  # in order, to raise the earliest part's error
                if future.exception():
                    future.result()
            return list(self.client.gather(futures))

        return interrupts.waiting_for(wait)

    def item(self, pending: Pending[Any], key: object) -> Pending[Any]:
        found: Pending[Any] = self.client.submit(getitem, pending, key, key=unmoved())
        return found

    def exchange(self, held: Sequence[Pending[Sequence[T]]], count: int) -> list[Pending[list[T]]]:
        return exchange(self.client, self.places[:], held, count) if count else []


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler or, for "local", start one with a worker process for each core."""
    try:
        import distributed
    except ImportError:
        raise ConfigError("--cluster needs Dask: install metricgate's `cluster` extra.") from None

    with ExitStack() as stack:
        target = stack.enter_context(local_cluster(cores())) if address == "local" else address
        try:
            client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                target, timeout=_SECONDS_TO_WAIT, set_as_default=False
            )
            stack.callback(_close, client)
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
        except ValueError as error:
            raise ConfigError(
                f'--cluster takes "local" or a scheduler\'s address: {error}'
            ) from None
        except OSError as error:
            raise StoreError(f"The cluster at {address} has no worker to reach: {error}") from None
        places = _places(client.nthreads()) or [address]
        stack.enter_context(_watched(client, address, places))
        for worker, version in client.run(worker_process.greet, on_error="return").items():
            if version != __version__ and not isinstance(version, OSError):  # or it has just gone
                raise ConfigError(f"The worker at {worker} needs metricgate {__version__} too.")
        yield Cluster(client, len(places), places)


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    import dask
    import distributed

    with (
        TemporaryDirectory() as scratch,
        # Dask's `env` comes too late where a worker starts by importing the caller's script.
        patch.dict(os.environ, POLARS_MAX_THREADS="1"),
        dask.config.set(_LOCAL_SETTINGS, temporary_directory=scratch),
        distributed.LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            preload=[worker_process.__name__],
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _watched(client: Any, address: str, places: list[str]) -> Iterator[None]:
    """Dask waits for a worker for ever. Cancelling all tasks ends every wait, wherever it is."""
    from distributed import Future, KilledWorker

    done, deserted = threading.Event(), threading.Event()

    def watch() -> None:
        last_seen = time.monotonic()
        while not deserted.is_set() and not done.wait(_SECONDS_TO_WAIT / 20):
            with suppress(Exception):  # the scheduler is gone too
                known = client.sync(
                    client.scheduler.identity, n_workers=-1, callback_timeout=_SECONDS_TO_WAIT
                )
                if able := {a: w["nthreads"] for a, w in known["workers"].items() if _can_work(w)}:
                    last_seen, places[:] = time.monotonic(), _places(able)
            if time.monotonic() - last_seen > _SECONDS_TO_WAIT:
                deserted.set()
        while not done.is_set():  # the run may still be submitting some
            with suppress(Exception):
                client.cancel([Future(key, client) for key in list(client.futures)])
            done.wait(0.2)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except MetricgateError:
        raise
    except KilledWorker as error:
        raise StoreError(
            f"The cluster at {address} lost each worker that ran one of the tasks. They may be out"
            " of memory: see their logs."
        ) from error
    except Exception as error:
        if deserted.is_set():
            raise StoreError(
                f"The cluster at {address} has had no worker for {_SECONDS_TO_WAIT} seconds. They"
                " or the scheduler are gone, or they have paused for lack of memory: see the logs."
            ) from error
        if isinstance(error, CancelledError) or client.status != "running":
            raise StoreError(f"The cluster at {address} gave up the run: {error}") from error
        raise
    finally:
        done.set()


def _places(threads: Mapping[str, int]) -> list[str]:
    """Neighbours are on different workers, so that even a few bands spread."""
    turns = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
    return [worker for _, worker in turns]


def _close(client: Any) -> None:
    with suppress(TimeoutError):  # a scheduler that does not answer changes no outcome
        client.close()


def _can_work(worker: Mapping[str, Any]) -> bool:
    """One that is short of memory pauses, and stays so unless a task that it still runs ends."""
    return bool(worker["status"] != "paused" or worker["metrics"]["task_counts"].get("executing"))
