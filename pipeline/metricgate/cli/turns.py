"""Runs configs in turn. The runs of small ones share a commit, which costs as much as they do."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from polars.exceptions import PanicException

from metricgate.core.job import Job
from metricgate.core.tables import Run
from metricgate.sources.locations.paths import literal
from metricgate.store import Store, open_store
from metricgate.system import interrupts, machine

# Together they keep a verdict from waiting more than a few seconds for those after it.
MOST_HELD = 10
SMALL_BYTES = 2_000_000

T = TypeVar("T")
Tell = Callable[[Run], None]
Outcome = Run | Exception | PanicException


@dataclass(frozen=True)
class _Held:
    job: Job
    store: Store
    run: Run
    tell: Tell
    telling: ExitStack  # which hears of an error too


def in_turn(
    loads: Sequence[Callable[[], Job]],
    run: Callable[[Job, Store], Run],
    telling: Callable[[Job, Store], AbstractContextManager[Tell]],
    may_share: bool,
) -> Iterator[Outcome]:
    """Each config's stored run or its error, in order. No run is told of before it is stored."""
    opened = cache(open_store)  # a store remembers its runs from one config to the next

    def start(job: Job, is_held: bool) -> Run | _Held:
        store = opened(job.store)
        with ExitStack() as stack:
            tell = stack.enter_context(telling(job, store))
            with store.holding_back() if is_held else nullcontext():
                result = run(job, store)
            if is_held:
                return _Held(job, store, result, tell, stack.pop_all())
            tell(result)
        return result

    held: list[_Held] = []
    for load in loads:
        job = _attempt(load)
        is_held = may_share and len(loads) > 1 and isinstance(job, Job) and _is_small(job)
        if not (isinstance(job, Job) and is_held and _may_join(job, held)):
            yield from _commit(held)
        outcome = _attempt(partial(start, job, is_held)) if isinstance(job, Job) else job
        if isinstance(outcome, _Held):
            held.append(outcome)
        else:
            yield from _commit(held)
            yield outcome
    yield from _commit(held)


def _attempt(work: Callable[[], T]) -> T | Exception | PanicException:
    try:
        return work()
    except (Exception, PanicException) as error:  # the other configs still get their run
        interrupts.check()
        return error


def _is_small(job: Job) -> bool:
    """Only of a local file is that known before it is read."""
    with suppress(OSError, ValueError):
        files = [literal(each.path) if each.path else "" for each in job.datasets.values()]
        return all(map(os.path.isfile, files)) and sum(map(os.path.getsize, files)) <= SMALL_BYTES
    return False


def _may_join(job: Job, held: Sequence[_Held]) -> bool:
    """A run must find the earlier ones of its name in the store."""
    is_apart = all(each.job.store == job.store and each.job.name != job.name for each in held)
    return is_apart and len(held) < MOST_HELD


def _commit(held: list[_Held]) -> list[Outcome]:
    def append() -> list[Run]:
        with interrupts.watched(), machine.faults():
            return group[0].store.append_all([each.run for each in group])

    def finish(each: _Held, position: int) -> Run:
        with each.telling, each.job.secrets.hidden():
            if isinstance(stored, BaseException):
                raise stored
            each.tell(stored[position])
            return stored[position]

    group, held[:] = list(held), []
    stored = _attempt(append) if group else []
    return [_attempt(partial(finish, each, position)) for position, each in enumerate(group)]
