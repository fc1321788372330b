"""Whether a run sends anything, and to whom."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from polars.exceptions import PanicException

from metricgate.alerts import delivery, news
from metricgate.alerts.message import Message, message_of_error, message_of_run
from metricgate.core.errors import MetricgateError, StoreError
from metricgate.core.job import Job, Recipient
from metricgate.core.tables import Run
from metricgate.store import Store
from metricgate.system import interrupts

Say = Callable[[str], None]


@contextmanager
def notifying(
    job: Job,
    store: Store | None,
    say: Say,
    *,
    wanted: bool,
    strict: bool = False,
) -> Iterator[Callable[[Run], None]]:
    """Gives the function that tells of a run. An error in the block is told of too.

    Addresses are checked on entry. After that, what goes wrong is only passed to `say`.
    """
    if not (store and job.notify and wanted):
        yield lambda run: None
        return
    tell = partial(_tell, job, store, {each: delivery.connect(each) for each in job.notify}, strict)

    def tell_safely(ending: Run | BaseException) -> None:
        try:
            for problem in tell(ending):
                say(problem)
        except (Exception, PanicException) as error:  # its text may hold an address
            say(f"{job.name}: notify failed with {type(error).__name__}. The verdict stands.")

    try:
        yield tell_safely
    except (Exception, PanicException) as error:
        interrupts.check()
        tell_safely(error)
        raise


def _tell(
    job: Job,
    store: Store,
    services: dict[Recipient, delivery.Services],
    strict: bool,
    ending: Run | BaseException,
) -> Iterator[str]:
    status = ending.status if isinstance(ending, Run) else "error"
    try:
        earlier = news.runs_before(job, store, getattr(ending, "run_id", None))
    except StoreError:  # bad news is the more urgent for that
        earlier = news.NO_RUNS
    if earlier is None:
        yield f"{job.name}: nobody is notified, as a run with a later as_of is stored already."
        return

    @cache
    def has_recovered(troubles: frozenset[str]) -> bool:
        try:
            return isinstance(ending, Run) and news.has_recovered(ending, earlier, store, troubles)
        except StoreError:
            return False

    letters: dict[Recipient, Message] = {}
    for each in services:
        heard = each.when | {"warn"} if strict and "fail" in each.when else each.when
        troubles = heard - {"recovered"} or frozenset(["fail", "error"])
        if status in heard:
            event = "fail" if strict and status == "warn" else status
        elif "recovered" in heard and not (strict and status == "warn") and has_recovered(troubles):
            event = "recovered"
        else:
            continue
        # One that two entries name, as a standard and a config may, hears of it once.
        if all(each.to != other.to for other in letters):
            letters[each] = (
                message_of_run(ending, event, strict)
                if isinstance(ending, Run)
                else message_of_error(job, _problems(ending))
            )
    failures = delivery.send({each: (services[each], letter) for each, letter in letters.items()})
    for each, cause in failures.items():
        yield f"{each.place}: the message about {job.name} was not delivered: {cause}."


def _problems(error: BaseException) -> tuple[str, ...]:
    if isinstance(error, MetricgateError):
        return error.problems
    return (f"metricgate crashed with {type(error).__name__}.",)
