"""The one place where outcomes become exit codes."""

import io
import os
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import NamedTuple

import click

from metricgate.cli import console
from metricgate.core.errors import ConfigError, DataError, MetricgateError
from metricgate.system import interrupts, machine

_SECONDS_TO_UNWIND = 3
_said_stopped = threading.Event()


class Exit(IntEnum):
    """Of several outcomes, the highest stands."""

    PASSED = 0
    FAILED = 1
    WRONG_CONFIG = 2
    REFUSED_DATA = 3
    OTHER = 4


def judged(status: str, strict: bool = False) -> Exit:
    passed = status in ("pass", "reproduced") or (status == "warn" and not strict)
    return Exit.PASSED if passed else Exit.FAILED


class Failure(NamedTuple):
    code: Exit
    problems: list[str]  # without secrets


def report_failure(error: BaseException) -> Failure:
    """Say what went wrong, if stderr can still be written."""
    code, lines = Exit.OTHER, []
    match error:
        case MetricgateError():
            code, problems = _whose_fault(error), console.problems_of(error)
        case click.ClickException():
            error.show(usage := io.StringIO())
            code, problems, lines = Exit.WRONG_CONFIG, [], usage.getvalue().splitlines()
        case KeyboardInterrupt() | click.Abort():
            _said_stopped.set()
            problems = [f"stopped by {str(error) or 'an interrupt'}."]
        case BrokenPipeError():
            problems = ["stopped by a closed pipe."]
        case _ if fault := machine.fault(error):
            problems = list(fault.problems)
        case _:
            trace = console.redact("".join(traceback.format_exception(error)))
            lines = trace.expandtabs(4).splitlines()
            problems = [f"metricgate crashed with {type(error).__name__}, so there is no verdict."]
    with suppress(OSError):
        console.complain(problems, before=lines)
    return Failure(code, problems)


def _whose_fault(error: MetricgateError) -> Exit:
    if isinstance(error, ConfigError):
        return Exit.WRONG_CONFIG
    return Exit.REFUSED_DATA if isinstance(error, DataError) else Exit.OTHER


@contextmanager
def interruptible(owns_process: bool) -> Iterator[None]:
    """Makes a scheduler's request to stop unwind like Ctrl-C, so that spill files are removed."""
    names = ("SIGTERM", "SIGHUP") if interrupts.is_main_thread() else ()
    # A signal that is ignored, as under nohup, stays ignored.
    numbers = [
        n for n in signal.Signals if n.name in names and signal.getsignal(n) == signal.SIG_DFL
    ]
    listener = None
    for number in numbers:
        signal.signal(number, interrupts.stop)
    try:
        with interrupts.watched() as listener:
            if listener and owns_process:
                threading.Thread(target=_end_if_stuck, args=[listener], daemon=True).start()
            yield
    finally:
        # Whoever repeats a signal must not cut the clean-up short. `_end_if_stuck` bounds that.
        is_ending = owns_process and listener and listener.heard()
        for number in numbers:
            signal.signal(number, signal.SIG_IGN if is_ending else signal.SIG_DFL)


def _end_if_stuck(listener: interrupts.Listener) -> None:
    """Python cannot unwind while it waits for a library, and a scheduler's next signal kills."""
    while not (interrupt := listener.heard()):
        time.sleep(0.2)
    time.sleep(_SECONDS_TO_UNWIND)
    if not _said_stopped.is_set():
        report_failure(interrupt)
    leave_if_stopped()


def leave_if_stopped() -> None:
    """End the process without waiting for the threads that an interrupt has left at work."""
    if not _said_stopped.is_set():
        return
    try:
        weakref.finalize._exitfunc()  # type: ignore[attr-defined]  # removes temporary folders
    finally:
        os._exit(Exit.OTHER)
