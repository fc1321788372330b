"""Once a signal has asked a run to stop, it ends with KeyboardInterrupt.

Python raises that wherever the main thread happens to be. Inside a library's callback it may be
swallowed, or come back as an error that looks like the data's. So the signal itself is noted.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_listeners: list["Listener"] = []  # at most one


def stop(number: int, frame: FrameType | None) -> None:
    """A handler that makes a signal unwind the run as Ctrl-C does."""
    if not isinstance(sys.exception(), KeyboardInterrupt):  # else the clean-up is under way
        raise KeyboardInterrupt(signal.Signals(number).name)


class Listener:
    """Hears of signals by Python's wake-up socket. A handler would displace Polars' own, which
    is what lets Ctrl-C end a query, here and later in the program that called us."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._lock = threading.Lock()
        self._heard: KeyboardInterrupt | None = None
        self._host = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)

    def heard(self) -> KeyboardInterrupt | None:
        """The first request to stop. Any thread may ask, also while the main one is stuck."""
        with self._lock, suppress(OSError):
            numbers = self._reader.recv(4096)
            for number in numbers:
                if signal.getsignal(number) is stop:
                    self._heard = self._heard or KeyboardInterrupt(signal.Signals(number).name)
                elif signal.getsignal(number) is signal.default_int_handler:
                    self._heard = self._heard or KeyboardInterrupt()
            if self._host != -1:  # an event loop, which must hear of its signals too
                os.write(self._host, numbers)
        return self._heard

    def close(self) -> None:
        signal.set_wakeup_fd(self._host)
        with self._reader, self._writer:
            self.heard()


def is_main_thread() -> bool:
    """No other is told of signals."""
    return threading.current_thread() is threading.main_thread()


def check() -> None:
    """Go no further if a signal has come."""
    if _listeners and is_main_thread() and (interrupt := _listeners[0].heard()):
        raise KeyboardInterrupt(*interrupt.args) from None


def waiting_for(work: Callable[[], T]) -> T:
    """Do work that heeds no signal on a thread, which an interrupt leaves behind."""
    from concurrent.futures import Future

    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return awaited(outcome)


def awaited(outcome: "Future[T]") -> T:
    """Once Polars is loaded, Ctrl-C does not end a wait that has no timeout."""
    while not outcome.done():
        with suppress(TimeoutError):
            outcome.exception(timeout=0.1)
        check()
    return outcome.result()


@contextmanager
def watched() -> Iterator[Listener | None]:
    """Whatever the block returns or raises after a signal gives way to KeyboardInterrupt."""
    listener = Listener() if is_main_thread() and not _listeners else None
    try:
        if listener:
            _listeners.append(listener)
        yield listener
    except KeyboardInterrupt:
        raise
    except BaseException:
        check()
        raise
    else:
        check()
    finally:
        if listener:
            _listeners.clear()
            listener.close()
